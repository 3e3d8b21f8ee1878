/* SPDX-License-Identifier: MIT */
/* `cgperf diff` compares two profile files, as a table and as a differential flame graph. */
#include <inttypes.h>
#include <sys/stat.h>

#include "client/cgperf/common/cli.h"
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/load.h"
#include "lib/profiler/output/output.h"
#include "lib/profiler/output/ranking.h"

/* With its two headings, the table fits a terminal of 24 lines. */
#define CHANGED_ROWS 20

struct diff_session {
	const char *inputs[CALLTREE_N_SIDES], *path;
	struct profile_metadata metadata[CALLTREE_N_SIDES];
	struct profile_output *output;
	struct calltree tree;
};

static void diff_done(struct diff_session *diff)
{
	profile_output_free(diff->output);
	calltree_done(&diff->tree);
}

static bool is_same_file(const char *first, const char *second)
{
	struct stat a, b;

	return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static int take_operands(const struct cli *cli, struct diff_session *diff)
{
	const struct profile_format *format;

	if (cli->n_args != CALLTREE_N_SIDES)
		return cli_misuse(cli, "name two profiles, the earlier one first");
	diff->inputs[CALLTREE_BEFORE] = cli->args[0];
	diff->inputs[CALLTREE_AFTER] = cli->args[1];
	if (streq(diff->inputs[CALLTREE_BEFORE], "-") && streq(diff->inputs[CALLTREE_AFTER], "-"))
		return cli_misuse(cli, "only one profile can come from standard input");
	if (!diff->path)
		return EXIT_SUCCESS;

	for (enum calltree_side side = 0; side < CALLTREE_N_SIDES; side++)
		if (is_same_file(diff->path, diff->inputs[side]))
			return cli_misuse(cli, "-o would replace the profile %s", diff->path);
	format = profile_format_of_path(diff->path);
	if (format && format->write != svg_write)
		return cli_misuse(cli,
				  "a comparison is drawn as SVG; give a file that ends in .svg");
	return EXIT_SUCCESS;
}

static int load(struct diff_session *diff)
{
	const char *before = diff->metadata[CALLTREE_BEFORE].event,
		   *after = diff->metadata[CALLTREE_AFTER].event;
	struct problem why;
	int r;

	if (diff->path && (r = profile_output_open(diff->path, &diff->output)) < 0)
		return cli_fail("cannot write %s: %s", diff->path, strerror(-r));
	for (enum calltree_side side = 0; side < CALLTREE_N_SIDES; side++) {
		const char *path = diff->inputs[side];

		if (profile_load(path, &diff->tree, side, &why, &diff->metadata[side]) < 0)
			return cli_fail("cannot read %s: %s", path, why.text);
	}
	calltree_finish(&diff->tree);

	if (*before && *after && !streq(before, after) &&
	    !(profile_event_is_time(before) && profile_event_is_time(after)))
		cli_notice("these are profiles of different events, %s and %s", before, after);
	return EXIT_SUCCESS;
}

static bool has_common_thread(const struct calltree *tree)
{
	for (const struct calltree_node *node = tree->root.children; node; node = node->next)
		if (node->weights.total[CALLTREE_BEFORE] > 0 &&
		    node->weights.total[CALLTREE_AFTER] > 0)
			return true;
	return false;
}

static int draw(const struct diff_session *diff)
{
	FILE *stream;
	int r = profile_output_begin(diff->output, false, &stream);

	if (r == 0) {
		svg_write_changes(&diff->tree, diff->inputs, stream);
		r = profile_output_commit(diff->output);
	}
	if (r < 0)
		return cli_fail("cannot write %s: %s", diff->path, strerror(-r));
	if (!has_common_thread(&diff->tree))
		cli_notice("no thread has the same name in both, so the graph shows all as new or "
			   "gone; try --merge-threads");
	return EXIT_SUCCESS;
}

static void print_changes(const struct diff_session *diff)
{
	FILE *stream = diff->output && profile_output_is_stdout(diff->output) ? stderr : stdout;

	for (enum calltree_side side = 0; side < CALLTREE_N_SIDES; side++) {
		const struct profile_metadata *metadata = &diff->metadata[side];

		fputs(side == CALLTREE_BEFORE ? "Before: " : ". After: ", stream);
		if (metadata->n_samples > 0)
			fprintf(stream, "%" PRIu64 " samples of %s", metadata->n_samples,
				metadata->event);
		else
			fprintf(stream, "a count of %" PRIu64, diff->tree.root.weights.total[side]);
	}
	fputs(".\n", stream);
	ranking_print_changes(&diff->tree, CHANGED_ROWS, cli_columns(), stream);
}

static int run(struct cli *cli)
{
	CLEANUP(diff_done) struct diff_session diff = {};
	const struct cli_option options[] = {
		{ "output", "FILE", "also draw a differential flame graph there, as SVG",
		  .text = &diff.path },
		{ "merge-threads", NULL, "draw all threads as one, if their names have changed",
		  .flag = &diff.tree.merges_threads },
		{},
	};
	int status = cli_parse(cli, options) ?: take_operands(cli, &diff) ?: load(&diff);

	if (status == EXIT_SUCCESS && diff.path)
		status = draw(&diff);
	if (status == EXIT_SUCCESS)
		print_changes(&diff);
	return status;
}

const struct cli_command command_diff = {
	.name = "diff",
	.summary = "compare two profiles, and show which functions changed most",
	.operands = "BEFORE AFTER",
	.notes = "A profile is stacks, folded or pprof, and may be gzip; - is standard input or\n"
		 "output. Shares are compared, so the two need not be equally long.\n\n"
		 "Examples:\n"
		 "  cgperf diff monday.stacks tuesday.stacks\n"
		 "      list the functions whose share changed most\n"
		 "  cgperf diff old.pprof new.pprof -o changes.svg\n"
		 "      also draw the changes as a flame graph\n",
	.run = run,
};
