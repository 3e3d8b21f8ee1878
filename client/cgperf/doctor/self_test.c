/* SPDX-License-Identifier: MIT */
/* Runs the trial with the daemon's settings, and prints the machine, the counts and the verdicts.
 */
#include "client/cgperf/doctor/self_test.h"

#include <math.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/common/shutdown.h"
#include "client/cgperf/doctor/expectations.h"
#include "client/cgperf/doctor/machine.h"
#include "lib/perf/explain.h"

#define MARGIN sizeof("Hypervisor ")
#define print_text(heading, text) cli_print_paragraph(MARGIN, heading, text)
#define print_line(heading, ...) cli_print_wrapped(MARGIN, heading, __VA_ARGS__)

static const struct {
	const char *title;
	enum loop_unit unit;
} loop_titles[LOOP_COUNT] = {
	[LOOP_ADDITIONS] = { "Additions that depend on each other", UNIT_ADDITION },
	[LOOP_CACHED] = { "Loads from the cache", UNIT_LOAD },
	[LOOP_FLUSHED] = { "Loads from memory, each after a flush", UNIT_LOAD },
	[LOOP_FAULTS] = { "Page faults", UNIT_FAULT },
	[LOOP_TURNS] = { "Additions in turns with another cgroup", UNIT_ADDITION },
	[LOOP_SWITCHES] = { "Switches to another cgroup", UNIT_SWITCH },
};

static const char *const unit_names[UNIT_COUNT] = {
	[UNIT_INSTRUCTION] = "instruction",
	[UNIT_ADDITION] = "addition",
	[UNIT_LOAD] = "load",
	[UNIT_FAULT] = "fault",
	[UNIT_SWITCH] = "switch",
	[UNIT_NS] = "ns",
};

static void print_machine(const struct mounts *mounts, int cpu)
{
	print_line("cgperf", "%s, on cgroup %s", PACKAGE_VERSION, mounts_layout(mounts));
	print_text("CPU", machine_cpu(cpu));
	print_text("Caches", machine_caches(cpu));
	print_text("PMU", machine_pmus());
	print_text("Hypervisor", machine_hypervisor());
	print_text("Kernel", machine_kernel());
}

static void print_setup(const Cgperf__V1__Status *daemon, const struct event_list *events,
			const struct trial *trial)
{
	print_line("Engine", "%s, on CPU %d, with %s", trial->info.name, trial->cpu,
		   daemon ? "the settings of the running daemon" :
			    "the default settings, since no daemon answered");
	if (trial->info.no_bpf.text[0] || (daemon && daemon->engine_reason))
		print_line("", "not bpf: %s",
			   trial->info.no_bpf.text[0] ? trial->info.no_bpf.text :
							daemon->engine_reason);

	print_line("Events", "for %s", events->cpu.name ?: "a CPU that is not in the table");
	for (const struct counted_event *event = events->items; event < events->items + events->n;
	     event++)
		print_line("", "%s: %s%s%s", event->name,
			   event->encoding.foreign ? "no code on this CPU" :
						     event_encoding_format(&event->encoding).text,
			   event->meaning ? "; " : "", event->meaning ?: "");
}

static void print_check(const struct check *check, const char *event, const char *coverage)
{
	static const char *const marks[] = { "ok", "undecided", "WRONG" };

	if (isnan(check->measured))
		print_line(marks[check->result], "%s: %s", event, check->reason);
	else
		print_line(marks[check->result], "%s: %.3g per %s, expected %.3g to %.3g%s", event,
			   check->measured, unit_names[check->unit], check->low, check->high,
			   coverage);
}

static struct short_text describe_coverage(struct counter_reading count)
{
	struct short_text out = {};

	if (count.running_ns < count.enabled_ns)
		snprintf(out.text, sizeof(out.text), " (coverage %.3g%%)",
			 100 * (double)count.running_ns / (double)count.enabled_ns);
	return out;
}

/* Prints the checks, and then the plain counts of the events that have none here. */
static void print_loop(const struct event_list *events, const struct trial *trial,
		       const struct checks *checks, enum loop_kind kind)
{
	const struct trial_loop *loop = &trial->loops[kind];
	double units = (double)loop->work.units[loop_titles[kind].unit];
	CLEANUP(freep) char *others = NULL;
	event_mask checked = 0;

	printf("\n%s", loop_titles[kind].title);
	if (kind == LOOP_CACHED)
		printf(", through %s", human_bytes(trial->cached_bytes).text);
	printf(": %s, of %s ns each\n", human_count(units).text,
	       human_decimal((double)(loop->work.load_ns ?: loop->work.units[UNIT_NS]) / units)
		       .text);

	for (const struct check *check = checks->items; check < checks->items + checks->n; check++)
		if (check->loop == kind) {
			print_check(check, events->items[check->event].name,
				    describe_coverage(loop->counts[check->event]).text);
			checked |= BIT(check->event);
		}
	for (size_t i = 0; i < events->n; i++)
		if (!(checked & BIT(i)) && loop->counts[i].running_ns > 0) {
			CLEANUP(freep) char *before = others;

			others = xasprintf("%s%s%s %s%s", before ?: "", before ? ", " : "",
					   events->items[i].name,
					   human_count((double)loop->counts[i].value).text,
					   describe_coverage(loop->counts[i]).text);
		}
	if (others)
		print_line("", "%s", others);
}

static struct short_text time_of_switch(const struct loop_work *work)
{
	return format_duration(work->fastest_step_ns / LOOP_SWITCHES_PER_STEP);
}

static void print_cost(const struct trial *trial)
{
	const struct engine_budget *budget = &trial->info.budget;

	print_line("Cost", "at best, a switch between cgroups took %s uncounted and %s counted",
		   time_of_switch(&trial->uncounted).text,
		   time_of_switch(&trial->loops[LOOP_SWITCHES].work).text);
	if (budget->read_ns)
		print_line("", "a read of the events that are not software events takes %s",
			   format_duration(budget->read_ns).text);
	else if (trial->info.charge_ns)
		print_line("", "a read of the software events takes %s",
			   format_duration(trial->info.charge_ns).text);
	if (budget->read_ns && budget->ppm)
		print_line("", "the budget of %g%% lasts for %s switches a second on each CPU",
			   100.0 * budget->ppm / ENGINE_PPM,
			   human_count((double)NS_PER_S * budget->ppm / ENGINE_PPM /
				       (double)budget->read_ns)
				   .text);
}

/* Returns whether any event counts wrongly. */
static bool print_verdicts(const struct event_list *events, const struct trial *trial,
			   const struct checks *checks)
{
	static const char *const marks[] = { "trusted", "undecided", "WRONG" };
	const char *previous = NULL;
	bool is_wrong = false;

	for (size_t i = 0; i < events->n; i++) {
		const struct engine_event_state *state = &trial->info.events[i];
		const struct check *worst = expectations_worst(checks, i);
		const char *name = events->items[i].name;
		const char *cause = state->error || state->starved ?
					    explain_event(&events->items[i], state) :
					    NULL;

		if (cause)
			print_line("missing", "%s: %s", name,
				   previous && streq(cause, previous) ? "as above" : cause);
		else if (!worst)
			print_line("unchecked", "%s: no loop has a known count of it", name);
		else
			print_line(marks[worst->result], "%s%s%s", name, worst->reason ? ": " : "",
				   worst->reason ?: "");
		is_wrong |= !cause && worst && worst->result == CHECK_FAILED;
		previous = cause;
	}
	return is_wrong;
}

static int print_results(const struct event_list *events, const struct trial *trial)
{
	struct checks checks;

	expectations_check(events, trial, &checks);
	for (enum loop_kind kind = 0; kind < LOOP_COUNT; kind++)
		if (trial->loops[kind].work.units[loop_titles[kind].unit] > 0)
			print_loop(events, trial, &checks, kind);
	putchar('\n');
	print_cost(trial);
	putchar('\n');
	return print_verdicts(events, trial, &checks) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int self_test_run(const struct engine_options *options, const Cgperf__V1__Status *daemon)
{
	CLEANUP(mounts_done) struct mounts mounts = {};
	struct problem why;
	struct trial trial = {};
	int r;

	shutdown_catch_signals();
	r = mounts_discover(&why, &mounts) ?: trial_run(&mounts, *options, &why, &trial);
	if (r == -EINTR)
		return cli_fail("the self-test was interrupted");
	if (r < 0)
		return cli_fail("%s", why.text);

	print_machine(&mounts, trial.cpu);
	print_setup(daemon, options->events, &trial);
	return print_results(options->events, &trial);
}
