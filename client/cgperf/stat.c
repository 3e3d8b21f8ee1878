/* SPDX-License-Identifier: MIT */
#include "client/cgperf/common/cli.h"
#include "client/cgperf/stat_table.h"
#include "lib/util/parse.h"

static int show_table(const struct cgperf_record *snapshot)
{
	bool empty = cgperf_count(snapshot, "containers") == 0;
	int r;

	if (empty && cgperf_count(snapshot, "unmatched") > 0)
		return EXIT_SUCCESS;

	r = stat_table_print(snapshot);
	if (r < 0)
		return cli_fail("cannot make the table: %s", strerror(-r));
	if (empty)
		cli_print_wrapped(
			"", "No containers were found. The daemon's --match makes any cgroup one.");
	return EXIT_SUCCESS;
}

static int show_mesos(const struct cgperf_record *snapshot)
{
	CLEANUP(freep) char *json = NULL;
	int r = cgperf_to_mesos_json(snapshot, &json);

	if (r < 0)
		return cli_fail("cannot write JSON: %s", strerror(-r));
	puts(json);
	return EXIT_SUCCESS;
}

static int show_mesos_protobuf(const struct cgperf_record *snapshot)
{
	CLEANUP(freep) void *bytes = NULL;
	size_t size;
	int r;

	if (isatty(STDOUT_FILENO))
		return cli_fail("mesos-pb is binary; send it to a file or a pipe");
	r = cgperf_to_mesos_protobuf(snapshot, &bytes, &size);
	if (r < 0)
		return cli_fail("cannot write protobuf: %s", strerror(-r));
	if (size > 0)
		fwrite(bytes, 1, size, stdout);
	return EXIT_SUCCESS;
}

static const struct format {
	const char *name;
	int (*show)(const struct cgperf_record *snapshot);
} formats[] = {
	{ "table", show_table },
	{ "json", cli_print_json },
	{ "mesos", show_mesos },
	{ "mesos-pb", show_mesos_protobuf },
};

struct choices {
	const struct format *format; /* NULL until one is chosen */
	uint64_t window_ns;
	bool operands_are_pids;
};

static int choose_format(const struct cli *cli, const char *name, struct choices *choices)
{
	for (const struct format *format = formats; format < formats + ARRAY_SIZE(formats);
	     format++) {
		if (!streq(name, format->name))
			continue;
		if (choices->format && choices->format != format)
			return cli_misuse(cli, "choose either %s or %s", choices->format->name,
					  name);
		choices->format = format;
		return EXIT_SUCCESS;
	}
	return cli_misuse(cli, "unknown format \"%s\": choose table, json, mesos or mesos-pb",
			  name);
}

/* Takes a list with commas too, as pgrep -d, prints it. */
static int add_pids(const struct cli *cli, struct cgperf_query *query, const char *list)
{
	const char *rest = list;
	uint64_t pid;

	do {
		if (parse_digits(&rest, &pid) < 0 || pid == 0 || pid > INT32_MAX ||
		    (*rest && *rest != ','))
			return cli_misuse(cli, "--pid takes process ids, not \"%s\"", list);
		if (cgperf_query_add_pid(query, pid) < 0)
			return cli_fail("out of memory");
	} while (*rest++);
	return EXIT_SUCCESS;
}

static int report_absent_pids(const struct cgperf_record *snapshot)
{
	int status = EXIT_SUCCESS;
	const char *pid;

	for (size_t i = 0; (pid = cgperf_item_string(snapshot, "unmatched", i)); i++)
		status = cli_fail("the daemon sees no process %s", pid);
	return status;
}

static int take_option(const struct cli *cli, int code, struct cgperf_query *query,
		       struct choices *choices)
{
	switch (code) {
	case 'j':
		return choose_format(cli, "json", choices);
	case 'F':
		return choose_format(cli, optarg, choices);
	case 'f':
		return cli_add_fields(cli, query, optarg);
	case 'w':
		return cli_parse_duration(cli, "--window", optarg, &choices->window_ns);
	case 'p':
		choices->operands_are_pids = true;
		return add_pids(cli, query, optarg);
	default:
		cgperf_query_set_exited(query, true);
		return EXIT_SUCCESS;
	}
}

static int add_operands(const struct cli *cli, struct cgperf_query *query, bool are_pids)
{
	int status = are_pids ? EXIT_SUCCESS : cli_add_selectors(cli, query);

	for (int i = optind; are_pids && status == EXIT_SUCCESS && i < cli->argc; i++)
		status = add_pids(cli, query, cli->argv[i]);
	return status;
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
	CLEANUP(cgperf_query_freep) struct cgperf_query *query = NULL;
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	int status = EXIT_SUCCESS, code;
	struct choices choices = {};

	if (cgperf_query_new(&query) < 0)
		return cli_fail("out of memory");

	while ((code = cli_next_option(cli, options, true, &status)) != CLI_END)
		if (code == CLI_EXIT ||
		    (status = take_option(cli, code, query, &choices)) != EXIT_SUCCESS)
			return status;
	cgperf_query_set_window_ns(query, choices.window_ns);

	status = add_operands(cli, query, choices.operands_are_pids) ?: cli_ask(cli, query, &reply);
	if (status != EXIT_SUCCESS)
		return status;

	const struct cgperf_record *snapshot = cgperf_reply_record(reply);
	status = (choices.format ?: formats)->show(snapshot);
	return (choices.operands_are_pids ? report_absent_pids : cli_report_unmatched)(snapshot) ?:
		       status;
}

const struct command command_stat = {
	"stat",
	"show each container's CPI, counters and usage",
	" [OPTION...] [SELECTOR... | --pid PID...]\n\n"
	"  --json           print the whole snapshot, on one line\n"
	"  --format NAME    table, json, or Mesos's statistics as mesos or mesos-pb\n"
	"  --fields A,B     read only some of counters,cpu,memory,io,pressure,tasks\n"
	"  --window TIME    the time that rates cover, such as 10s [the daemon's interval]\n"
	"  --exited         also list containers that were removed lately\n"
	"  --pid PID...     show these processes, each with all its descendants\n\n"
	"A selector is a cgroup path (/...) or a glob over paths, a label (key=value),\n"
	"an id or name, a glob over them, or an id's first four or more digits.\n"
	"None means all.\n",
	run,
};
