/* SPDX-License-Identifier: MIT */
/* `cgperf diff` compares two profile files, as a table and as a differential flame graph. */
#include <inttypes.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/overwrite.h"
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/load.h"
#include "lib/profiler/output/output.h"
#include "lib/profiler/output/pairing.h"
#include "lib/profiler/output/ranking.h"
#include "lib/profiler/symbols.h"
#include "lib/util/event_name.h"

/* With its two headings, the table fits a terminal of 24 lines. */
#define CHANGED_ROWS 20

/* One profile, as its file has it. */
struct diff_side {
	struct calltree tree;
	struct profile_metadata metadata;
	const struct profile_event *event; /* the one that is compared */
};

struct diff_session {
	const char *inputs[CALLTREE_N_SIDES], *path, *event;
	struct diff_side sides[CALLTREE_N_SIDES];
	struct profile_output *output;
	struct calltree tree;
};

static void diff_done(struct diff_session *diff)
{
	profile_output_free(diff->output);
	calltree_done(&diff->sides[CALLTREE_BEFORE].tree);
	calltree_done(&diff->sides[CALLTREE_AFTER].tree);
	calltree_done(&diff->tree);
}

static int take_operands(const struct cli *cli, struct diff_session *diff)
{
	const struct profile_format *format;
	struct problem why;
	int r;

	if (cli->n_args != CALLTREE_N_SIDES)
		return cli_misuse(cli, "name two profiles, the earlier one first");
	diff->inputs[CALLTREE_BEFORE] = cli->args[0];
	diff->inputs[CALLTREE_AFTER] = cli->args[1];
	if (streq(diff->inputs[CALLTREE_BEFORE], "-") && streq(diff->inputs[CALLTREE_AFTER], "-"))
		return cli_misuse(cli, "only one profile can come from standard input");
	if (!diff->path)
		return EXIT_SUCCESS;

	r = overwrite_check(diff->path, OVERWRITE_PICTURE | OVERWRITE_OTHER, diff->inputs,
			    CALLTREE_N_SIDES, &why);
	if (r == -EINVAL)
		return cli_misuse(cli, "-o would replace the profile %s", diff->path);
	if (r < 0)
		return cli_fail("%s", why.text);
	format = profile_format_of_path(diff->path);
	if (format && format->write != svg_write)
		return cli_misuse(cli,
				  "a comparison is drawn as SVG; give a file that ends in .svg");
	r = profile_output_open(diff->path, &diff->output);
	return r < 0 ? cli_fail("cannot write %s: %s", diff->path, strerror(-r)) : EXIT_SUCCESS;
}

static int load(struct diff_session *diff, enum calltree_side side)
{
	struct profile_metadata *metadata = &diff->sides[side].metadata;
	const char *path = diff->inputs[side];
	struct problem why;

	if (profile_load(path, &diff->sides[side].tree, side, &why, metadata) < 0)
		return cli_fail("cannot read %s: %s", path, why.text);
	if (metadata->n_title_lines > 0)
		cli_notice("%s: took the text up to line %zu for a title, or the end of a sample",
			   path, metadata->n_title_lines);
	if (metadata->is_unfinished)
		cli_notice("%s lacks its last newline or blank line, so it may be cut short", path);
	return EXIT_SUCCESS;
}

/* perf adds modifiers such as ":ppp" by itself. A tracepoint has a colon too. */
static bool is_same_event(const char *a, const char *b)
{
	if (streq(a, b))
		return true;
	return streq(event_name_take(&a).text, event_name_take(&b).text) &&
	       !a[strspn(a, ":/ukhpPGHSDWI")] && !b[strspn(b, ":/ukhpPGHSDWI")];
}

static bool are_comparable(const char *a, const char *b)
{
	return !*a || !*b || is_same_event(a, b) ||
	       (profile_event_is_time(a) && profile_event_is_time(b));
}

/* Returns 0 for an event that --event rules out, and more the better it suits. */
static unsigned rate_event(const struct diff_session *diff, const char *name)
{
	if (!diff->event || !*name)
		return 1 + 2 * profile_event_is_time(name);
	return is_same_event(name, diff->event) + 2 * streq(name, diff->event);
}

static char *list_events(const struct profile_metadata *metadata)
{
	char *list = xstrdup(metadata->events->name);

	for (size_t i = 1; i < metadata->n_events; i++)
		free(TAKE(list, xasprintf("%s, %s", list, metadata->events[i].name)));
	return list;
}

/* Prefers a pair that can be compared, then one that measures time, and then the first. */
static void choose_events(struct diff_session *diff)
{
	struct diff_side *before = &diff->sides[CALLTREE_BEFORE],
			 *after = &diff->sides[CALLTREE_AFTER];
	unsigned best = 0;

	for (size_t i = 0; i < before->metadata.n_events; i++)
		for (size_t j = 0; j < after->metadata.n_events; j++) {
			const char *a = before->metadata.events[i].name,
				   *b = after->metadata.events[j].name;
			unsigned rating = rate_event(diff, a) * rate_event(diff, b);

			rating = 32 * are_comparable(a, b) + 2 * rating + streq(a, b);
			if (rate_event(diff, a) && rate_event(diff, b) && rating > best) {
				best = rating;
				before->event = &before->metadata.events[i];
				after->event = &after->metadata.events[j];
			}
		}
}

static void demangle(char **names, size_t n)
{
	CLEANUP(freep) struct symbols_query *queries = xcalloc(n + 1, sizeof(*queries));
	CLEANUP(freep) char **plain = xcalloc(n + 1, sizeof(*plain));

	for (size_t i = 0; i < n; i++)
		queries[i].name = names[i];
	symbols_demangle(queries, n, plain);
	for (size_t i = 0; i < n; i++)
		if (plain[i])
			free(TAKE(names[i], plain[i]));
}

static int merge(struct diff_session *diff)
{
	struct pairing_input inputs[CALLTREE_N_SIDES];
	const char *names[CALLTREE_N_SIDES];

	choose_events(diff);
	for (enum calltree_side i = 0; i < CALLTREE_N_SIDES; i++) {
		const struct diff_side *side = &diff->sides[i];
		CLEANUP(freep) char *events = list_events(&side->metadata);

		if (!side->event) {
			CLEANUP(freep) char *others = list_events(&diff->sides[!i].metadata);

			return cli_fail("not both have the event %s: %s has %s, and %s has %s",
					diff->event, diff->inputs[i], *events ? events : "any",
					diff->inputs[!i], *others ? others : "any");
		}
		if (side->metadata.n_events > 1 && !diff->event)
			cli_notice("%s has the events %s; taking %s, unless --event names another",
				   diff->inputs[i], events, side->event->name);
		inputs[i] = (struct pairing_input){ &side->tree, side->event->root };
		names[i] = side->event->name;
	}
	if (!are_comparable(names[CALLTREE_BEFORE], names[CALLTREE_AFTER]))
		cli_notice("these are profiles of different events, %s and %s",
			   names[CALLTREE_BEFORE], names[CALLTREE_AFTER]);
	return pairing_merge(inputs, demangle, &diff->tree) < 0 ?
		       cli_fail("the profiles are too large to hold in memory") :
		       EXIT_SUCCESS;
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
		const struct profile_event *event = diff->sides[side].event;

		fputs(side == CALLTREE_BEFORE ? "Before: " : ". After: ", stream);
		if (event->n_samples > 0)
			fprintf(stream, "%" PRIu64 " samples%s%s", event->n_samples,
				*event->name ? " of " : "", event->name);
		else
			fprintf(stream, "a count of %.18Lg",
				(long double)diff->tree.root.weights.total[side] /
					diff->sides[side].metadata.scale);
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
		{ "event", "NAME", "the one to compare, if a file has several [cycles or a clock]",
		  .text = &diff.event },
		{ "merge-threads", NULL, "draw all threads as one, if their names have changed",
		  .flag = &diff.tree.merges_threads },
		{},
	};
	int status = cli_parse(cli, options)		  ?:
			     take_operands(cli, &diff)	  ?:
			     load(&diff, CALLTREE_BEFORE) ?:
			     load(&diff, CALLTREE_AFTER)  ?:
							    merge(&diff);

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
	.notes = "A profile is stacks, the text of perf script, folded or pprof, and may be gzip;\n"
		 "- is standard input or output. Shares are compared, so the two need not be\n"
		 "equally long, nor from the same tool.\n\n"
		 "Examples:\n"
		 "  cgperf diff monday.stacks tuesday.stacks\n"
		 "      list the functions whose share changed most\n"
		 "  cgperf diff old.pprof new.pprof -o changes.svg\n"
		 "      also draw the changes as a flame graph\n",
	.run = run,
};
