/* SPDX-License-Identifier: MIT */
/* Lays out every field of one row under headings, with the reasons for those that are missing. */
#include "client/cgperf/common/footnotes.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/top/screen.h"
#include "client/cgperf/top/usage_fields.h"

/* This fits the longest heading. */
#define MARGIN 10
/* With the rates, so many shares fit the first page on a screen of 24 lines. */
#define MAX_SHARES 8

struct detail {
	struct text_layout *layout;
	const struct model *model;
	const struct model_row *row;
	const char *heading;	/* of the section; empty once its first item has been written */
	struct footnotes notes; /* of the section */
};

/* Ends the last section with its notes, so that they are on the same page as its gaps. */
static void begin_section(struct detail *detail, const char *heading)
{
	CLEANUP(strv_done) struct strv sentences = footnotes_sentences(&detail->notes);

	for (size_t i = 0; i < sentences.n; i++)
		text_layout_paragraph(detail->layout, TAKE(detail->heading, ""), "%s",
				      sentences.items[i]);
	detail->notes = (struct footnotes){};
	detail->heading = heading;
}

static void write_cell(struct detail *detail, const struct column *column)
{
	struct column_cell cell = model_cell(detail->model, detail->row, column);
	struct short_text buffer;

	footnotes_add_missing(&detail->notes, column->title, cell.missing);
	if (isnan(cell.number) && !cell.missing)
		return;
	if (*detail->heading)
		text_layout_heading(detail->layout, TAKE(detail->heading, ""));
	text_layout_item(detail->layout, "%s %s%s", column->title,
			 column_format(cell, column, &buffer),
			 column_inherited(detail->row->container, column) ? " (inherited)" : "");
}

static void write_rates(struct detail *detail)
{
	const Cgperf__V1__Container *container = detail->row->container;
	uint64_t window_ns = container->window_ns ?: model_summary(detail->model)->span_ns;

	begin_section(detail, "rates");
	for (enum column_kind kind = COLUMN_CPUS; kind <= COLUMN_WAIT; kind++)
		write_cell(detail, &column_table[kind]);
	if (!*detail->heading)
		text_layout_item(detail->layout, "over %s", format_duration(window_ns).text);
}

static void write_waits(struct detail *detail)
{
	const Cgperf__V1__Runqueue *runqueue = detail->row->container->runqueue;
	CLEANUP(shares_done) struct shares shares = model_shares(detail->model, detail->row);
	struct text_layout *layout = detail->layout;

	begin_section(detail, "waited");
	for (size_t i = 0; i < min_u64(shares.n, MAX_SHARES); i++) {
		const Cgperf__V1__Share *s = &shares.items[i];
		CLEANUP(freep)
		char *words = shares_describe(
			&shares, i, saturating_sub(layout->width, MARGIN + strlen("1.23ms 100% ")));

		text_layout_heading(layout, TAKE(detail->heading, ""));
		text_layout_item(layout, "%6s %4s %s", format_duration(s->delta_ns).text,
				 shares_percent(&shares, s->delta_ns).text, words);
	}
	if (shares.n > MAX_SHARES)
		text_layout_paragraph(layout, "", "and %zu smaller share%s", shares.n - MAX_SHARES,
				      human_plural(shares.n - MAX_SHARES));
	if (!runqueue || !runqueue->has_p99_ns)
		return;
	text_layout_heading(layout, TAKE(detail->heading, ""));
	text_layout_item(layout, "waits %s", human_count((double)runqueue->waits).text);
	text_layout_item(layout, "p50 %s", format_duration(runqueue->p50_ns).text);
	text_layout_item(layout, "p99 %s", format_duration(runqueue->p99_ns).text);
}

static void write_range(struct detail *detail, enum column_kind kind)
{
	double least = NAN, most = NAN;

	for (size_t age = 0; age < MODEL_HISTORY; age++) {
		least = fmin(least, model_past(detail->model, detail->row, kind, age));
		most = fmax(most, model_past(detail->model, detail->row, kind, age));
	}
	if (isnan(least))
		return;
	if (*detail->heading)
		text_layout_heading(detail->layout, TAKE(detail->heading, ""));
	text_layout_item(detail->layout, "%s %s to %s", column_table[kind].title,
			 human_decimal(least).text, human_decimal(most).text);
}

static void write_counts(struct text_layout *layout, const Cgperf__V1__Counter *counter)
{
	if (counter->has_delta)
		text_layout_item(layout, "delta %-5s", human_count((double)counter->delta).text);
	if (counter->has_total)
		text_layout_item(layout, "total %-5s", human_count((double)counter->total).text);
	if (counter->has_coverage)
		text_layout_item(layout, "coverage %s%%",
				 human_decimal(100 * counter->coverage).text);
	if (counter->partial)
		text_layout_item(layout, "partial");
	if (counter->implausible)
		text_layout_item(layout, "implausible");
}

static void write_counters(struct detail *detail)
{
	const struct model_row *row = detail->row;
	const Cgperf__V1__Container *any = (row->members ?: row)->container;
	struct short_text buffer;

	begin_section(detail, "counters");
	for (size_t i = 0; i < any->n_counters; i++) {
		struct column column = column_of_event(any->counters[i]->event);
		struct column_cell cell = model_cell(detail->model, row, &column);

		footnotes_add_missing(&detail->notes, column.name, cell.missing);
		if (cell.missing && (row->members || !any->counters[i]->has_total))
			continue;
		text_layout_heading(detail->layout, TAKE(detail->heading, ""));
		text_layout_item(detail->layout, "%-16s %5s/s", column.name,
				 column_format(cell, &column, &buffer));
		if (!row->members)
			write_counts(detail->layout, any->counters[i]);
	}
	footnotes_add_caveats(&detail->notes, row->container);
	detail->notes.nested = row->container->parent;
}

static void write_devices(struct text_layout *layout, const char *heading, const char *unit,
			  Cgperf__V1__DeviceIo *const *devices, size_t n)
{
	for (size_t i = 0; i < n; i++) {
		const Cgperf__V1__DeviceIo *io = devices[i];

		text_layout_heading(layout, i == 0 ? heading : "");
		text_layout_item(layout, "%ju:%ju", (uintmax_t)io->major, (uintmax_t)io->minor);
		if (io->has_read_bytes)
			text_layout_item(layout, "read %s%s", human_bytes(io->read_bytes).text,
					 unit);
		if (io->has_write_bytes)
			text_layout_item(layout, "written %s%s", human_bytes(io->write_bytes).text,
					 unit);
		if (io->has_read_ops)
			text_layout_item(layout, "reads %s%s",
					 human_count((double)io->read_ops).text, unit);
		if (io->has_write_ops)
			text_layout_item(layout, "writes %s%s",
					 human_count((double)io->write_ops).text, unit);
	}
}

static void write_identity(struct text_layout *layout, const Cgperf__V1__Container *container)
{
	const char *const fields[][2] = {
		{ "id", container->id },	   { "job", container->job },
		{ "runtime", container->runtime }, { "cgroup", container->cgroup },
		{ "parent", container->parent },   { "tenant", container->tenant },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i][1])
			text_layout_paragraph(layout, fields[i][0], "%s", fields[i][1]);
	if (container->n_labels > 0)
		text_layout_heading(layout, "labels");
	for (size_t i = 0; i < container->n_labels; i++)
		text_layout_item(layout, "%s=%s", container->labels[i]->key ?: "",
				 container->labels[i]->value ?: "");
}

void detail_write(struct text_layout *layout, const struct model *model,
		  const struct model_row *row)
{
	const Cgperf__V1__Usage *usage = row->container->usage;
	struct detail detail = { layout, model, row };

	layout->margin = MARGIN;
	write_rates(&detail);
	write_waits(&detail);
	begin_section(&detail, "history");
	write_range(&detail, COLUMN_CPUS);
	write_range(&detail, COLUMN_CPI);
	write_counters(&detail);
	for (const struct usage_fields_row *each = usage_fields_table; each->column.name; each++) {
		if (each->heading)
			begin_section(&detail, each->heading);
		if (!row->members || !each->not_for_groups)
			write_cell(&detail, &each->column);
	}
	begin_section(&detail, "");
	if (usage) {
		write_devices(layout, "devices", "", usage->io_devices, usage->n_io_devices);
		write_devices(layout, "io limits", "/s", usage->io_limits, usage->n_io_limits);
	}

	write_identity(layout, row->container);
	if (row->members)
		text_layout_heading(layout, "members");
	MODEL_FOR_EACH_MEMBER (member, row)
		text_layout_item(layout, "%s%s%s", member->title, member->exited ? " (exited)" : "",
				 model_is_inside_member(member, row) ? " (inside another)" : "");
}
