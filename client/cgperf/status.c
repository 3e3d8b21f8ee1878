/* SPDX-License-Identifier: MIT */
#include <stdarg.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/human.h"
#include "lib/util/clock.h"

#define MAX_NAMED_LEFT_OUT 10

PRINTF(2) static void print_line(const char *title, const char *format, ...)
{
	char lead[32], text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	snprintf(lead, sizeof(lead), "%-12s", title);
	cli_print_wrapped(lead, text);
}

/* For the numbers that every status has. */
static uintmax_t number(const struct cgperf_record *status, const char *field)
{
	uint64_t value = 0;

	cgperf_get_u64(status, field, &value);
	return value;
}

static void print_engine(const struct cgperf_record *status)
{
	const char *reason = cli_string(status, "engine_reason", NULL);

	print_line("Engine", "%s, on CPUs %s, with %ju counter descriptors",
		   cli_string(status, "engine", "unknown"),
		   cli_string(status, "counted_cpus", "unknown"),
		   number(status, "counter_descriptors"));
	if (reason)
		print_line("", "not bpf: %s", reason);
	if (cgperf_count(status, "map_capacity"))
		print_line("BPF map", "%ju of %ju entries", number(status, "map_entries"),
			   number(status, "map_capacity"));
}

static void print_cost(const struct cgperf_record *status)
{
	uintmax_t charge_ns = number(status, "charge_ns");
	double cpus, rate;

	if (cgperf_get_double(status, "daemon_cpus", &cpus) < 0) {
		print_line("Cost", "not known in the daemon's first second");
		return;
	}
	print_line("Cost", "%.3g%% of one CPU in the daemon", 100 * cpus);
	if (cgperf_get_double(status, "charges_per_second", &rate) < 0)
		print_line("", "what the perf engine adds to switches cannot be seen");
	else if (charge_ns)
		print_line("", "%.2g%% in switches between containers: %s a second, of %s each",
			   100 * rate * (double)charge_ns / NS_PER_S, human_count(rate).text,
			   format_duration(charge_ns).text);
}

static void print_events(const struct cgperf_record *status)
{
	const struct cgperf_record *event;

	for (size_t i = 0; (event = cgperf_item(status, "events", i)); i++)
		print_line(i == 0 ? "Events" : "", "%s: %s", cli_string(event, "event", ""),
			   cgperf_count(event, "missing") ? "missing; see the warning" : "counted");
}

static void print_containers(const struct cgperf_record *status)
{
	size_t n = cgperf_count(status, "left_out");

	print_line("Containers", "%ju below %s, on cgroup %s, with %ju watches",
		   number(status, "containers"), cli_string(status, "root", "/"),
		   cli_string(status, "cgroup_layout", "unknown"), number(status, "watches"));

	for (size_t i = 0; i < n && i < MAX_NAMED_LEFT_OUT; i++) {
		const struct cgperf_record *item = cgperf_item(status, "left_out", i);

		print_line(i == 0 ? "Not counted" : "", "%s: %s", cli_string(item, "id", ""),
			   human_missing(cli_string(item, "missing", "")));
	}
	if (n > MAX_NAMED_LEFT_OUT)
		print_line("", "and %zu more, which --json names", n - MAX_NAMED_LEFT_OUT);
}

static void print_ticks(const struct cgperf_record *status)
{
	uint64_t ns;

	print_line("Ticks", "%ju, every %s; %ju failed", number(status, "ticks"),
		   format_duration(number(status, "interval_ns")).text,
		   number(status, "failed_ticks"));
	if (cgperf_get_u64(status, "last_success_ns", &ns) == 0)
		print_line("", "the last success was %s ago",
			   format_duration(saturating_sub(clock_ns(CLOCK_REALTIME), ns)).text);
	if (cgperf_get_u64(status, "last_batch_duration_ns", &ns) == 0)
		print_line("Last batch", "took %s", format_duration(ns).text);
}

static void print_detector(const struct cgperf_record *status)
{
	uintmax_t n_open = number(status, "detector.open_incidents");
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), ns;

	if (cgperf_count(status, "detector") == 0) {
		print_line("Detector", "off");
		return;
	}
	print_line("Detector", "%ju looks, every %s; %ju open incident%s",
		   number(status, "detector.looks"),
		   format_duration(number(status, "detector.interval_ns")).text, n_open,
		   n_open == 1 ? "" : "s");
	if (cgperf_get_u64(status, "detector.norms_saved_ns", &ns) == 0)
		print_line("", "its norms were saved %s ago",
			   format_duration(saturating_sub(now_ns, ns)).text);
	if (cgperf_get_u64(status, "detector.fleet_norms_read_ns", &ns) == 0)
		print_line("", "the fleet's norms were read %s ago",
			   format_duration(saturating_sub(now_ns, ns)).text);
}

static int print_status(const struct cgperf_record *status)
{
	const char *warning;

	print_line("Daemon", "cgperfd %s, pid %ju, up %s", cli_string(status, "version", "unknown"),
		   number(status, "pid"), format_duration(number(status, "uptime_ns")).text);
	print_engine(status);
	print_cost(status);
	print_events(status);
	print_containers(status);
	print_ticks(status);
	print_detector(status);
	print_line("Clients", "%ju, with %ju subscription%s", number(status, "clients"),
		   number(status, "subscriptions"),
		   number(status, "subscriptions") == 1 ? "" : "s");
	for (size_t i = 0; (warning = cgperf_item_string(status, "warnings", i)); i++)
		print_line("Warning", "%s", warning);
	return EXIT_SUCCESS;
}

static int run(struct cli *cli)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' },
						 CLI_COMMON_OPTIONS };
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	int status = EXIT_SUCCESS, code;
	bool json = false;

	while ((code = cli_next_option(cli, options, false, &status)) == 'j')
		json = true;
	if (code == CLI_EXIT)
		return status;

	status = cli_ask(cli, NULL, &reply);
	if (status != EXIT_SUCCESS)
		return status;
	return (json ? cli_print_json : print_status)(cgperf_reply_record(reply));
}

const struct command command_status = {
	"status",
	"show how the daemon is doing, and what it leaves out",
	" [--json]\n",
	run,
};
