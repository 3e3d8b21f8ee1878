/* SPDX-License-Identifier: MIT */
/*
 * Draws a flame graph with its root at the top. The frames that are wide enough to see are drawn
 * here, for viewers that run no script. The whole tree follows as data, from which flamegraph.js
 * redraws them. Names only ever appear as the text of an element.
 */
#include <inttypes.h>
#include <math.h>

#include "lib/profiler/output/formats.h"
#include "lib/util/clock.h"
#include "lib/util/escape.h"

/* These are in pixels. The script reads them from the drawing. */
#define HEADER_HEIGHT 84
#define ROW_HEIGHT 18

/* These shares of the whole width are about one pixel and three letters on a usual screen. */
#define NARROWEST_FRAME 0.001
#define NARROWEST_LABEL 0.02

#define ROOT_NAME "all"

static const char style[] =
#include "lib/profiler/output/flamegraph.css.inc"
	;
static const char script[] =
#include "lib/profiler/output/flamegraph.js.inc"
	;

struct svg_drawing {
	const struct calltree *tree;
	bool compares;
	const char *title, *subtitle; /* any bytes */
	const char *unit;
	FILE *stream;
};

/* In a comparison both sides count equally, however long each is, so removed code shows too. */
static double width_of(const struct svg_drawing *drawing, const struct calltree_node *node)
{
	return (calltree_share(drawing->tree, node->weights.total, CALLTREE_BEFORE) +
		calltree_share(drawing->tree, node->weights.total, CALLTREE_AFTER)) /
	       (drawing->compares ? 2 : 1);
}

/* Colours are 0xRRGGBB. */
static unsigned blend(unsigned from, unsigned to, double part)
{
	unsigned colour = 0;

	for (int shift = 0; shift < 24; shift += 8)
		colour |= (unsigned)lround((from >> shift & 0xff) * (1 - part) +
					   (to >> shift & 0xff) * part)
			  << shift;
	return colour;
}

static unsigned colour_of_change(const struct calltree *tree, const struct calltree_node *node)
{
	double before = calltree_share(tree, node->weights.total, CALLTREE_BEFORE);
	double after = calltree_share(tree, node->weights.total, CALLTREE_AFTER);

	if (before == after)
		return 0xe4e4e4;
	return blend(0xe4e4e4, after > before ? 0xf4604e : 0x5b9cf0,
		     fabs(after - before) / fmax(before, after));
}

/* A function has the same colour in every graph. */
static unsigned colour_of(const struct svg_drawing *drawing, const struct calltree_node *node)
{
	unsigned hash;

	if (drawing->compares)
		return colour_of_change(drawing->tree, node);
	if (node->depth <= 1)
		return 0xd5d9de;
	if (node->function->name[0] == '[')
		return 0xd8cfc4;

	HASH_FNV(node->function->name, strlen(node->function->name), hash);
	return node->function->kernel ? blend(0x8fcfb4, 0xb9e0a0, hash % 101 / 100.0) :
					blend(0xf58f62, 0xfbd872, hash % 101 / 100.0);
}

static void write_frame(const struct svg_drawing *drawing, const struct calltree_node *node,
			double left)
{
	const char *name = node->function ? node->function->name : ROOT_NAME;
	const uint64_t *total = node->weights.total;
	double width = width_of(drawing, node);
	FILE *stream = drawing->stream;

	fprintf(stream, "<svg x=\"%.3f%%\" y=\"%zu\" width=\"%.3f%%\" height=\"%d\"><title>",
		100 * left, HEADER_HEIGHT + node->depth * ROW_HEIGHT, 100 * width, ROW_HEIGHT - 1);
	escape_write_xml(name, stream);
	if (drawing->compares)
		fprintf(stream, " (%.2f%% before, %.2f%% after)",
			100 * calltree_share(drawing->tree, total, CALLTREE_BEFORE),
			100 * calltree_share(drawing->tree, total, CALLTREE_AFTER));
	else
		fprintf(stream, " (%" PRIu64 " %s, %.2f%%)", total[CALLTREE_AFTER], drawing->unit,
			100 * width);
	fprintf(stream, "</title><rect width=\"100%%\" height=\"100%%\" fill=\"#%06x\"/>",
		colour_of(drawing, node));

	if (width >= NARROWEST_LABEL) {
		fputs("<text x=\"4\" y=\"13\">", stream);
		escape_write_xml(name, stream);
		fputs("</text>", stream);
	}
	fputs("</svg>\n", stream);
}

static size_t count_rows(const struct svg_drawing *drawing)
{
	size_t n = 1;

	for (const struct calltree_node *node = &drawing->tree->root; node;
	     node = calltree_next(node))
		if (width_of(drawing, node) >= NARROWEST_FRAME)
			n = max_u64(n, node->depth + 1);
	return n;
}

/* `lefts` has n_rows + 1 entries, and holds where the next frame of each row starts. */
static void write_frames(const struct svg_drawing *drawing, double *lefts, size_t n_rows)
{
	fputs("<g id=\"frames\">\n", drawing->stream);
	for (const struct calltree_node *node = &drawing->tree->root; node;
	     node = calltree_next(node)) {
		if (node->depth >= n_rows)
			continue;
		if (width_of(drawing, node) >= NARROWEST_FRAME)
			write_frame(drawing, node, lefts[node->depth]);
		lefts[node->depth + 1] = lefts[node->depth];
		lefts[node->depth] += width_of(drawing, node);
	}
	fputs("</g>\n", drawing->stream);
}

/* Writes a line for each function, then one for each node: depth, function, colour, weights. */
static void write_data(const struct svg_drawing *drawing)
{
	const struct calltree *tree = drawing->tree;
	FILE *stream = drawing->stream;

	fputs("<metadata id=\"names\">" ROOT_NAME, stream);
	for (struct intern_entry *entry = tree->functions; entry; entry = entry->hh.next) {
		const struct calltree_function *function = entry->value;

		fputc('\n', stream);
		escape_write_xml(function->name, stream);
		fputs(function->kernel ? PROFILE_KERNEL_MARK : "", stream);
	}
	fputs("</metadata>\n<metadata id=\"nodes\">", stream);
	for (const struct calltree_node *node = &tree->root; node; node = calltree_next(node))
		fprintf(stream, "%zu %zu %06x %" PRIu64 " %" PRIu64 "\n", node->depth,
			node->function ? node->function->index + 1 : 0, colour_of(drawing, node),
			node->weights.total[CALLTREE_BEFORE], node->weights.total[CALLTREE_AFTER]);
	fputs("</metadata>\n", stream);
}

static void write_element(const char *start, const char *text, const char *end, FILE *stream)
{
	fputs(start, stream);
	escape_write_xml(text, stream);
	fputs(end, stream);
}

static void draw(const struct svg_drawing *drawing)
{
	size_t n_rows = count_rows(drawing);
	CLEANUP(freep) double *lefts = xcalloc(n_rows + 1, sizeof(*lefts));
	CLEANUP(freep) char *title = escape_leniently(drawing->title);
	CLEANUP(freep) char *subtitle = escape_leniently(drawing->subtitle);
	FILE *stream = drawing->stream;

	fprintf(stream,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%zu\" "
		"data-header=\"%d\" data-row=\"%d\" data-unit=\"%s\">\n",
		HEADER_HEIGHT + (n_rows + 1) * ROW_HEIGHT, HEADER_HEIGHT, ROW_HEIGHT,
		drawing->unit);
	write_element("<title>", title, "</title>\n", stream);
	fprintf(stream, "<style>\n%s</style>\n", style);
	fputs("<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n", stream);
	write_frames(drawing, lefts, n_rows);

	fputs("<g id=\"header\">\n", stream);
	write_element("<text id=\"title\" x=\"12\" y=\"27\">", title, "</text>\n", stream);
	write_element("<text id=\"subtitle\" x=\"12\" y=\"49\">", subtitle, "</text>\n</g>\n",
		      stream);
	write_data(drawing);
	fprintf(stream, "<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
}

void svg_write(const struct profile *profile, FILE *stream)
{
	CLEANUP(calltree_done) struct calltree tree = {};
	time_t start = (time_t)(profile->start_ns / NS_PER_S);
	char subtitle[512], date[64] = "";
	struct tm parts;

	calltree_of_profile(&tree, profile);
	if (gmtime_r(&start, &parts))
		strftime(date, sizeof(date), "%F %T UTC", &parts);
	snprintf(subtitle, sizeof(subtitle),
		 "%zu samples of %.200s in %.1f s from %s; %" PRIu64 " lost, %" PRIu64 " truncated",
		 profile->n_samples, profile->event, (double)profile->duration_ns / NS_PER_S, date,
		 profile->n_lost, profile->n_truncated);

	draw(&(struct svg_drawing){ &tree, false, profile->target ?: "Flame graph", subtitle,
				    profile_event_is_time(profile->event) ? "samples" : "events",
				    stream });
}

void svg_write_changes(const struct calltree *tree, const char *const names[CALLTREE_N_SIDES],
		       FILE *stream)
{
	char title[1024];

	snprintf(title, sizeof(title), "%.500s → %.500s", names[CALLTREE_BEFORE],
		 names[CALLTREE_AFTER]);
	draw(&(struct svg_drawing){
		tree, true, title,
		"Red takes a larger share than before, blue a smaller one. Full red is new, full blue is gone.",
		"samples", stream });
}
