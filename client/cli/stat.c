/* SPDX-License-Identifier: MIT */
#include "client/cli/cli.h"
#include "client/cli/stat_table.h"
#include "common/parse.h"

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

static int run(struct cli *cli)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "fields", required_argument, NULL, 'f' },
		{ "window", required_argument, NULL, 'w' },
		{ "exited", no_argument, NULL, 'x' },
		CLI_COMMON_OPTIONS,
	};
	CLEANUP(cgperf_query_freep) struct cgperf_query *query = NULL;
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	int status = EXIT_SUCCESS, code;
	uint64_t window_ns = 0;
	bool json = false;

	if (cgperf_query_new(&query) < 0)
		return cli_fail("out of memory");

	while ((code = cli_next_option(cli, options, true, &status)) != CLI_END) {
		if (code == 'j')
			json = true;
		else if (code == 'f')
			status = cli_add_fields(cli, query, optarg);
		else if (code == 'w')
			status = cli_parse_duration(cli, "--window", optarg, &window_ns);
		else if (code == 'x')
			cgperf_query_set_exited(query, true);
		if (code == CLI_EXIT || status != EXIT_SUCCESS)
			return status;
	}
	cgperf_query_set_window_ns(query, window_ns);

	status = cli_add_selectors(cli, query) ?: cli_ask(cli, query, &reply);
	if (status != EXIT_SUCCESS)
		return status;

	const struct cgperf_record *snapshot = cgperf_reply_record(reply);
	status = json ? cli_print_json(snapshot) : show_table(snapshot);
	return cli_report_unmatched(snapshot) ?: status;
}

const struct command command_stat = {
	"stat",
	"show each container's CPI, counters and usage",
	" [OPTION...] [SELECTOR...]\n\n"
	"  --json           print the whole snapshot, on one line\n"
	"  --fields A,B     read only some of counters,cpu,memory,io,pressure,tasks\n"
	"  --window TIME    the time that rates cover, such as 10s [the daemon's interval]\n"
	"  --exited         also list containers that were removed lately\n\n"
	"A selector is a cgroup path (/...) or a glob over paths, a label (key=value),\n"
	"an id, a glob over ids, or an id's first four or more digits. None means all.\n",
	run,
};
