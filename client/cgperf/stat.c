/* SPDX-License-Identifier: MIT */
/* cgperf stat: asks the daemon for one snapshot, and prints it in the chosen format. */
#include "client/cgperf/common/cli.h"
#include "client/cgperf/stat_table.h"
#include "lib/util/parse.h"
#include "proto/mesos.h"

static void print_table(const Cgperf__V1__Snapshot *snapshot)
{
	if (snapshot->n_containers == 0 && snapshot->n_unmatched > 0)
		return;
	stat_table_print(snapshot);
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

static int choose_format(const struct cli *cli, const char *name, const struct stat_format **chosen)
{
	for (const struct stat_format *format = formats; format < formats + ARRAY_SIZE(formats);
	     format++) {
		if (!streq(name, format->name))
			continue;
		if (*chosen && *chosen != format)
			return cli_misuse(cli, "choose either %s or %s", (*chosen)->name, name);
		*chosen = format;
		return EXIT_SUCCESS;
	}
	return cli_misuse(cli, "unknown format \"%s\": choose table, json, mesos or mesos-pb",
			  name);
}

/* Also takes a list with commas, as `pgrep -d,` prints it. */
static int add_pids(const struct cli *cli, struct cgperf_query *query, const char *list)
{
	const char *rest = list;
	uint64_t pid;

	do {
		if (parse_digits(&rest, &pid) < 0 || pid == 0 || pid > INT32_MAX ||
		    (*rest && *rest != ','))
			return cli_misuse(cli, "--pid takes process ids, not \"%s\"", list);
		if (cgperf_query_add_pid(query, pid) < 0)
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

static int show(const struct cli *cli, const struct cgperf_query *query,
		const struct stat_format *format, bool has_pids)
{
	CLEANUP(snapshot_freep) Cgperf__V1__Snapshot *snapshot = NULL;
	CLEANUP(backfill_done) struct backfill backfill = {};
	struct cgperf_reply *reply;

	if (format->is_binary && isatty(STDOUT_FILENO))
		return cli_fail("%s is binary; send it to a file or a pipe", format->name);
	if (cli_ask(cli, query, &reply) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	snapshot = cli_take_snapshot(reply, &backfill);
	format->print(snapshot);
	return report_unmatched(snapshot, has_pids);
}

static int run(struct cli *cli)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "format", required_argument, NULL, 'F' },
		{ "fields", required_argument, NULL, 'f' },
		{ "window", required_argument, NULL, 'w' },
		{ "exited", no_argument, NULL, 'x' },
		{ "pid", required_argument, NULL, 'p' },
		CLI_COMMON_OPTIONS,
	};
	CLEANUP(cgperf_query_freep) struct cgperf_query *query = cli_new_query();
	const struct stat_format *format = NULL;
	int status = EXIT_SUCCESS, code;
	uint64_t window_ns = 0;
	bool has_pids = false;

	while ((code = cli_next_option(cli, options, true, &status)) != CLI_END) {
		if (code == 'j' || code == 'F')
			status = choose_format(cli, code == 'j' ? "json" : optarg, &format);
		else if (code == 'f')
			status = cli_add_fields(cli, query, optarg);
		else if (code == 'w')
			status = cli_parse_duration(cli, "--window", optarg, &window_ns);
		else if (code == 'x')
			cgperf_query_set_exited(query, true);
		else if (code == 'p')
			status = add_pids(cli, query, optarg);
		has_pids |= code == 'p';
		if (code == CLI_EXIT || status != EXIT_SUCCESS)
			return status;
	}
	cgperf_query_set_window_ns(query, window_ns);

	/* With --pid, the operands are more pids. */
	for (int i = optind; has_pids && status == EXIT_SUCCESS && i < cli->argc; i++)
		status = add_pids(cli, query, cli->argv[i]);
	if (!has_pids)
		cli_add_selectors(cli, query);
	return status ?: show(cli, query, format ?: formats, has_pids);
}

const struct cli_command command_stat = {
	"stat",
	"show each container's CPI, counters and usage",
	" [OPTION...] [SELECTOR... | --pid PID...]\n\n"
	"  --json           print the whole snapshot, on one line\n"
	"  --format NAME    table, json, or Mesos's statistics as mesos or mesos-pb\n"
	"  --fields A,B     read only some of counters,cpu,memory,io,pressure,tasks\n"
	"  --window TIME    the time that rates cover, such as 10s [the daemon's interval]\n"
	"  --exited         also list containers that were removed recently\n"
	"  --pid PID...     show these processes, each with all its descendants\n\n"
	"A selector chooses containers by cgroup path (/...), label (key=value), name,\n"
	"id, or the first four or more digits of an id. Paths, names and ids may be\n"
	"globs. Without a selector, all containers are shown.\n\n"
	"Examples:\n"
	"  cgperf stat --window 10s\n"
	"  cgperf stat --json --fields cpu,memory namespace=shop 'web-*'\n",
	run,
};
