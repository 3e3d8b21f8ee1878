/* SPDX-License-Identifier: MIT */
/* cgperf status: prints the daemon's account of its own state. */
#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/human.h"
#include "lib/util/problem.h"

/* A longer list of uncounted containers would push the warnings off the screen. */
#define MAX_NAMED_LEFT_OUT 10

#define print_line(heading, ...) cli_print_wrapped(sizeof("Not counted"), heading, __VA_ARGS__)

static struct short_text time_since(uint64_t time_ns)
{
	return format_duration(saturating_sub(clock_ns(CLOCK_REALTIME), time_ns));
}

static void print_restart(const Cgperf__V1__Status *status)
{
	if (status->gap_ns)
		print_line("Restart", "totals go on, but lack %s that began %s ago",
			   format_duration(status->gap_ns).text,
			   time_since(status->gap_start_ns).text);
	else if (status->has_gap_start_ns)
		print_line("Restart", "totals go on, with no gap at the stop %s ago",
			   time_since(status->gap_start_ns).text);
}

static void print_engine(const Cgperf__V1__Status *status)
{
	print_line("Engine", "%s, on CPUs %s, with %ju counter descriptors",
		   status->engine ?: "unknown", status->counted_cpus ?: "unknown",
		   (uintmax_t)status->counter_descriptors);
	if (status->engine_reason)
		print_line("", "not bpf: %s", status->engine_reason);
	if (status->has_map_capacity)
		print_line("BPF map", "%ju of %ju entries", (uintmax_t)status->map_entries,
			   (uintmax_t)status->map_capacity);
}

/* A daemon of another version may not measure waiting, and give no reason. */
static void print_waiting(const Cgperf__V1__Status *status)
{
	if (status->runqueue_reason)
		print_line("Waiting", "not measured: %s", status->runqueue_reason);
	else if (streq(status->version ?: "", PACKAGE_VERSION))
		print_line("Waiting", "measured, with its causes");
}

static void print_cost(const Cgperf__V1__Status *status)
{
	if (!status->has_daemon_cpus) {
		print_line("Cost", "not known in the daemon's first second");
		return;
	}
	print_line("Cost", "%.3g%% of one CPU in the daemon", 100 * status->daemon_cpus);
	if (!status->has_charges_per_second)
		print_line("", "what the perf engine adds to switches cannot be seen");
	else if (status->charge_ns)
		print_line("", "%.2g%% in switches between containers: %s a second, of %s each",
			   100 * status->charges_per_second * (double)status->charge_ns / NS_PER_S,
			   human_count(status->charges_per_second).text,
			   format_duration(status->charge_ns).text);
}

static void print_event(const char *heading, const Cgperf__V1__EventStatus *event)
{
	struct problem line;

	problem_format(&line, "%s: %s", event->event ?: "",
		       event->has_missing ? "missing; see the warning" : "counted");
	if (event->meaning)
		problem_format(&line, "%s (%s%s)", line.text,
			       event->generic ? "the kernel's generic event: " : "",
			       event->meaning);
	if (!event->has_missing && event->detail)
		problem_format(&line, "%s; %s", line.text, event->detail);
	print_line(heading, "%s", line.text);
}

/* A daemon of another version may have no table of CPUs. */
static void print_events(const Cgperf__V1__Status *status)
{
	if (status->cpu_family || streq(status->version ?: "", PACKAGE_VERSION))
		print_line("CPU", "%s",
			   status->cpu_family ?:
				   "of a model whose own events are not known, so the default "
				   "events are the kernel's generic ones");
	for (size_t i = 0; i < status->n_events; i++)
		print_event(i == 0 ? "Events" : "", status->events[i]);
	if (status->guests_reason)
		print_line("Guests", "not counted: %s", status->guests_reason);
}

static void print_budget(const Cgperf__V1__Status *status)
{
	if (streq(status->engine ?: "", "perf"))
		print_line("Budget", "the perf engine keeps none");
	else if (status->has_budget && status->has_read_ns)
		print_line("Budget", "%g%% of each CPU, for reads of %s each", 100 * status->budget,
			   format_duration(status->read_ns).text);
	if (status->cpus_over_budget)
		print_line("",
			   "exceeded on CPUs %s, where %s%% of the containers' time is counted, "
			   "and the rest is estimated",
			   status->cpus_over_budget,
			   human_decimal(100 * status->budget_coverage).text);
}

static void print_containers(const Cgperf__V1__Status *status)
{
	print_line("Containers", "%ju below %s, on cgroup %s, with %ju watches",
		   (uintmax_t)status->containers, status->root ?: "/",
		   status->cgroup_layout ?: "unknown", (uintmax_t)status->watches);
	for (size_t i = 0; i < status->n_left_out && i < MAX_NAMED_LEFT_OUT; i++)
		print_line(i == 0 ? "Not counted" : "", "%s: %s", status->left_out[i]->id ?: "",
			   human_missing(status->left_out[i]->missing));
	if (status->n_left_out > MAX_NAMED_LEFT_OUT)
		print_line("", "and %zu more, which --json names",
			   status->n_left_out - MAX_NAMED_LEFT_OUT);
}

static void print_ticks(const Cgperf__V1__Status *status)
{
	print_line("Ticks", "%ju, every %s; %ju failed", (uintmax_t)status->ticks,
		   format_duration(status->interval_ns).text, (uintmax_t)status->failed_ticks);
	if (status->has_last_success_ns)
		print_line("", "the last success was %s ago",
			   time_since(status->last_success_ns).text);
	if (status->has_last_batch_duration_ns)
		print_line("Last batch", "took %s",
			   format_duration(status->last_batch_duration_ns).text);
}

static void print_detector(const Cgperf__V1__DetectorStatus *detector)
{
	if (!detector) {
		print_line("Detector", "off");
		return;
	}
	print_line("Detector", "%ju look%s, every %s; %ju open incident%s",
		   (uintmax_t)detector->looks, detector->looks == 1 ? "" : "s",
		   format_duration(detector->interval_ns).text, (uintmax_t)detector->open_incidents,
		   human_plural(detector->open_incidents));
	if (detector->has_norms_saved_ns)
		print_line("", "its norms were saved %s ago",
			   time_since(detector->norms_saved_ns).text);
	if (detector->has_fleet_norms_read_ns)
		print_line("", "the fleet's norms were read %s ago",
			   time_since(detector->fleet_norms_read_ns).text);
}

static void print_history(const Cgperf__V1__HistoryStatus *history)
{
	if (!history)
		print_line("History", "off");
	else if (!history->has_newest_ns)
		print_line("History", "nothing has been stored since the start");
	else
		print_line("History", "from %s to %s ago, in %s; at most %s and %s",
			   human_time(history->oldest_ns, localtime_r).text,
			   time_since(history->newest_ns).text, human_bytes(history->bytes).text,
			   format_duration(history->max_age_ns).text,
			   human_bytes(history->max_bytes).text);
}

static void print_status(const Cgperf__V1__Status *status)
{
	print_line("Daemon", "cgperfd %s, pid %ju, up %s", status->version ?: "unknown",
		   (uintmax_t)status->pid, format_duration(status->uptime_ns).text);
	print_restart(status);
	print_engine(status);
	print_waiting(status);
	print_cost(status);
	print_budget(status);
	print_events(status);
	print_containers(status);
	print_ticks(status);
	print_detector(status->detector);
	print_history(status->history);
	print_line("Clients", "%ju, with %ju subscription%s", (uintmax_t)status->clients,
		   (uintmax_t)status->subscriptions, human_plural(status->subscriptions));
	for (size_t i = 0; i < status->n_warnings; i++)
		print_line("Warning", "%s", status->warnings[i]);
}

static int run(struct cli *cli)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	bool json = false;
	const struct cli_option options[] = {
		{ "json", NULL, "print the whole status, on one line", .flag = &json },
		{},
	};
	int status = cli_parse(cli, options) ?: cli_ask(cli, NULL, &reply);

	if (status != EXIT_SUCCESS)
		return status;
	if (json)
		cli_print_json(&reply->response->status->base);
	else
		print_status(reply->response->status);
	return EXIT_SUCCESS;
}

const struct cli_command command_status = {
	.name = "status",
	.summary = "show the daemon's state, cost and warnings",
	.notes = "Examples:\n"
		 "  cgperf status\n"
		 "  cgperf status --json | jq .warnings\n",
	.run = run,
};
