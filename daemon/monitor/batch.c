/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/batch.h"

#include "daemon/monitor/cursor.h"
#include "daemon/monitor/derive.h"
#include "daemon/monitor/measure.h"
#include "daemon/monitor/processes.h"
#include "lib/util/escape.h"
#include "proto/frame.h"

/* Escaping makes a path up to three times as long. */
#define MAX_SELECTOR_BYTES (3 * PATH_MAX)
#define MAX_FIELDS 1024

/* Of the loop's time. A slice counts for only so much, since the daemon may be stopped in it. */
#define MAX_SELECTING_NS (5 * NS_PER_S)
#define MAX_COUNTED_SLICE_NS NS_PER_S
/* Past both, selectors are slow. A few long slices may only show that the host is busy. */
#define SLOW_SELECTING_NS (50 * NS_PER_MS)
#define SLOW_SELECTING_SLICES 10

/* A container between the reading of its counters and that of its usage. */
struct entry {
	struct container *container;
	struct sample *start, *end;
	uint64_t since_wall_ns;
	int count_error;
	bool exited;
	bool recalled; /* the end is from the history, CPU time and all */
};

struct batch {
	struct monitor *monitor;
	const Cgperf__V1__SnapshotRequest *request;
	bool wants_counters;
	usage_fields fields;

	size_t stage;
	size_t next; /* selector or entry */
	uint64_t began_ns;
	uint64_t ticket;
	uint64_t selecting_ns;
	unsigned selecting_slices; /* 0 once that is over */

	struct cursor *cursor; /* or NULL */
	uint64_t exit_serial;  /* later exits are for the cursor's next batch */
	bool skips_idle;

	struct processes *processes; /* or NULL */
	struct selection selection;
	struct entry *entries; /* the host's comes first */
	size_t n_entries;

	batch_sink *sink; /* or NULL */
	void *sink_context;
	struct arena scratch; /* for the container on its way to the sink */

	struct arena arena;
	struct deriver deriver;
	Cgperf__V1__Snapshot snapshot;
};

/* The request should see every cgroup that was made before it. */
static int catch_up(struct batch *batch, uint64_t deadline_ns)
{
	bool done = monitor_discover(batch->monitor, batch->ticket, deadline_ns);

	batch->exit_serial = batch->monitor->table.last_exit_serial;
	return done;
}

static int note_unmatched(struct batch *batch, const char *selector, bool ambiguous)
{
	CLEANUP(freep) char *escaped = escape_leniently(selector);
	char *copy = escaped ? arena_strdup(&batch->arena, escaped) : NULL;
	Cgperf__V1__Snapshot *snapshot = &batch->snapshot;

	if (!copy)
		return -ENOMEM;
	snapshot->unmatched[snapshot->n_unmatched++] = copy;
	if (ambiguous)
		snapshot->ambiguous[snapshot->n_ambiguous++] = copy;
	return 0;
}

static int apply_selectors(struct batch *batch, uint64_t deadline_ns)
{
	batch->selection.deadline_ns = deadline_ns;
	for (; batch->next < batch->request->n_selectors; batch->next++) {
		if (monotonic_ns() >= deadline_ns)
			return 0;

		const char *selector = batch->request->selectors[batch->next];
		int r = selection_add(&batch->selection, selector);
		if (r == -ENOENT || r == -ENOTUNIQ)
			r = note_unmatched(batch, selector, r == -ENOTUNIQ);
		if (r < 0)
			return r == -EAGAIN ? 0 : r;
	}
	return 1;
}

static int select_containers(struct batch *batch, uint64_t deadline_ns)
{
	uint64_t began_ns;
	int r;

	if (batch->request->n_selectors == 0 && batch->request->n_pids == 0)
		return selection_add_all(&batch->selection) ?: 1;

	began_ns = monotonic_ns();
	r = apply_selectors(batch, deadline_ns);
	batch->selecting_slices = r == 0 ? batch->selecting_slices + 1 : 0;
	if (r != 0)
		return r;
	batch->selecting_ns += min_u64(monotonic_ns() - began_ns, MAX_COUNTED_SLICE_NS);
	return batch->selecting_ns > MAX_SELECTING_NS ? -ETIME : 0;
}

static int add_unselected_exits(struct batch *batch, uint64_t deadline_ns)
{
	uint64_t forgotten = 0;
	int r;

	if (!batch->cursor)
		return 1;
	r = cursor_add_exits(batch->cursor, batch->exit_serial, &batch->selection, &forgotten);
	if (forgotten > 0)
		PROTO_SET(&batch->snapshot, dropped_exits, forgotten);
	return r ?: 1;
}

/* Whether a selected container belongs in the snapshot, by now. */
static bool belongs(const struct batch *batch, const struct container *container, bool at_tick)
{
	if (container->node && batch->skips_idle && !cursor_has_news(batch->cursor, container))
		return false;
	if (container->node)
		return !at_tick || batch->snapshot.monotonic_ns >= container->history.whole_from_ns;
	if (batch->cursor && container->exit_serial > batch->exit_serial)
		return false;
	return container->exited_ns && batch->selection.with_exited;
}

static int add_entry(struct batch *batch, struct container *container, uint64_t start_ns,
		     bool at_tick)
{
	size_t size = sample_bytes(batch->monitor->events.n);
	struct entry entry = {
		.container = container,
		.start = arena_alloc(&batch->arena, 1, size),
		.end = arena_alloc(&batch->arena, 1, size),
		.since_wall_ns = container->since_wall_ns,
		.count_error = container->count_error,
		.exited = container->exited_ns != 0,
		.recalled = container->exited_ns != 0 || at_tick,
	};

	if (!entry.start || !entry.end)
		return -ENOMEM;

	if (batch->cursor)
		cursor_start(batch->cursor, container, entry.start);
	else
		history_at(&container->history, entry.exited ? 0 : start_ns, entry.start);

	if (entry.exited)
		memcpy(entry.end, history_last(&container->history), size);
	else if (at_tick)
		history_at(&container->history, batch->snapshot.monotonic_ns, entry.end);
	else if (batch->wants_counters)
		measure_counters(batch->monitor, container, batch->snapshot.monotonic_ns,
				 entry.end);
	else
		*entry.end = (struct sample){ .at_ns = batch->snapshot.monotonic_ns };

	batch->entries[batch->n_entries++] = entry;
	return 0;
}

static void take_instant(struct batch *batch, bool at_tick)
{
	const struct engine_info *info = engine_info(batch->monitor->engine);
	Cgperf__V1__Snapshot *snapshot = &batch->snapshot;
	uint64_t now_ns, dropped;

	/* A CPU that fails shows as a gap in every tally. */
	if (batch->wants_counters && !at_tick)
		engine_sync(batch->monitor->engine);
	now_ns = monotonic_ns();
	if (at_tick)
		now_ns = timeline_find(&batch->monitor->timeline, now_ns, 0);

	dropped = batch->cursor ? cursor_move(batch->cursor, now_ns, batch->exit_serial) : 0;
	if (dropped > 0)
		PROTO_SET(snapshot, dropped, dropped);
	PROTO_SET(snapshot, monotonic_ns, now_ns);
	PROTO_SET(snapshot, time_ns, wall_ns_at(now_ns));
	snapshot->engine = (char *)info->name;
	snapshot->cpu_model = batch->monitor->cpu_model;
	if (info->omits_cpus && batch->wants_counters)
		PROTO_SET(snapshot, partial, true);
	deriver_init(&batch->deriver, &batch->arena, &batch->monitor->events, info);
}

static int read_counters(struct batch *batch, uint64_t deadline_ns)
{
	struct monitor *monitor = batch->monitor;
	const struct selection *selection = &batch->selection;
	bool at_tick = batch->cursor && batch->cursor->at_ns;
	uint64_t start_ns;
	int r;

	batch->entries = arena_alloc(&batch->arena, selection->n + 1, sizeof(*batch->entries));
	batch->snapshot.containers =
		arena_alloc(&batch->arena, selection->n + batch->request->n_pids,
			    sizeof(Cgperf__V1__Container *));
	if (!batch->entries || !batch->snapshot.containers)
		return -ENOMEM;

	take_instant(batch, at_tick);
	usage_reader_refresh(&monitor->reader);
	start_ns = timeline_find(&monitor->timeline, batch->snapshot.monotonic_ns,
				 batch->request->window_ns ?: monitor->interval_ns);

	r = add_entry(batch, monitor->host, start_ns, at_tick);
	for (size_t i = 0; r == 0 && i < selection->n; i++) {
		measure_prefetch(monitor, selection->items + i, selection->n - i);
		if (belongs(batch, selection->items[i], at_tick))
			r = add_entry(batch, selection->items[i], start_ns, at_tick);
	}
	return r ?: 1;
}

static int describe(struct batch *batch, const struct entry *entry, Cgperf__V1__Container *message)
{
	cgperf__v1__container__init(message);
	if (entry->exited)
		PROTO_SET(message, exited, true);
	PROTO_SET(message, since_ns, entry->since_wall_ns);
	PROTO_SET(message, window_ns, entry->end->at_ns - entry->start->at_ns);
	return container_describe(entry->container, batch->deriver.arena, message);
}

/* If CPU time can be read now, then a sample that lacks it was taken when it could not. */
static int cpu_error_of(const struct usage *usage)
{
	int error = usage->errors[USAGE_CPU] ?: usage->errors[USAGE_CPU_USER];

	return error ?: -EAGAIN;
}

static int finish_entry(struct batch *batch, const struct entry *entry,
			Cgperf__V1__Container *message)
{
	struct window window = { entry->start, entry->end, entry->count_error };
	usage_fields shown = batch->fields, read;
	struct usage usage;
	int r;

	if (container_is_host(entry->container))
		shown &= usage_host_fields();
	read = shown;
	if (batch->wants_counters && derive_needs_cpu_time(&batch->deriver, &window))
		read |= CPU_TIME_FIELDS;

	if (read)
		measure_usage(batch->monitor, entry->container, read, batch->began_ns, &usage);
	if (read & CPU_TIME_FIELDS) {
		window.cpu_error = cpu_error_of(&usage);
		if (!entry->recalled)
			entry->end->cpu = cpu_time_of(&usage, monotonic_ns());
	}

	r = describe(batch, entry, message);
	if (shown & CPU_TIME_FIELDS)
		derive_cpus(&window, message);
	if (r == 0 && batch->wants_counters)
		r = derive_counters(&batch->deriver, &window, message);
	return r == 0 && shown ? derive_usage(&batch->deriver, &usage, shown, message) : r;
}

static int mark_entry(struct batch *batch, const struct entry *entry)
{
	if (!batch->cursor)
		return 0;
	if (entry->exited) {
		cursor_unmark(batch->cursor, entry->container);
		return 0;
	}
	return cursor_mark(batch->cursor, entry->container, entry->since_wall_ns, entry->end);
}

static int keep_entry(struct batch *batch, const struct entry *entry)
{
	Cgperf__V1__Container *message = arena_alloc(&batch->arena, 1, sizeof(*message));
	Cgperf__V1__Snapshot *snapshot = &batch->snapshot;

	if (!message)
		return -ENOMEM;
	if (entry == batch->entries)
		snapshot->host = message;
	else
		snapshot->containers[snapshot->n_containers++] = message;
	return finish_entry(batch, entry, message);
}

static int divert_entry(struct batch *batch, const struct entry *entry)
{
	Cgperf__V1__Container message;
	int r;

	batch->deriver.arena = &batch->scratch;
	r = finish_entry(batch, entry, &message) ?: batch->sink(batch->sink_context, &message);
	batch->deriver.arena = &batch->arena;
	arena_clear(&batch->scratch);
	return r;
}

static int read_usage(struct batch *batch, uint64_t deadline_ns)
{
	for (; batch->next < batch->n_entries; batch->next++) {
		const struct entry *entry = &batch->entries[batch->next];
		int r;

		if (monotonic_ns() >= deadline_ns)
			return 0;
		if (batch->next + PREFETCH_AHEAD < batch->n_entries)
			container_prefetch_names(entry[PREFETCH_AHEAD].container);

		r = batch->sink && batch->next > 0 ? divert_entry(batch, entry) :
						     keep_entry(batch, entry);
		r = r ?: mark_entry(batch, entry);
		if (r < 0)
			return r;
	}
	return 1;
}

static int read_processes(struct batch *batch, uint64_t deadline_ns)
{
	if (!batch->processes)
		return 1;
	return processes_work(batch->processes, &batch->deriver, deadline_ns, &batch->snapshot);
}

static int note_duration(struct batch *batch, uint64_t deadline_ns)
{
	batch->monitor->health.last_batch_ns = monotonic_ns() - batch->began_ns;
	return 1;
}

int batch_work(struct batch *batch, uint64_t deadline_ns)
{
	static int (*const stages[])(struct batch *, uint64_t) = {
		catch_up,   select_containers, add_unselected_exits, read_counters,
		read_usage, read_processes,    note_duration,
	};

	for (; batch->stage < ARRAY_SIZE(stages); batch->stage++, batch->next = 0) {
		int r = stages[batch->stage](batch, deadline_ns);
		if (r <= 0)
			return r;
	}
	return 1;
}

static int choose_fields(struct batch *batch, struct problem *why)
{
	static const struct {
		Cgperf__V1__SnapshotRequest__Field field;
		enum usage_group group;
	} groups[] = {
		{ FIELD(CPU), USAGE_GROUP_CPU },     { FIELD(MEMORY), USAGE_GROUP_MEMORY },
		{ FIELD(IO), USAGE_GROUP_IO },	     { FIELD(PRESSURE), USAGE_GROUP_PRESSURE },
		{ FIELD(TASKS), USAGE_GROUP_TASKS },
	};
	const Cgperf__V1__SnapshotRequest *request = batch->request;
	uint64_t wanted = request->n_fields == 0 ? UINT64_MAX : 0;

	for (size_t i = 0; i < request->n_fields; i++) {
		if (!protobuf_c_enum_descriptor_get_value(
			    &cgperf__v1__snapshot_request__field__descriptor,
			    (int)request->fields[i]))
			return problem_set(why, -EINVAL, "unknown field number %d",
					   (int)request->fields[i]);
		wanted |= BIT(request->fields[i]);
	}

	batch->wants_counters = wanted & BIT(FIELD(COUNTERS));
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		if (wanted & BIT(groups[i].field))
			batch->fields |= usage_group_fields(groups[i].group);
	return 0;
}

static int check_limits(const Cgperf__V1__SnapshotRequest *request, struct problem *why)
{
	if (request->n_fields > MAX_FIELDS)
		return problem_set(why, -E2BIG, "%zu fields, but the limit is %d",
				   request->n_fields, MAX_FIELDS);
	if (request->n_pids > REQUEST_MAX_PIDS)
		return problem_set(why, -E2BIG, "%zu pids, but the limit is %d", request->n_pids,
				   REQUEST_MAX_PIDS);
	if (request->n_selectors > REQUEST_MAX_SELECTORS)
		return problem_set(why, -E2BIG, "%zu selectors, but the limit is %d; use a glob",
				   request->n_selectors, REQUEST_MAX_SELECTORS);

	for (size_t i = 0; i < request->n_selectors; i++)
		if (strlen(request->selectors[i]) > MAX_SELECTOR_BYTES)
			return problem_set(why, -E2BIG, "selector %zu is longer than %d bytes",
					   i + 1, MAX_SELECTOR_BYTES);
	return 0;
}

DEFINE_CLEANUP(struct batch *, batch_free)

int batch_new(struct monitor *monitor, const Cgperf__V1__SnapshotRequest *request,
	      size_t max_containers, struct problem *why, struct batch **ret)
{
	CLEANUP(batch_freep) struct batch *batch = malloc(sizeof(*batch));
	Cgperf__V1__Snapshot *snapshot;
	int r;

	if (!batch)
		return problem_set(why, -ENOMEM, "out of memory");
	*batch = (struct batch){
		.monitor = monitor,
		.request = request,
		.began_ns = monotonic_ns(),
		.selection = { &monitor->table, request->exited, max_containers },
		.snapshot = CGPERF__V1__SNAPSHOT__INIT,
	};

	r = check_limits(request, why) ?: choose_fields(batch, why);
	if (r < 0)
		return r;

	snapshot = &batch->snapshot;
	snapshot->unmatched =
		arena_alloc(&batch->arena, request->n_selectors + request->n_pids, sizeof(char *));
	snapshot->ambiguous = arena_alloc(&batch->arena, request->n_selectors, sizeof(char *));
	if (request->n_pids > 0)
		r = processes_new(request->pids, request->n_pids, batch->fields,
				  batch->wants_counters, &batch->processes);
	if (r < 0 || !snapshot->unmatched || !snapshot->ambiguous)
		return problem_set(why, -ENOMEM, "out of memory");

	batch->ticket = monitor_poll(monitor);
	*ret = TAKE_PTR(batch);
	return 0;
}

void batch_free(struct batch *batch)
{
	if (!batch)
		return;
	processes_free(batch->processes);
	selection_done(&batch->selection);
	arena_done(&batch->scratch);
	arena_done(&batch->arena);
	free(batch);
}

void batch_follow(struct batch *batch, struct cursor *cursor)
{
	batch->cursor = cursor;
	batch->selection.exited_after = cursor->exit_serial;
	batch->selection.with_exited = true;
}

void batch_divert(struct batch *batch, batch_sink *sink, void *context)
{
	batch->sink = sink;
	batch->sink_context = context;
}

void batch_narrow(struct batch *batch, usage_fields fields)
{
	batch->fields = fields;
	batch->skips_idle = true;
}

bool batch_is_slow(const struct batch *batch)
{
	return batch->selecting_slices > SLOW_SELECTING_SLICES &&
	       batch->selecting_ns > SLOW_SELECTING_NS;
}

const Cgperf__V1__Snapshot *batch_snapshot(const struct batch *batch)
{
	return &batch->snapshot;
}
