/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/detail.h"

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/human.h"

#define MARGIN 10

/* A field, and what stands before its value. One with a heading starts a line. */
struct detail_item {
	const char *field, *label, *heading;
};

static const struct detail_item ratios[] = {
	{ "cpus", "CPUS" },
	{ "cpi", "CPI" },
	{ "cache_mpki", "MPKI" },
	{ "cache_miss_ratio", "MISS%" },
};

static const struct detail_item usage[] = {
	{ "usage.cpu_ns", "time", "cpu" },
	{ "usage.cpu_user_ns", "user" },
	{ "usage.cpu_system_ns", "system" },
	{ "usage.cpu_quota_ns", "quota" },
	{ "usage.cpu_period_ns", "period" },
	{ "usage.cpu_periods", "periods" },
	{ "usage.cpu_throttled_periods", "throttled-periods" },
	{ "usage.cpu_throttled_ns", "throttled" },
	{ "usage.cpu_throttled_above_ns", "throttled-above" },
	{ "usage.memory_bytes", "used", "memory" },
	{ "usage.memory_anon_bytes", "anon" },
	{ "usage.memory_file_bytes", "file" },
	{ "usage.memory_swap_bytes", "swap" },
	{ "usage.memory_limit_bytes", "limit" },
	{ "usage.memory_oom_kills", "oom-kills" },
	{ "usage.io_read_bytes", "read", "io" },
	{ "usage.io_write_bytes", "written" },
	{ "usage.io_read_ops", "reads" },
	{ "usage.io_write_ops", "writes" },
	{ "usage.cpu_wait_ns", "cpu-wait", "pressure" },
	{ "usage.cpu_stall_ns", "cpu-stall" },
	{ "usage.memory_wait_ns", "memory-wait" },
	{ "usage.memory_stall_ns", "memory-stall" },
	{ "usage.io_wait_ns", "io-wait" },
	{ "usage.io_stall_ns", "io-stall" },
	{ "usage.tasks", "threads", "tasks" },
	{ "usage.tasks_limit", "limit" },
};

struct detail {
	struct text_layout *layout;
	const struct model *model;
	const struct model_row *row;
	const char *heading;	/* that waits for its first item */
	struct footnotes notes; /* of the lines under it */
};

/* Ends what stands under a heading with the reasons, so that they share a page with the gaps. */
static void begin(struct detail *detail, const char *heading)
{
	CLEANUP(strv_done) struct strv sentences = {};
	struct text_layout *layout = detail->layout;

	if (layout->error == 0)
		layout->error = notes_list_missing(&detail->notes, &sentences);
	if (layout->error == 0)
		layout->error = notes_list_caveats(&detail->notes, &sentences);
	for (size_t i = 0; i < sentences.n; i++)
		text_layout_paragraph(layout, TAKE(detail->heading, ""), sentences.items[i]);
	detail->notes = (struct footnotes){};
	detail->heading = heading;
}

static void add_cell(struct detail *detail, const char *label, const struct column *column)
{
	struct column_cell cell = model_cell(detail->model, detail->row, column);
	struct short_text buffer;

	footnotes_add_missing(&detail->notes, label, cell.missing);
	if (isnan(cell.number) && !cell.missing)
		return;
	if (*detail->heading)
		text_layout_heading(detail->layout, TAKE(detail->heading, ""));
	text_layout_item(detail->layout, "%s %s", label,
			 column_format(cell, column->form, &buffer));
}

static void write_identity(struct text_layout *layout, const struct cgperf_record *record)
{
	static const char *const fields[] = { "id", "job", "runtime", "cgroup", "parent" };
	const struct cgperf_record *label;
	const char *text;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (cgperf_get_string(record, fields[i], &text) == 0)
			text_layout_paragraph(layout, fields[i], text);

	for (size_t i = 0; (label = cgperf_item(record, "labels", i)); i++) {
		if (i == 0)
			text_layout_heading(layout, "labels");
		text_layout_item(layout, "%s=%s", cli_string(label, "key", ""),
				 cli_string(label, "value", ""));
	}
}

static void write_members(struct text_layout *layout, const struct model_row *group)
{
	text_layout_heading(layout, "members");
	for (const struct model_row *member = group->members; member;
	     member = member->next[group->kind])
		text_layout_item(layout, "%s%s%s", member->title, member->exited ? " (exited)" : "",
				 model_is_inside_member(member, group) ? " (inside another)" : "");
}

static void write_rates(struct detail *detail)
{
	uint64_t window_ns = detail->model->span_ns;

	cgperf_get_u64(detail->row->record, "window_ns", &window_ns);
	begin(detail, "rates");
	for (size_t i = 0; i < ARRAY_SIZE(ratios); i++)
		add_cell(detail, ratios[i].label, column_of_field(ratios[i].field));
	if (!*detail->heading)
		text_layout_item(detail->layout, "over %s", format_duration(window_ns).text);
}

static void write_range(struct detail *detail, enum model_series series, const char *label)
{
	double least = INFINITY, most = -INFINITY;

	for (size_t age = 0; age < MODEL_HISTORY; age++) {
		double value = model_past(detail->model, detail->row, series, age);

		least = value < least ? value : least;
		most = value > most ? value : most;
	}
	if (least > most)
		return;
	if (*detail->heading)
		text_layout_heading(detail->layout, TAKE(detail->heading, ""));
	text_layout_item(detail->layout, "%s %s to %s", label, human_decimal(least).text,
			 human_decimal(most).text);
}

static void write_counts(struct text_layout *layout, const struct cgperf_record *counter)
{
	static const char *const counts[] = { "delta", "total" };
	static const char *const flags[] = { "partial", "implausible" };
	uint64_t count;
	double coverage;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		if (cgperf_get_u64(counter, counts[i], &count) == 0)
			text_layout_item(layout, "%s %-5s", counts[i],
					 human_count((double)count).text);
	if (cgperf_get_double(counter, "coverage", &coverage) == 0)
		text_layout_item(layout, "coverage %s%%", human_decimal(100 * coverage).text);
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (cgperf_count(counter, flags[i]) > 0)
			text_layout_item(layout, "%s", flags[i]);
}

static void write_counters(struct detail *detail)
{
	const struct model_row *row = detail->row;
	const struct cgperf_record *any = row->members ? row->members->record : row->record;
	const struct cgperf_record *counter;
	struct short_text buffer;

	begin(detail, "counters");
	for (size_t i = 0; (counter = cgperf_item(any, "counters", i)); i++) {
		struct column column = column_of_event(cli_string(counter, "event", ""));
		struct column_cell cell = model_cell(detail->model, row, &column);

		footnotes_add_missing(&detail->notes, column.field, cell.missing);
		if (cell.missing && (row->members || cgperf_count(counter, "total") == 0))
			continue;
		text_layout_heading(detail->layout, TAKE(detail->heading, ""));
		text_layout_item(detail->layout, "%-16s %5s/s", column.field,
				 column_format(cell, column.form, &buffer));
		write_counts(detail->layout, row->members ? NULL : counter);
	}
	footnotes_add_caveats(&detail->notes, row->record);
}

static void write_usage(struct detail *detail)
{
	for (const struct detail_item *item = usage; item < usage + ARRAY_SIZE(usage); item++) {
		struct column column = column_of_usage(item->field);

		if (item->heading)
			begin(detail, item->heading);
		/* The sum of periods' lengths means nothing, nor does that of quotas without them.
		 */
		if (!detail->row->members ||
		    !(streq(item->label, "quota") || streq(item->label, "period")))
			add_cell(detail, item->label, &column);
	}
}

void detail_write(struct text_layout *layout, const struct model *model,
		  const struct model_row *row)
{
	struct detail detail = { layout, model, row };

	layout->margin = MARGIN;
	write_rates(&detail);
	begin(&detail, "history");
	write_range(&detail, MODEL_CPUS, "CPUS");
	write_range(&detail, MODEL_CPI, "CPI");
	write_counters(&detail);
	write_usage(&detail);
	begin(&detail, "");

	if (row->members)
		write_members(layout, row);
	else
		write_identity(layout, row->record);
}
