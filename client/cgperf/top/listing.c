/* SPDX-License-Identifier: MIT */
/* Builds a group's message from its cells, so that it has the figures that top shows. */
#include "client/cgperf/top/listing.h"

#include "client/cgperf/top/usage_fields.h"
#include "proto/reflect.h"

#define NEW(listing, type, name)                                                           \
	((Cgperf__V1__##type *)arena_copy((listing)->arena,                                \
					  &(Cgperf__V1__##type)CGPERF__V1__##name##__INIT, \
					  sizeof(Cgperf__V1__##type)))

/* The making of one group's message. */
struct listing {
	const struct model *model;
	const struct model_row *group;
	struct arena *arena;
	Cgperf__V1__Container *out;
};

static struct column_cell cell_of(const struct listing *listing, const struct column *column)
{
	return model_cell(listing->model, listing->group, column);
}

/* Returns what a rate adds up to in a window. */
static uint64_t amount_in(struct column_cell rate, uint64_t window_ns)
{
	return column_whole(round(rate.number * (double)window_ns));
}

static void add_identity(const struct listing *listing)
{
	static char *const pod_keys[] = { "namespace", "pod", "pod_uid", "qos" };
	const struct model_row *group = listing->group;
	const Cgperf__V1__Container *first = group->members->container;
	CLEANUP(freep)
	char *id = xasprintf("%s:%s", model_grouping_name(group->kind), group->title);
	Cgperf__V1__Container *out = listing->out;

	out->id = arena_strdup(listing->arena, id);
	out->name = group->title;
	out->job = group->kind == MODEL_BY_JOB ? group->title : NULL;
	out->runtime = (char *)cell_of(listing, &column_table[COLUMN_RUNTIME]).text;
	out->has_exited = out->exited = group->exited;
	out->members =
		arena_alloc(listing->arena, model_summary(listing->model)->n_rows, sizeof(char *));
	MODEL_FOR_EACH_MEMBER (member, group) {
		out->members[out->n_members++] = member->container->id ?: "";
		if (!model_is_inside_member(member, group))
			out->parent = out->parent ?: member->container->parent;
	}

	out->labels = arena_alloc(listing->arena, first->n_labels, sizeof(void *));
	for (size_t i = 0; group->kind == MODEL_BY_POD && i < first->n_labels; i++)
		if (strv_contains(&(struct strv){ (char **)pod_keys, ARRAY_SIZE(pod_keys) },
				  first->labels[i]->key ?: ""))
			out->labels[out->n_labels++] = first->labels[i];
}

#define SET_RATIO(listing, field, kind)                                           \
	do {                                                                      \
		struct column_cell cell = cell_of(listing, &column_table[kind]);  \
		if (!isnan(cell.number))                                          \
			PROTO_SET((listing)->out, field, cell.number);            \
		else if (cell.missing)                                            \
			PROTO_SET((listing)->out, field##_missing, cell.missing); \
	} while (0)

static Cgperf__V1__Counter *counter_of(const struct listing *listing, size_t index)
{
	const Cgperf__V1__Counter *first = listing->group->members->container->counters[index];
	struct column column = column_of_event(first->event);
	struct column_cell rate = cell_of(listing, &column);
	Cgperf__V1__Counter *out = NEW(listing, Counter, COUNTER);

	out->event = first->event;
	out->has_role = first->has_role;
	out->role = first->role;
	if (isnan(rate.number)) {
		PROTO_SET(out, missing, rate.missing ?: MISSING(NOT_COUNTED));
		return out;
	}
	rate.number /= NS_PER_S;
	PROTO_SET(out, delta, amount_in(rate, listing->out->window_ns));
	PROTO_SET(out, coverage, 1);
	MODEL_FOR_EACH_MEMBER (member, listing->group) {
		const Cgperf__V1__Container *container = member->container;

		if (index >= container->n_counters ||
		    model_is_inside_member(member, listing->group))
			continue;
		PROTO_SET(out, total, out->total + container->counters[index]->total);
		out->has_partial = out->partial |= container->counters[index]->partial;
		if (container->counters[index]->has_coverage)
			out->coverage = fmin(out->coverage, container->counters[index]->coverage);
	}
	return out;
}

static void add_runqueue(const struct listing *listing)
{
	struct column_cell rate = cell_of(listing, &column_table[COLUMN_WAIT]);
	CLEANUP(shares_done) struct shares shares = model_shares(listing->model, listing->group);
	Cgperf__V1__Runqueue *out;

	if (rate.missing)
		PROTO_SET(listing->out, runqueue_missing, rate.missing);
	if (isnan(rate.number))
		return;
	out = listing->out->runqueue = NEW(listing, Runqueue, RUNQUEUE);
	PROTO_SET(out, delta_ns, amount_in(rate, listing->out->window_ns));
	out->shares = arena_alloc(listing->arena, shares.n, sizeof(void *));
	for (; out->n_shares < shares.n; out->n_shares++)
		out->shares[out->n_shares] = arena_copy(
			listing->arena, &shares.items[out->n_shares], sizeof(*shares.items));
}

static void add_growth(const struct listing *listing, struct column column)
{
	Cgperf__V1__Growth *growth = listing->out->usage->growth;
	const ProtobufCFieldDescriptor *field = reflect_field(&growth->base, column.name);
	struct column_cell rate;

	column.is_rate = true;
	rate = field ? cell_of(listing, &column) : (struct column_cell){ NAN };
	if (!isnan(rate.number))
		reflect_set_u64(&growth->base, field, amount_in(rate, growth->window_ns));
	else if (rate.missing == MISSING(NOT_STORED))
		PROTO_SET(growth, missing, rate.missing);
}

/* Gives the highest level from which any member inherits a limit. */
static void add_inherited(const struct listing *listing, const struct column *column)
{
	Cgperf__V1__Usage *usage = listing->out->usage;
	Cgperf__V1__InheritedLimit *limit = NEW(listing, InheritedLimit, INHERITED_LIMIT);

	limit->key = (char *)column->name;
	MODEL_FOR_EACH_MEMBER (member, listing->group)
		PROTO_SET(limit, value,
			  max_u64(limit->value, column_inherited(member->container, column)));
	if (limit->value > 0)
		usage->inherited[usage->n_inherited++] = limit;
}

static void add_usage(const struct listing *listing, const Cgperf__V1__Usage *hosts)
{
	Cgperf__V1__Usage *out = listing->out->usage = NEW(listing, Usage, USAGE);

	if (hosts->growth) {
		out->growth = NEW(listing, Growth, GROWTH);
		out->growth->has_window_ns = hosts->growth->has_window_ns;
		out->growth->window_ns = hosts->growth->window_ns;
	}
	out->missing = arena_alloc(listing->arena, out->base.descriptor->n_fields, sizeof(void *));
	out->inherited =
		arena_alloc(listing->arena, out->base.descriptor->n_fields, sizeof(void *));
	for (const struct usage_fields_row *row = usage_fields_table; row->column.name; row++) {
		struct column_cell cell = cell_of(listing, &row->column);
		Cgperf__V1__MissingUsage *reason;

		if (row->not_for_groups)
			continue;
		if (isfinite(cell.number)) {
			reflect_set_u64(&out->base, reflect_field(&out->base, row->column.name),
					column_whole(cell.number));
			add_inherited(listing, &row->column);
		} else if (isinf(cell.number) || cell.missing) {
			reason = out->missing[out->n_missing++] =
				NEW(listing, MissingUsage, MISSING_USAGE);
			reason->key = (char *)row->column.name;
			PROTO_SET(reason, value, cell.missing ?: MISSING(UNLIMITED));
		}
		if (out->growth)
			add_growth(listing, row->column);
	}
}

static Cgperf__V1__Container *message_of(struct listing *listing)
{
	const struct model_summary *summary = model_summary(listing->model);
	const Cgperf__V1__Usage *hosts = snapshot_host(summary->snapshot)->usage;
	Cgperf__V1__Container *out = listing->out = NEW(listing, Container, CONTAINER);

	add_identity(listing);
	PROTO_SET(out, window_ns, summary->span_ns);
	SET_RATIO(listing, cpus, COLUMN_CPUS);
	SET_RATIO(listing, cpi, COLUMN_CPI);
	SET_RATIO(listing, cache_mpki, COLUMN_MPKI);
	SET_RATIO(listing, cache_miss_ratio, COLUMN_MISS_RATIO);
	out->n_counters = listing->group->members->container->n_counters;
	out->counters = arena_alloc(listing->arena, out->n_counters, sizeof(void *));
	for (size_t i = 0; i < out->n_counters; i++)
		out->counters[i] = counter_of(listing, i);
	add_runqueue(listing);
	if (hosts)
		add_usage(listing, hosts);
	return out;
}

Cgperf__V1__Snapshot *listing_snapshot(const struct model *model, const struct view *view,
				       struct arena *arena)
{
	Cgperf__V1__Snapshot *out = arena_copy(arena, model_summary(model)->snapshot, sizeof(*out));

	out->n_containers = view->n_entries - 1;
	out->containers = arena_alloc(arena, out->n_containers, sizeof(void *));
	for (size_t i = 0; i < out->n_containers; i++) {
		const struct model_row *row = view->entries[i + 1].row;

		out->containers[i] = row->members ?
					     message_of(&(struct listing){ model, row, arena }) :
					     (Cgperf__V1__Container *)row->container;
	}
	return out;
}
