/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/model.h"

#include <inttypes.h>
#include <stdarg.h>

#include "client/cgperf/common/cli.h"

/* Bounds a walk through parents, which a damaged recording could send round in a circle. */
#define MAX_NESTING 64

const char *model_grouping_name(enum model_grouping grouping)
{
	return (const char *const[]){ "container", "pod", "job" }[grouping];
}

static uint64_t number_of(const struct cgperf_record *record, const char *field)
{
	uint64_t value = 0;

	cgperf_get_u64(record, field, &value);
	return value;
}

static const char *row_label(const struct model_row *row, const char *key)
{
	return cli_string(cgperf_find(row->record, "labels", key), "value", NULL);
}

bool model_is_inside_member(const struct model_row *member, const struct model_row *group)
{
	const struct model_row *above = member->parent;

	for (size_t depth = 0; above && depth < MAX_NESTING; above = above->parent, depth++)
		if (above->groups[group->kind] == group)
			return true;
	return false;
}

bool model_is_nested(const struct model_row *row)
{
	for (const struct model_row *member = row->members; member;
	     member = member->next[row->kind]) {
		if (cgperf_count(member->record, "parent") > 0 &&
		    !model_is_inside_member(member, row))
			return true;
	}
	return cgperf_count(row->record, "parent") > 0;
}

struct fraction {
	double dividend, divisor;
};

/* The delta of the i-th counter if its event's name has the word in it, or else NAN. */
static double delta_if_named(const struct cgperf_record *container, size_t i, const char *word)
{
	const struct cgperf_record *counter = cgperf_item(container, "counters", i);
	uint64_t delta;

	if (!strcasestr(cli_string(counter, "event", ""), word) ||
	    cgperf_get_u64(counter, "delta", &delta) < 0)
		return NAN;
	return (double)delta;
}

/*
 * The counts behind a ratio. Events are spelled as they were configured, and there may be several
 * of a kind, such as cycles:u and cycles:k, so this takes the pair that gives the daemon's result.
 */
static struct fraction counts_behind(const struct cgperf_record *container,
				     const struct column *column, double ratio)
{
	size_t n = cgperf_count(container, "counters");
	struct fraction best = { NAN, NAN };
	double least_error = INFINITY;

	for (size_t i = 0; i < n; i++) {
		double divisor = delta_if_named(container, i, column->divisor);

		for (size_t j = 0; divisor > 0 && j < n; j++) {
			double dividend =
				column->factor * delta_if_named(container, j, column->dividend);
			double error = fabs(dividend / divisor - ratio);

			if (error < least_error) {
				least_error = error;
				best = (struct fraction){ dividend, divisor };
			}
		}
	}
	return best;
}

/* A member that lived for a part of the span adds only that part of its rate. */
static double share_of_span(const struct model *model, const struct model_row *member)
{
	uint64_t window_ns = number_of(member->record, "window_ns");

	return window_ns < model->span_ns ? (double)window_ns / (double)model->span_ns : 1;
}

static struct column_cell shared_text(const struct model_row *group, const struct column *column)
{
	struct column_cell first = column_cell_of(group->members->record, column);

	for (const struct model_row *member = group->members; member;
	     member = member->next[group->kind]) {
		const char *text = column_cell_of(member->record, column).text;

		if (column->form == FORM_ID || !text || !first.text || !streq(text, first.text))
			return (struct column_cell){ NAN };
	}
	return first;
}

/* Of the fields of Usage, those that are as of now. The others are totals. */
static bool is_gauge(const char *name)
{
	return skip_prefix(name, "tasks") ||
	       (skip_prefix(name, "memory_") && strstr(name, "_bytes")) ||
	       streq(name, "cpu_quota_ns") || streq(name, "cpu_period_ns");
}

static bool contributes(const struct model *model, const struct model_row *member,
			const struct column *column)
{
	const char *usage = skip_prefix(column->field, "usage.");

	if (!usage)
		return member->seen == model->n_snapshots;
	return !member->exited || !is_gauge(usage);
}

static struct column_cell group_cell(const struct model *model, const struct model_row *group,
				     const struct column *column)
{
	bool is_usage = skip_prefix(column->field, "usage.");
	struct column_cell nothing = { NAN, .missing = "REMOVED" };
	struct fraction sum = {};

	for (const struct model_row *member = group->members; member;
	     member = member->next[group->kind]) {
		struct column_cell cell = column_cell_of(member->record, column);

		if (model_is_inside_member(member, group) || !contributes(model, member, column))
			continue;
		if (cell.missing && streq(cell.missing, "IDLE")) {
			nothing = cell;
		} else if (isnan(cell.number)) {
			return cell;
		} else if (column->divisor) {
			struct fraction counts = counts_behind(member->record, column, cell.number);

			if (isnan(counts.divisor))
				return (struct column_cell){ NAN, .missing = "NOT_CONFIGURED" };
			sum.dividend += counts.dividend;
			sum.divisor += counts.divisor;
		} else {
			sum.dividend += cell.number * (is_usage ? 1 : share_of_span(model, member));
			sum.divisor = 1;
		}
	}
	return sum.divisor > 0 ? (struct column_cell){ sum.dividend / sum.divisor } : nothing;
}

struct column_cell model_cell(const struct model *model, const struct model_row *row,
			      const struct column *column)
{
	if (column->form == FORM_NAME)
		return (struct column_cell){ NAN, row->title };
	if (row->kind == MODEL_BY_CONTAINER)
		return column_cell_of(row->record, column);
	return column_is_text(column) ? shared_text(row, column) : group_cell(model, row, column);
}

double model_past(const struct model *model, const struct model_row *row, enum model_series series,
		  size_t age)
{
	uint64_t step = saturating_sub(model->step, age);

	return step == 0 || step > row->recorded ? NAN : row->history[series][step % MODEL_HISTORY];
}

static void record_history(struct model *model, struct model_row *row)
{
	static const char *const fields[] = { [MODEL_CPI] = "cpi", [MODEL_CPUS] = "cpus" };
	uint64_t gap = min_u64(model->step - row->recorded, MODEL_HISTORY);

	for (enum model_series series = 0; series < MODEL_N_SERIES; series++) {
		double value = model_cell(model, row, column_of_field(fields[series])).number;
		float *history = row->history[series];

		model->has_cpi |= series == MODEL_CPI && !isnan(value);
		for (uint64_t age = 0; age < gap; age++)
			history[(model->step - age) % MODEL_HISTORY] = NAN;
		if (!model->is_whole_life && !row->is_average)
			history[model->step % MODEL_HISTORY] = (float)value;
	}
	row->recorded = model->step;
}

static void row_free(struct model_row *row)
{
	free(row->key);
	free(row->title);
	free(row);
}

DEFINE_CLEANUP(struct model_row *, row_free)

/* Finds or makes the row with a key. NULL if out of memory. */
static PRINTF(2) struct model_row *row_for(struct model_row **table, const char *format, ...)
{
	CLEANUP(row_freep) struct model_row *made = NULL;
	CLEANUP(freep) char *key = NULL;
	struct model_row *row;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&key, format, arguments) < 0)
		key = NULL;
	va_end(arguments);
	if (!key)
		return NULL;

	HASH_FIND_STR(*table, key, row);
	if (row || !(made = calloc(1, sizeof(*made))))
		return row;
	made->key = TAKE_PTR(key);
	HASH_ADD_KEYPTR(hh, *table, made->key, strlen(made->key), made);
	return HASH_ADDED(made->hh) ? TAKE_PTR(made) : NULL;
}

static int update_row(const struct model *model, struct model_row *row,
		      const struct cgperf_record *record)
{
	if (!row)
		return -ENOMEM;

	row->record = record;
	row->seen = model->n_snapshots;
	row->exited = container_has_exited(record);
	/* A subscriber first gets the whole life of a container that a selector matches late. */
	row->is_average = model->span_ns > 0 && number_of(record, "window_ns") / 2 > model->span_ns;

	free(row->title);
	row->title = container_title(record);
	return row->title ? 0 : -ENOMEM;
}

static void drop_row(struct model_row **table, struct model_row *row)
{
	HASH_DEL(*table, row); /* NOLINT(clang-analyzer-core.NullDereference): it is there */
	row_free(row);
}

/* Drops the containers that are gone, and takes the groups apart. */
static void unlink_rows(struct model *model)
{
	struct model_row *row, *next;

	HASH_ITER (hh, model->rows, row, next) {
		row->parent = row->members = NULL;
		row->n_members = 0;
		memset(row->groups, 0, sizeof(row->groups));
		if (row->kind == MODEL_BY_CONTAINER &&
		    model->n_snapshots - row->seen >= (row->exited ? MODEL_EXIT_SNAPSHOTS : 1))
			drop_row(&model->rows, row);
	}
	HASH_ITER (hh, model->exits, row, next) {
		if (row->seen != model->n_snapshots)
			drop_row(&model->exits, row);
	}
}

/* For a container whose own parent the selectors left out, or exited with it. */
static struct model_row *nearest_above(const struct model *model, const struct model_row *row)
{
	const char *path = cli_string(row->record, "cgroup", ""), *nearest_rest = path;
	struct model_row *nearest = NULL;

	for (struct model_row *other = model->rows; other; other = other->hh.next) {
		const char *rest = skip_prefix(path, cli_string(other->record, "cgroup", ""));

		if (rest && rest[0] == '/' && rest > nearest_rest &&
		    (!other->exited || row->exited)) {
			nearest = other;
			nearest_rest = rest;
		}
	}
	return nearest;
}

static int link_parents(struct model *model)
{
	struct model_row *index = NULL, *row;
	bool complete = true;

	for (row = model->rows; row && complete; row = row->hh.next) {
		const char *id = cli_string(row->record, "id", NULL);

		if (id && row->seen == model->n_snapshots) {
			HASH_ADD_KEYPTR(by_id, index, id, strlen(id), row);
			complete = HASH_ADDED(row->by_id);
		}
	}
	for (row = model->rows; row; row = row->hh.next) {
		const char *id = cli_string(row->record, "parent", NULL);

		if (id) {
			HASH_FIND(by_id, index, id, strlen(id), row->parent);
			row->parent = row->parent ?: nearest_above(model, row);
		}
	}
	HASH_CLEAR(by_id, index);
	return complete ? 0 : -ENOMEM;
}

static const char *pod_of(const struct model_row *row)
{
	return row_label(row, "pod_uid") ?: row_label(row, "pod");
}

/* A tenant chooses the names below its own container, so they must not join another's pod. */
static struct model_row *pod_for(struct model *model, const struct model_row *row)
{
	const char *pod = pod_of(row), *space = row_label(row, "namespace");
	const struct model_row *outermost = row;

	for (size_t depth = 0; depth < MAX_NESTING && outermost->parent &&
			       streq(pod_of(outermost->parent) ?: "", pod);
	     depth++)
		outermost = outermost->parent;

	if (!space || row_label(row, "pod_uid"))
		space = "";
	return row_for(&model->rows, "pod\n%s\n%s\n%s", cli_string(outermost->record, "parent", ""),
		       space, pod);
}

/* Names come late, so a pod goes by its UID until one of its members knows better. */
static int name_pod(struct model_row *group, const struct model_row *member)
{
	const char *namespace = row_label(member, "namespace"), *name = row_label(member, "pod");
	char *title;

	if (group->title && !name)
		return 0;
	if (asprintf(&title, "%s%s%s", name && namespace ? namespace : "",
		     name && namespace ? "/" : "", name ?: pod_of(member)) < 0)
		return -ENOMEM;
	free(TAKE(group->title, title));
	return 0;
}

static void join(struct model_row *group, enum model_grouping kind, struct model_row *member)
{
	group->kind = kind;
	group->is_average = member->is_average || (group->members && group->is_average);
	group->n_members += !member->exited;
	group->exited = group->n_members == 0;
	member->next[kind] = TAKE(group->members, member);
	member->groups[kind] = group;
}

static int join_groups(struct model *model, struct model_row *row)
{
	const char *job = cli_string(row->record, "job", NULL);
	struct model_row *group;

	if (job) {
		group = row_for(&model->rows, "job\n%s", job);
		if (!group || (!group->title && !(group->title = strdup(job))))
			return -ENOMEM;
		join(group, MODEL_BY_JOB, row);
	}
	if (pod_of(row)) {
		group = pod_for(model, row);
		if (!group || name_pod(group, row) < 0)
			return -ENOMEM;
		join(group, MODEL_BY_POD, row);
	}
	return 0;
}

static void take_stock(struct model *model)
{
	struct model_row *row, *next;

	memset(model->counts, 0, sizeof(model->counts));
	model->n_exited = 0;

	HASH_ITER (hh, model->rows, row, next) {
		if (row->kind != MODEL_BY_CONTAINER && !row->members) {
			drop_row(&model->rows, row);
			continue;
		}
		model->counts[row->kind] += !row->exited && row != model->host;
		model->n_exited += row->exited && row->kind == MODEL_BY_CONTAINER;
		if (row->members || row->seen == model->n_snapshots)
			record_history(model, row);
	}
}

/* An exited container and a live one may have the same id. */
static struct model_row *container_row(struct model_row **table, const struct cgperf_record *record)
{
	return row_for(table, "container\n%s\n%" PRIu64, cli_string(record, "id", ""),
		       number_of(record, "cgroup_id"));
}

static int update_container(struct model *model, const struct cgperf_record *record)
{
	if (container_has_exited(record)) {
		struct model_row *listed = container_row(&model->exits, record);

		if (!listed)
			return -ENOMEM;
		/* Lines of `stat --exited` repeat a container, which is no news. */
		if (TAKE(listed->seen, model->n_snapshots) > 0)
			return 0;
	}
	return update_row(model, container_row(&model->rows, record), record);
}

static int update_rows(struct model *model)
{
	const struct cgperf_record *record = cgperf_item(model->snapshot, "host", 0);
	int r;

	model->span_ns = number_of(record, "window_ns");
	model->is_whole_life = snapshot_is_whole_life(model->snapshot);
	model->host = row_for(&model->rows, "host");
	r = update_row(model, model->host, container_has_exited(record) ? NULL : record);

	for (size_t i = 0; r == 0 && (record = cgperf_item(model->snapshot, "containers", i)); i++)
		r = update_container(model, record);
	return r;
}

int model_add(struct model *model, struct cgperf_reply *reply)
{
	int r;

	model->n_snapshots++;
	cgperf_reply_free(TAKE(model->replies[model->n_snapshots % MODEL_EXIT_SNAPSHOTS], reply));
	model->snapshot = cgperf_reply_record(reply);
	model_skip(model, number_of(model->snapshot, "dropped"));
	model->step++;

	r = update_rows(model);
	if (r < 0)
		return r;
	unlink_rows(model);

	r = link_parents(model);
	for (struct model_row *row = model->rows; r == 0 && row; row = row->hh.next)
		if (row != model->host)
			r = join_groups(model, row);
	if (r == 0)
		take_stock(model);
	return r;
}

void model_skip(struct model *model, uint64_t n)
{
	model->step += min_u64(n, MODEL_HISTORY);
}

void model_done(struct model *model)
{
	while (model->rows)
		drop_row(&model->rows, model->rows);
	while (model->exits)
		drop_row(&model->exits, model->exits);
	for (size_t i = 0; i < MODEL_EXIT_SNAPSHOTS; i++)
		cgperf_reply_free(model->replies[i]);
	*model = (struct model){};
}
