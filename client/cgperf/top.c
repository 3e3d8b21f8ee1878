/* SPDX-License-Identifier: MIT */
/* cgperf top: runs the loop that updates the model from a source, takes keys and draws. */
#include "client/cgperf/common/cli.h"
#include "client/cgperf/top/keys.h"
#include "client/cgperf/top/screen.h"

struct top {
	struct terminal terminal;
	struct source *source;
	struct model *model;
	struct view view;
};

static void top_done(struct top *top)
{
	source_freep(&top->source);
	view_done(&top->view);
	model_free(top->model);
}

/* Draws only if there is news, since a large snapshot comes in many pieces and each wakes top. */
static bool refresh_screen(struct top *top, bool forced)
{
	const struct source_status *now = &top->source->status, before = *now;
	const struct model_summary *summary = model_summary(top->model);
	uint64_t n_snapshots = summary->n_snapshots, serial = now->incidents->serial;

	if (!top->source->update(top->source, top->model, monotonic_ns()))
		return false;
	if (forced || summary->n_snapshots != n_snapshots || now->incidents->serial != serial ||
	    !streq(now->state, before.state) || !streq(now->warning.text, before.warning.text)) {
		model_mark_incidents(top->model, now->incidents);
		view_update(&top->view, top->model);
		screen_draw(&top->terminal, now, top->model, &top->view);
	}
	return true;
}

/* Returns true when the user quits, and false if the source fails. */
static bool loop(struct top *top)
{
	enum terminal_event event = TERMINAL_INPUT;
	long key;

	while (refresh_screen(top, event == TERMINAL_INPUT)) {
		event = terminal_wait(&top->terminal, top->source->fd, top->source->due_ns);
		if (event == TERMINAL_CLOSED)
			return true;

		/* Taking all keys before drawing keeps a held key from running on. */
		while (event == TERMINAL_INPUT && terminal_read_key(&key)) {
			if (!keys_handle(&top->view, top->source, key))
				return true;
			view_update(&top->view, top->model);
		}
	}
	return false;
}

static int set_grouping(const struct cli *cli, struct view_settings *settings, const char *name)
{
	for (settings->grouping = 0; settings->grouping < MODEL_N_GROUPINGS; settings->grouping++)
		if (streq(name, model_grouping_name(settings->grouping)))
			return EXIT_SUCCESS;
	return cli_misuse(cli, "--group takes container, pod or job, not \"%s\"", name);
}

static int set_sort(const struct cli *cli, struct view_settings *settings, const char *title)
{
	if (!column_may_exist(title))
		return cli_misuse(cli,
				  "--sort takes a column's title, such as cpi, mem or "
				  "page-faults/s, not \"%s\"",
				  title);
	snprintf(settings->sort, sizeof(settings->sort), "%s", title);
	return EXIT_SUCCESS;
}

static int set_filter(const struct cli *cli, struct view_settings *settings, const char *words)
{
	if (snprintf(settings->filter, sizeof(settings->filter), "%s", words) >=
	    (int)sizeof(settings->filter))
		return cli_misuse(cli, "--filter takes at most %zu bytes",
				  sizeof(settings->filter) - 1);
	return EXIT_SUCCESS;
}

static int run(struct cli *cli)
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
	CLEANUP(top_done)
	struct top top = { .model = model_new(), .view.settings.sort = VIEW_DEFAULT_SORT };
	int status = EXIT_SUCCESS, code;
	const char *recording = NULL;
	uint64_t interval_ns = 0;
	bool has_quit;

	while ((code = cli_next_option(cli, options, true, &status)) != CLI_END) {
		if (code == 'i')
			status = cli_parse_duration(cli, "--interval", optarg, &interval_ns);
		else if (code == 'p')
			recording = optarg;
		else if (code == 's')
			status = set_sort(cli, &top.view.settings, optarg);
		else if (code == 'r')
			top.view.settings.reversed = true;
		else if (code == 'g')
			status = set_grouping(cli, &top.view.settings, optarg);
		else if (code == 'f')
			status = set_filter(cli, &top.view.settings, optarg);
		if (code == CLI_EXIT || status != EXIT_SUCCESS)
			return status;
	}
	if (recording && optind < cli->argc)
		return cli_misuse(cli, "--replay takes no selectors, but it takes --filter");

	if (terminal_check() ||
	    (recording ? source_open_replay(recording, interval_ns, &top.source) :
			 source_open_live(cli, interval_ns, &top.source)) ||
	    terminal_open(&top.terminal))
		return EXIT_FAILURE;
	has_quit = loop(&top);
	terminal_close(&top.terminal);
	return has_quit ? EXIT_SUCCESS : cli_fail("%s", top.source->status.warning.text);
}

const struct cli_command command_top = {
	"top",
	"watch the containers live, or step through a recording",
	" [OPTION...] [SELECTOR...]\n\n"
	"  --interval TIME  the time between snapshots [the daemon's, or the recording's]\n"
	"  --replay FILE    show a recording of cgperf watch -o, without the daemon\n"
	"  --sort COLUMN    start sorted by a column, such as cpi or mem [cpus]\n"
	"  --reverse        start with the order reversed\n"
	"  --group KIND     start grouped by pod or job\n"
	"  --filter WORDS   start with only the rows that have all these words\n\n"
	"Selectors are as for cgperf stat. Press ? for the keys, and q to quit.\n\n"
	"Examples:\n"
	"  cgperf top --group pod --sort cpi\n"
	"  cgperf top --replay night.jsonl.gz --filter web\n",
	run,
};
