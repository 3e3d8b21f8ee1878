/* SPDX-License-Identifier: MIT */
/* Keeps rows from one snapshot to the next, groups the containers, and adds up their cells. */
#include "client/cgperf/top/model.h"

#include "lib/detector/measure.h"

/* Bounds the walk through parents, which may form a cycle in a damaged recording. */
#define MAX_NESTING 64

struct model {
	struct model_summary summary;
	struct model_row *rows;	 /* by key, the host first */
	struct model_row *by_id; /* the containers that the latest snapshot had news of */
	struct model_row *exits; /* by key, the exits that the latest snapshot lists */
	uint64_t step;		 /* counts snapshots, also those that were missed */
	Cgperf__V1__Snapshot *snapshots[MODEL_EXIT_SNAPSHOTS]; /* that rows borrow from */
	bool leaves_exited_ungrouped;
};

const char *model_grouping_name(enum model_grouping grouping)
{
	return (const char *const[]){ "container", "pod", "job" }[grouping];
}

const char *model_grouping_title(enum model_grouping grouping)
{
	return (const char *const[]){ "CONTAINER", "POD", "JOB" }[grouping];
}

const struct model_summary *model_summary(const struct model *model)
{
	return &model->summary;
}

const struct model_row *model_next_row(const struct model *model, const struct model_row *row)
{
	return row ? row->hh.next : model->rows;
}

const struct model_row *model_find_row(const struct model *model, const char *key)
{
	struct model_row *row;

	HASH_FIND_STR(model->rows, key, row);
	return row;
}

static bool is_current(const struct model *model, const struct model_row *row)
{
	return row->seen == model->summary.n_snapshots;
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
	MODEL_FOR_EACH_MEMBER (member, row)
		if (member->container->parent && !model_is_inside_member(member, row))
			return true;
	return row->container->parent;
}

static double delta_of(const Cgperf__V1__Counter *counter)
{
	return counter && counter->has_delta ? (double)counter->delta : NAN;
}

/* Returns the count that the daemon divided by to get a ratio, or NAN. */
static double divisor_of(const Cgperf__V1__Container *container, enum column_kind kind)
{
	/* Misses may be paired with instructions of other privilege levels than CPI uses. */
	if (kind == COLUMN_MPKI && container->cache_mpki > 0)
		return 1000 * delta_of(measure_find_counter(container, NULL, ROLE(CACHE_MISSES))) /
		       container->cache_mpki;
	/* The references have no role if they match other misses than those that have one. */
	if (kind == COLUMN_MISS_RATIO)
		return delta_of(measure_find_counter(container, NULL, ROLE(CACHE_REFERENCES)) ?:
					measure_find_counter(container, "cache-references", 0));
	return delta_of(measure_find_counter(container, NULL, ROLE(INSTRUCTIONS)));
}

static uint64_t growth_window_ns(const Cgperf__V1__Container *container)
{
	return container->usage && container->usage->growth ? container->usage->growth->window_ns :
							      0;
}

/* Returns how much of a member's value goes into its group's. */
static double weight_of(const struct model *model, const struct model_row *member,
			const struct column *column)
{
	uint64_t window_ns = member->container->window_ns, span_ns = model->summary.span_ns;
	enum column_kind kind = column->kind;

	if (column->is_rate) {
		window_ns = growth_window_ns(member->container);
		span_ns = growth_window_ns(snapshot_host(model->summary.snapshot));
	}
	if (kind >= COLUMN_CPI && kind <= COLUMN_MISS_RATIO)
		return divisor_of(member->container, kind);
	/* A member that lived for a part of the span adds only that part of its rate. */
	return (kind <= COLUMN_RATE || column->is_rate) && window_ns < span_ns ?
		       (double)window_ns / (double)span_ns :
		       1;
}

/* Returns the length of the path of the cgroup on which a container's limit is set. */
static size_t limit_path_length(const Cgperf__V1__Container *container, const struct column *column)
{
	const char *path = container->cgroup ?: "", *end = path + strlen(path);

	for (uint64_t levels = column_inherited(container, column); levels > 0 && end > path;
	     levels--)
		end = memrchr(path, '/', end - path) ?: path;
	return end - path;
}

/* Tells whether another member inherits a limit that holds this one too, and is counted for both.
 */
static bool is_within_counted_limit(const struct model_row *member, const struct model_row *group,
				    const struct column *column)
{
	const char *path = member->container->cgroup ?: "";
	size_t own = limit_path_length(member->container, column);
	bool is_earlier = true;

	MODEL_FOR_EACH_MEMBER (other, group) {
		size_t length;

		is_earlier &= other != member;
		if (other->exited || !column_inherited(other->container, column) ||
		    model_is_inside_member(other, group))
			continue;
		length = limit_path_length(other->container, column);
		if (length < own + is_earlier &&
		    strncmp(path, other->container->cgroup ?: "", length) == 0 &&
		    path[length] == '/')
			return true;
	}
	return false;
}

static struct column_cell sum_members(const struct model *model, const struct model_row *group,
				      const struct column *column)
{
	bool is_ratio = column->kind >= COLUMN_CPI && column->kind <= COLUMN_MISS_RATIO;
	struct column_cell nothing = { NAN, .missing = MISSING(REMOVED) };
	double sum = 0, divisor = 0;
	bool inherits = false;

	MODEL_FOR_EACH_MEMBER (member, group)
		inherits |= column_inherited(member->container, column) > 0;
	MODEL_FOR_EACH_MEMBER (member, group) {
		struct column_cell cell = column_cell_of(member->container, column);
		double weight = weight_of(model, member, column);
		bool is_stale = column->kind <= COLUMN_RATE ? !is_current(model, member) :
							      member->exited && column->is_gauge;

		if (is_stale || model_is_inside_member(member, group) ||
		    (inherits && is_within_counted_limit(member, group, column)))
			continue;
		if (cell.missing == MISSING(IDLE) || (column->is_shared && isnan(cell.number))) {
			nothing = cell;
			continue;
		}
		if (isnan(cell.number))
			return cell;
		if (isnan(weight))
			return (struct column_cell){ NAN, .missing = MISSING(NOT_CONFIGURED) };
		sum = column->is_shared ? fmax(sum, weight * cell.number) :
					  sum + weight * cell.number;
		divisor = is_ratio ? divisor + weight : 1;
	}
	return divisor > 0 ? (struct column_cell){ sum / divisor } : nothing;
}

struct column_cell model_cell(const struct model *model, const struct model_row *row,
			      const struct column *column)
{
	const char *runtime = row->members ? row->members->container->runtime : NULL;

	if (column->kind == COLUMN_NAME)
		return (struct column_cell){ NAN, row->title };
	if (!row->members || column->kind == COLUMN_ID)
		return column_cell_of(row->container, column);
	if (column->kind != COLUMN_RUNTIME)
		return sum_members(model, row, column);

	MODEL_FOR_EACH_MEMBER (member, row)
		if (runtime && !streq(runtime, member->container->runtime ?: ""))
			runtime = NULL;
	return (struct column_cell){ NAN, runtime };
}

struct shares model_shares(const struct model *model, const struct model_row *row)
{
	struct shares shares = { .of_host = row == model->rows };

	shares_add(&shares, row->container->runqueue);
	MODEL_FOR_EACH_MEMBER (member, row)
		if (is_current(model, member) && !model_is_inside_member(member, row))
			shares_add(&shares, member->container->runqueue);
	shares_sort(&shares);
	return shares;
}

double model_past(const struct model *model, const struct model_row *row, enum column_kind kind,
		  size_t age)
{
	uint64_t step = saturating_sub(model->step, age);

	if (step == 0 || step > row->recorded)
		return NAN;
	return row->history[kind == COLUMN_CPI][step % MODEL_HISTORY];
}

static void record_history(struct model *model, struct model_row *row)
{
	uint64_t gap = min_u64(model->step - row->recorded, MODEL_HISTORY);

	for (enum column_kind kind = COLUMN_CPUS; kind <= COLUMN_CPI; kind++) {
		double value = model_cell(model, row, &column_table[kind]).number;
		float *history = row->history[kind == COLUMN_CPI];

		model->summary.has_cpi |= kind == COLUMN_CPI && !isnan(value);
		for (uint64_t age = 0; age < gap; age++)
			history[(model->step - age) % MODEL_HISTORY] = NAN;
		if (!snapshot_is_whole_life(model->summary.snapshot) && !row->is_average)
			history[model->step % MODEL_HISTORY] = (float)value;
	}
	row->recorded = model->step;
}

/* Finds or makes the row with a key, and takes over the key. */
static struct model_row *get_row(struct model_row **table, char *key)
{
	struct model_row *row;

	HASH_FIND_STR(*table, key, row);
	if (row) {
		free(key);
		return row;
	}
	row = xmalloc(sizeof(*row));
	*row = (struct model_row){ .key = key, .container = &snapshot_no_container };
	HASH_ADD_KEYPTR(hh, *table, key, strlen(key), row);
	return row;
}

static void remove_row(struct model_row **table, struct model_row *row)
{
	HASH_DEL(*table, row); /* NOLINT(clang-analyzer-core.NullDereference): it is there */
	free(row->key);
	free(row->title);
	free(row);
}

static void update_row(const struct model *model, struct model_row *row,
		       const Cgperf__V1__Container *container)
{
	uint64_t span_ns = model->summary.span_ns;

	row->seen = model->summary.n_snapshots;
	row->container = container;
	row->exited = container->exited;
	/* A subscriber first gets the whole life of a container that a selector matches late. */
	row->is_average = span_ns > 0 && container->window_ns / 2 > span_ns;
	free(TAKE(row->title, column_container_title(container)));
}

static void update_container(struct model *model, const Cgperf__V1__Container *container)
{
	/* An exited container and a live one may have the same id. */
	char *key = xasprintf("container\n%s\n%ju", container->id ?: "",
			      (uintmax_t)container->cgroup_id);
	struct model_row *listed = container->exited ? get_row(&model->exits, xstrdup(key)) : NULL;

	/* Lines from `stat --exited` repeat an exit, which must count only once. */
	if (listed && TAKE(listed->seen, model->summary.n_snapshots) > 0)
		free(key);
	else
		update_row(model, get_row(&model->rows, key), container);
}

/* Removes the containers that are gone, empties the groups, and indexes the containers by id. */
static void expire_rows(struct model *model)
{
	struct model_row *row, *next;

	HASH_ITER (hh, model->rows, row, next) {
		uint64_t age = model->summary.n_snapshots - row->seen;

		row->members = NULL;
		row->n_members = 0;
		memset(row->groups, 0, sizeof(row->groups));
		if (row->kind == MODEL_BY_CONTAINER &&
		    age >= (row->exited ? MODEL_EXIT_SNAPSHOTS : 1))
			remove_row(&model->rows, row);
		else if (age == 0 && row->container->id)
			HASH_ADD_KEYPTR(by_id, model->by_id, row->container->id,
					strlen(row->container->id), row);
	}
	HASH_ITER (hh, model->exits, row, next)
		if (!is_current(model, row))
			remove_row(&model->exits, row);
}

static struct model_row *find_container(const struct model *model, const char *id)
{
	struct model_row *row = NULL;

	if (id)
		HASH_FIND(by_id, model->by_id, id, strlen(id), row);
	return row;
}

/* Falls back on the nearest ancestor by path, if the parent is not selected or has exited. */
static struct model_row *find_parent(const struct model *model, const struct model_row *row)
{
	const char *path = row->container->cgroup ?: "", *nearest_rest = path;
	struct model_row *nearest = find_container(model, row->container->parent);

	if (nearest || !row->container->parent)
		return nearest;
	for (struct model_row *other = model->rows; other; other = other->hh.next) {
		const char *rest = skip_prefix(path, other->container->cgroup ?: "");

		if (rest && rest[0] == '/' && rest > nearest_rest &&
		    (!other->exited || row->exited)) {
			nearest = other;
			nearest_rest = rest;
		}
	}
	return nearest;
}

/* Adds a member to the group with a key, and takes over the key. */
static struct model_row *join(struct model *model, struct model_row *member,
			      enum model_grouping kind, char *key)
{
	struct model_row *group = get_row(&model->rows, key);

	group->kind = kind;
	group->is_average = member->is_average || (group->members && group->is_average);
	group->n_members += !member->exited;
	group->exited = group->n_members == 0;
	member->next[kind] = TAKE(group->members, member);
	member->groups[kind] = group;
	return group;
}

static void join_groups(struct model *model, struct model_row *row)
{
	const Cgperf__V1__Container *container = row->container;
	const char *uid = schema_label(container, "pod_uid"),
		   *name = schema_label(container, "pod");
	const char *namespace = schema_label(container, "namespace");
	const char *scope = namespace && !uid ? namespace : ""; /* a UID needs none */
	struct model_row *group;

	if (container->job) {
		group = join(model, row, MODEL_BY_JOB, xasprintf("job\n%s", container->job));
		group->title = group->title ?: xstrdup(container->job);
	}
	if (!uid && !name)
		return;

	/* A tenant chooses the names of its own containers, so they must not join another's pod. */
	group = join(model, row, MODEL_BY_POD,
		     xasprintf("pod\n%s\n%s\n%s", container->tenant ?: "", scope, uid ?: name));

	/* Names come late, so a pod goes by its UID until one of its members has the name. */
	if (name && namespace)
		free(TAKE(group->title, xasprintf("%s/%s", namespace, name)));
	else if (name || !group->title)
		free(TAKE(group->title, xstrdup(name ?: uid)));
}

/* Removes the groups that have no members, counts the rows, and extends their history. */
static void finish_rows(struct model *model)
{
	struct model_summary *summary = &model->summary;
	struct model_row *row, *next;

	memset(summary->n_live, 0, sizeof(summary->n_live));
	summary->n_exited = 0;
	HASH_ITER (hh, model->rows, row, next) {
		if (row->kind != MODEL_BY_CONTAINER && !row->members) {
			remove_row(&model->rows, row);
			continue;
		}
		summary->n_live[row->kind] += !row->exited && row != model->rows;
		summary->n_exited += row->exited && row->kind == MODEL_BY_CONTAINER;
		if (row->members || is_current(model, row))
			record_history(model, row);
	}
	summary->n_rows = HASH_COUNT(model->rows);
}

void model_add(struct model *model, Cgperf__V1__Snapshot *snapshot, uint64_t n_missed)
{
	const Cgperf__V1__Container *host = snapshot_host(snapshot);
	uint64_t number = ++model->summary.n_snapshots;

	HASH_CLEAR(by_id, model->by_id);
	snapshot_free(TAKE(model->snapshots[number % MODEL_EXIT_SNAPSHOTS], snapshot));
	model->summary.snapshot = snapshot;
	model->summary.span_ns = host->window_ns;
	model->step += 1 + n_missed + min_u64(snapshot->dropped, MODEL_HISTORY);

	update_row(model, get_row(&model->rows, xstrdup("host")),
		   host->exited ? &snapshot_no_container : host);
	for (size_t i = 0; i < snapshot->n_containers; i++)
		update_container(model, snapshot->containers[i]);
	expire_rows(model);
	for (struct model_row *row = model->rows->hh.next; row; row = row->hh.next) {
		row->parent = find_parent(model, row);
		if (!row->exited || !model->leaves_exited_ungrouped)
			join_groups(model, row);
	}
	finish_rows(model);
}

void model_add_copy(struct model *model, const Cgperf__V1__Snapshot *snapshot)
{
	CLEANUP(freep)
	uint8_t *bytes = xmalloc(cgperf__v1__snapshot__get_packed_size(snapshot) + 1);
	size_t size = cgperf__v1__snapshot__pack(snapshot, bytes);

	model_add(model, ALLOC_CHECK(cgperf__v1__snapshot__unpack(NULL, size, bytes)), 0);
}

void model_leave_exited_ungrouped(struct model *model)
{
	model->leaves_exited_ungrouped = true;
}

static void mark(struct model *model, const char *id, bool is_suspect)
{
	struct model_row *row = find_container(model, id);

	for (int kind = 0; row && !row->exited && kind < MODEL_N_GROUPINGS; kind++) {
		struct model_row *marked = row->groups[kind] ?: row;

		*(is_suspect ? &marked->is_suspect : &marked->is_victim) = true;
	}
}

void model_mark_incidents(struct model *model, const struct incident_log *log)
{
	for (struct model_row *row = model->rows; row; row = row->hh.next)
		row->is_victim = row->is_suspect = false;
	for (const struct incident_log_entry *p = log->entries; p; p = p->next) {
		if (!incident_is_open(p->incident))
			continue;
		mark(model, p->incident->victim, false);
		if (p->incident->n_suspects > 0)
			mark(model, p->incident->suspects[0]->id, true);
	}
}

struct model *model_new(void)
{
	return xcalloc(1, sizeof(struct model));
}

void model_clear(struct model *model)
{
	HASH_CLEAR(by_id, model->by_id);
	while (model->rows)
		remove_row(&model->rows, model->rows);
	while (model->exits)
		remove_row(&model->exits, model->exits);
	for (size_t i = 0; i < MODEL_EXIT_SNAPSHOTS; i++)
		snapshot_free(model->snapshots[i]);
	*model = (struct model){};
}

void model_free(struct model *model)
{
	if (model)
		model_clear(model);
	free(model);
}
