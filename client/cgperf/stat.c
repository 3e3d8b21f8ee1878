/* SPDX-License-Identifier: MIT */
/* cgperf stat: asks the daemon for one snapshot, and prints it in the chosen format. */
#include "client/cgperf/archive/moment.h"
#include "client/cgperf/archive/selectors.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/common/time_option.h"
#include "lib/util/parse.h"
#include "proto/mesos.h"

static void print_table(const Cgperf__V1__Snapshot *snapshot)
{
	if (snapshot->n_containers == 0 && snapshot->n_unmatched > 0)
		return;
	cli_print_table(snapshot);
	if (snapshot->n_containers == 0)
		cli_print_wrapped(
			0, "",
			"No containers were found. The daemon's --match makes any cgroup one.");
}

static void print_json(const Cgperf__V1__Snapshot *snapshot)
{
	cli_print_json(&snapshot->base);
}

static void print_mesos(const Cgperf__V1__Snapshot *snapshot)
{
	CLEANUP(freep) char *json = NULL;

	if (mesos_json(snapshot, &json) < 0)
		alloc_fail();
	puts(json);
}

static void print_mesos_protobuf(const Cgperf__V1__Snapshot *snapshot)
{
	CLEANUP(freep) void *bytes = NULL;
	size_t size;

	if (mesos_protobuf(snapshot, &bytes, &size) < 0)
		alloc_fail();
	if (size > 0)
		fwrite(bytes, 1, size, stdout);
}

static const struct stat_format {
	const char *name;
	void (*print)(const Cgperf__V1__Snapshot *snapshot);
	bool is_binary;
} formats[] = {
	{ "table", print_table },
	{ "json", print_json },
	{ "mesos", print_mesos },
	{ "mesos-pb", print_mesos_protobuf, true },
};

/* Takes --format, or --json, which has no value. */
static int choose_format(const struct cli *cli, const char *value, void *context)
{
	const struct stat_format **chosen = context;
	const char *name = value ?: "json";

	if (*chosen && !streq((*chosen)->name, name))
		return cli_misuse(cli, "choose either %s or %s", (*chosen)->name, name);
	for (*chosen = formats; *chosen < formats + ARRAY_SIZE(formats); ++*chosen)
		if (streq(name, (*chosen)->name))
			return EXIT_SUCCESS;
	return cli_misuse(cli, "unknown format \"%s\": choose table, json, mesos or mesos-pb",
			  name);
}

/* Also takes a list with commas, as `pgrep -d,` prints it. */
static int add_pids(const struct cli *cli, const char *list, void *unused)
{
	const char *rest = list;
	uint64_t pid;

	do {
		if (parse_digits(&rest, &pid) < 0 || pid == 0 || pid > INT32_MAX ||
		    (*rest && *rest != ','))
			return cli_misuse(cli, "--pid takes process ids, not \"%s\"", list);
		if (cgperf_query_add_pid(cli->query, pid) < 0)
			alloc_fail();
	} while (*rest++);
	return EXIT_SUCCESS;
}

static int report_unmatched(const Cgperf__V1__Snapshot *snapshot, bool are_pids)
{
	for (size_t i = 0; i < snapshot->n_unmatched; i++) {
		const char *selector = snapshot->unmatched[i];

		if (are_pids)
			cli_notice("the daemon sees no process %s", selector);
		else if (strv_contains(&(struct strv){ snapshot->ambiguous, snapshot->n_ambiguous },
				       selector))
			cli_notice("\"%s\" begins more than one id; give more digits", selector);
		else
			cli_notice("no container matches \"%s\"", selector);
	}
	return snapshot->n_unmatched > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int show(const struct cli *cli, const struct stat_format *format, bool has_pids)
{
	CLEANUP(snapshot_freep) Cgperf__V1__Snapshot *snapshot = NULL;
	struct cgperf_reply *reply;

	if (cli_ask(cli, cli->query, &reply) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	snapshot = cli_take_snapshot(reply);
	format->print(snapshot);
	return report_unmatched(snapshot, has_pids);
}

static int show_past(const struct cli *cli, const struct stat_format *format, uint64_t at_ns)
{
	const Cgperf__V1__SnapshotRequest *request = &cli->query->request;
	CLEANUP(catalog_done) struct catalog catalog = {};
	CLEANUP(playback_done) struct playback playback = { &catalog };
	CLEANUP(arena_done) struct arena arena = {};
	const Cgperf__V1__Snapshot *snapshot;

	if (catalog_report(&catalog, catalog_init(&catalog, cli->socket) ?:
					     moment_find(&playback, at_ns, request->window_ns)))
		return EXIT_FAILURE;
	snapshot = selectors_apply(request, playback_snapshot(&playback, &arena), &arena);
	if (format == formats)
		puts(human_window(snapshot).text);
	format->print(snapshot);
	return report_unmatched(snapshot, false);
}

static int run(struct cli *cli)
{
	const struct stat_format *format = NULL;
	uint64_t window_ns = 0, at_ns = 0;
	bool exited = false;
	const struct cli_option options[] = {
		{ "json", NULL, "print the whole snapshot, on one line", .parse = choose_format,
		  &format },
		{ "format", "NAME", "table, json, or Mesos's statistics as mesos or mesos-pb",
		  .parse = choose_format, &format },
		cli_fields_option,
		{ "window", "TIME", "the time that rates cover, as 10s [the daemon's interval]",
		  .duration_ns = &window_ns },
		{ "at", "TIME", "show the stored history of then, as 03:00, or 10m for so long ago",
		  .parse = time_option_take, &at_ns },
		{ "exited", NULL, "also list containers that were removed recently",
		  .flag = &exited },
		{ "pid", "PID...", "show these processes, each with all its descendants",
		  .parse = add_pids },
		{},
	};
	int status = cli_parse(cli, options);
	bool has_pids = cli->query->request.n_pids > 0;

	cgperf_query_set_window_ns(cli->query, window_ns);
	cgperf_query_set_exited(cli->query, exited);

	/* With --pid, the operands are more pids. */
	for (int i = 0; has_pids && status == EXIT_SUCCESS && i < cli->n_args; i++)
		status = add_pids(cli, cli->args[i], NULL);
	if (!has_pids)
		cli_add_selectors(cli);
	if (status != EXIT_SUCCESS)
		return status;
	if (has_pids && at_ns)
		return cli_misuse(cli, "--at takes no --pid, since processes are not stored");
	format = format ?: formats;
	if (format->is_binary && isatty(STDOUT_FILENO))
		return cli_fail("%s is binary; send it to a file or a pipe", format->name);
	return at_ns ? show_past(cli, format, at_ns) : show(cli, format, has_pids);
}

const struct cli_command command_stat = {
	.name = "stat",
	.summary = "show each container's CPI, counters and usage",
	.operands = "[SELECTOR... | --pid PID...]",
	.notes = "A selector chooses containers by cgroup path (/...), label (key=value), name,\n"
		 "id, or the first four or more digits of an id. Paths, names and ids may be\n"
		 "globs. Without a selector, all containers are shown.\n\n"
		 "Examples:\n"
		 "  cgperf stat --window 10s\n"
		 "  cgperf stat --at 03:00\n"
		 "  cgperf stat --json --fields cpu,memory namespace=shop '*/nginx'\n",
	.run = run,
};
