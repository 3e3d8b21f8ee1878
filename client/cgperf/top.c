/* SPDX-License-Identifier: MIT */
/* cgperf top: runs the loop that updates the model from a source, takes keys and draws. */
#include "client/cgperf/common/time_option.h"
#include "client/cgperf/top/screen.h"
#include "client/cgperf/top/terminal.h"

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
		screen_draw(now, top->model, &top->view);
	}
	return true;
}

/* Returns true when the user quits, and false if the source fails. */
static bool loop(struct top *top)
{
	bool has_input = true;

	while (refresh_screen(top, has_input)) {
		has_input = terminal_wait(&top->terminal, top->source->fd, top->source->due_ns);
		if (top->terminal.is_over)
			return true;

		/* Taking all keys before drawing keeps a held key from running on. */
		for (long key; has_input && (key = terminal_read_key());) {
			if (!keys_handle(&top->view, top->source, key))
				return true;
			view_update(&top->view, top->model);
		}
	}
	return false;
}

static int run(struct cli *cli)
{
	CLEANUP(top_done)
	struct top top = { .model = model_new(), .view.settings.sort = VIEW_DEFAULT_SORT };
	struct view_settings *settings = &top.view.settings;
	const char *recording = NULL, *filter = "";
	uint64_t interval_ns = 0, at_ns = 0;
	const struct cli_option options[] = {
		{ "interval", "TIME", "time between snapshots [the daemon's, or the recording's]",
		  .duration_ns = &interval_ns },
		{ "replay", "FILE", "show a recording of cgperf watch -o, without the daemon",
		  .text = &recording },
		{ "at", "TIME", "step through the stored history, from 03:00 or from 10m ago",
		  .parse = time_option_take, &at_ns },
		{ "sort", "COLUMN", "start sorted by a column, such as wait or mem [cpus]",
		  .parse = view_take_sort, settings->sort },
		{ "reverse", NULL, "start with the order reversed", .flag = &settings->reversed },
		{ "group", "KIND", "start grouped by pod or job", .parse = view_take_grouping,
		  &settings->grouping },
		{ "filter", "WORDS", "start with only the rows that have all these words",
		  .text = &filter },
		{},
	};
	int status = cli_parse(cli, options);
	bool has_quit;

	if (status != EXIT_SUCCESS)
		return status;
	if (!memccpy(settings->filter, filter, '\0', sizeof(settings->filter)))
		return cli_misuse(cli, "--filter takes at most %zu bytes",
				  sizeof(settings->filter) - 1);
	if (recording && at_ns)
		return cli_misuse(cli, "choose either --replay or --at");
	if (!isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO))
		return cli_fail("top needs a terminal, and its %s is none; try cgperf watch",
				isatty(STDOUT_FILENO) ? "input" : "output");

	if ((recording ? source_open_replay(cli, recording, interval_ns, &top.source) :
	     at_ns     ? source_open_past(cli, at_ns, interval_ns, &top.source) :
			 source_open_live(cli, interval_ns, &top.source)) ||
	    terminal_open(&top.terminal))
		return EXIT_FAILURE;
	has_quit = loop(&top);
	terminal_close(&top.terminal);
	return has_quit ? EXIT_SUCCESS : cli_fail("%s", top.source->status.warning.text);
}

const struct cli_command command_top = {
	.name = "top",
	.summary = "watch the containers live, or step through their past",
	.operands = "[SELECTOR...]",
	.notes = "Selectors are as for cgperf stat. Press ? for the keys, and q to quit.\n\n"
		 "Examples:\n"
		 "  cgperf top --group pod --sort cpi\n"
		 "  cgperf top --at 03:00\n"
		 "  cgperf top --replay night.jsonl.gz --filter web\n",
	.run = run,
};
