/* SPDX-License-Identifier: MIT */
#include "client/cgperf/common/cli.h"
#include "client/cgperf/top/incident_list.h"
#include "client/cgperf/top/keys.h"
#include "client/cgperf/top/screen.h"
#include "lib/util/clock.h"

struct top {
	struct terminal terminal;
	struct source *source;
	struct model model;
	struct view view;

	struct cgperf_query *query;
	const char *recording;
	uint64_t interval_ns;
};

static void top_done(struct top *top)
{
	source_freep(&top->source);
	view_done(&top->view);
	model_done(&top->model);
	cgperf_query_free(top->query);
}

/* Takes all that has been typed before anything is drawn, so that a held key does not run on. */
static int handle_keys(struct top *top)
{
	long key;
	int r = 0;

	while (r == 0 && terminal_read_key(&key)) {
		r = keys_handle(&top->view, top->source, key);
		if (r == 0)
			r = view_update(&top->view, &top->model);
	}
	return r;
}

/* Draws only if there is news: a large snapshot comes in many pieces, and each wakes top. */
static int refresh_screen(struct top *top, bool forced)
{
	struct source *source = top->source, before = *source;
	uint64_t n_snapshots = top->model.n_snapshots, n_words = source->incidents->serial;
	int r = source->work(source, &top->model, monotonic_ns());

	if (r < 0)
		return r;
	if (!forced && top->model.n_snapshots == n_snapshots &&
	    source->incidents->serial == n_words && streq(source->state, before.state) &&
	    streq(source->trouble.text, before.trouble.text))
		return 0;
	return incidents_cast(source->incidents, &top->model) ?:
		       view_update(&top->view, &top->model)   ?:
		       screen_draw(&top->terminal, source, &top->model, &top->view);
}

static int loop(struct top *top)
{
	enum terminal_event event;
	int r = refresh_screen(top, true);

	while (r == 0 && (event = terminal_wait(&top->terminal, top->source->fd,
						top->source->due_ns)) != TERMINAL_CLOSED) {
		if (event == TERMINAL_INPUT)
			r = handle_keys(top);
		if (r == 0)
			r = refresh_screen(top, event == TERMINAL_INPUT);
	}
	return r;
}

static int set_grouping(const struct cli *cli, struct view *view, const char *name)
{
	for (view->grouping = 0; view->grouping < MODEL_N_GROUPINGS; view->grouping++)
		if (streq(name, model_grouping_name(view->grouping)))
			return EXIT_SUCCESS;
	return cli_misuse(cli, "--group takes container, pod or job, not \"%s\"", name);
}

static int set_sort(const struct cli *cli, struct view *view, const char *title)
{
	if (!column_may_exist(title))
		return cli_misuse(cli,
				  "--sort takes a column's title, such as cpi, mem or "
				  "page-faults/s, not \"%s\"",
				  title);
	snprintf(view->sort, sizeof(view->sort), "%s", title);
	return EXIT_SUCCESS;
}

static int set_filter(const struct cli *cli, struct view *view, const char *words)
{
	if (snprintf(view->filter, sizeof(view->filter), "%s", words) >= (int)sizeof(view->filter))
		return cli_misuse(cli, "--filter takes at most %zu bytes",
				  sizeof(view->filter) - 1);
	return EXIT_SUCCESS;
}

/* Returns false if top should exit with the status. */
static bool parse_options(struct cli *cli, struct top *top, int *ret_status)
{
	static const struct option options[] = {
		{ "interval", required_argument, NULL, 'i' },
		{ "replay", required_argument, NULL, 'p' },
		{ "sort", required_argument, NULL, 's' },
		{ "reverse", no_argument, NULL, 'r' },
		{ "group", required_argument, NULL, 'g' },
		{ "filter", required_argument, NULL, 'f' },
		CLI_COMMON_OPTIONS,
	};
	int code;

	while ((code = cli_next_option(cli, options, true, ret_status)) != CLI_END) {
		if (code == 'i')
			*ret_status =
				cli_parse_duration(cli, "--interval", optarg, &top->interval_ns);
		else if (code == 'p')
			top->recording = optarg;
		else if (code == 's')
			*ret_status = set_sort(cli, &top->view, optarg);
		else if (code == 'r')
			top->view.reversed = true;
		else if (code == 'g')
			*ret_status = set_grouping(cli, &top->view, optarg);
		else if (code == 'f')
			*ret_status = set_filter(cli, &top->view, optarg);
		if (code == CLI_EXIT || *ret_status != EXIT_SUCCESS)
			return false;
	}
	if (top->recording && optind < cli->argc)
		*ret_status = cli_misuse(cli, "--replay takes no selectors, but it takes --filter");
	return *ret_status == EXIT_SUCCESS;
}

static int open_source(const struct cli *cli, struct top *top)
{
	if (top->recording)
		return source_open_replay(top->recording, top->interval_ns, &top->source);
	if (cgperf_query_new(&top->query) < 0)
		return cli_fail("out of memory");
	return cli_add_selectors(cli, top->query) ?:
		       source_open_live(cli, top->query, top->interval_ns, &top->source);
}

static int run(struct cli *cli)
{
	CLEANUP(top_done) struct top top = { .view.sort = VIEW_DEFAULT_SORT };
	int status = EXIT_SUCCESS, r;

	if (!parse_options(cli, &top, &status))
		return status;
	status = terminal_check() ?: open_source(cli, &top) ?: terminal_open(&top.terminal);
	if (status != EXIT_SUCCESS)
		return status;

	r = loop(&top);
	terminal_close(&top.terminal);
	if (r == -ECONNREFUSED)
		return cli_fail("%s", top.source->trouble.text);
	return r < 0 ? cli_fail("top cannot go on: %s", strerror(-r)) : EXIT_SUCCESS;
}

const struct command command_top = {
	"top",
	"watch the containers live, or step through a recording",
	" [OPTION...] [SELECTOR...]\n\n"
	"  --interval TIME  the time between snapshots [the daemon's, or the recording's]\n"
	"  --replay FILE    show a recording of cgperf watch -o, with no daemon\n"
	"  --sort COLUMN    start sorted by a column, such as cpi or mem [cpus]\n"
	"  --reverse        start with the order reversed\n"
	"  --group KIND     start grouped by pod or job\n"
	"  --filter WORDS   start with a filter\n\n"
	"Selectors are as for cgperf stat. Press ? for the keys, and q to quit.\n",
	run,
};
