/* SPDX-License-Identifier: MIT */
/* Selects and reads the containers of one batch, stage by stage. */
#include "daemon/monitor/snapshot_batch_reader.h"

#include "daemon/discovery/selection.h"
#include "daemon/monitor/measure_note.h"
#include "daemon/monitor/processes.h"
#include "lib/util/escape.h"
#include "proto/frame.h"

/* Escaping makes a path up to three times as long. */
#define MAX_SELECTOR_BYTES (3 * PATH_MAX)
#define MAX_FIELDS 1024

/* The most selectors take this much CPU time on the most containers, unless made to be slow. */
#define MAX_MATCHING_NS (5 * NS_PER_S)

/* For a container that is read more rarely, open files save too little to be worth their memory. */
#define MAX_KEPT_PERIOD_NS (30 * NS_PER_S)

struct snapshot_batch {
	unsigned references;
	const struct snapshot_sources *sources;
	struct snapshot_batch_options options;
	usage_fields fields;
	uint64_t window_ns;
	bool at_tick;
	bool syncs, reads_files;

	uint64_t ticket; /* for the cgroups that were made before the batch */
	bool has_caught_up, has_matched;
	struct selection selection;
	uint64_t matching_ns;

	size_t stage;
	size_t next; /* selector or entry */
	struct ancestors_cache ancestors_cache;
	struct processes *processes; /* or NULL */

	struct arena arena;
	struct snapshot_readings readings;
};

static void note_unmatched(struct snapshot_batch *batch, const char *selector, bool is_ambiguous)
{
	CLEANUP(freep) char *escaped = escape_leniently(selector);
	char *copy = arena_strdup(&batch->arena, escaped);
	Cgperf__V1__Snapshot *head = &batch->readings.head;

	head->unmatched[head->n_unmatched++] = copy;
	if (is_ambiguous)
		head->ambiguous[head->n_ambiguous++] = copy;
}

static bool match_selectors(struct snapshot_batch *batch,
			    const Cgperf__V1__SnapshotRequest *request, uint64_t deadline_ns)
{
	while (batch->next < request->n_selectors) {
		const char *selector = request->selectors[batch->next];
		int r = selection_add(&batch->selection, selector, deadline_ns);

		if (r == -EAGAIN)
			return false;
		if (r < 0)
			note_unmatched(batch, selector, r == -ENOTUNIQ);
		if (++batch->next < request->n_selectors && monotonic_ns() >= deadline_ns)
			return false;
	}
	batch->next = 0;
	return true;
}

int snapshot_batch_select(struct snapshot_batch *batch, const Cgperf__V1__SnapshotRequest *request,
			  uint64_t deadline_ns)
{
	uint64_t began_ns;

	if (!batch->has_caught_up) {
		if (!discovery_work(batch->sources->discovery, batch->ticket, deadline_ns))
			return 0;
		batch->has_caught_up = true;
		batch->readings.exit_serial = batch->selection.table->last_exit_serial;
		measure_note_exits(batch->sources->measure, batch->readings.exit_serial);
	}
	if (request->n_selectors == 0 && request->n_pids == 0) {
		selection_add_all(&batch->selection);
		return 1;
	}

	/* This clock takes a system call, so the first slice goes untimed. */
	began_ns = TAKE(batch->has_matched, true) ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
	if (match_selectors(batch, request, deadline_ns))
		return 1;
	batch->matching_ns += began_ns ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns : 0;
	return batch->matching_ns > MAX_MATCHING_NS ? -ETIME : 0;
}

size_t snapshot_batch_size(const struct snapshot_batch *batch)
{
	return batch->selection.selected.n;
}

size_t snapshot_batch_bytes(const struct snapshot_batch *batch)
{
	return batch->arena.total_bytes;
}

/* Whether a selected container still belongs in the batch when its counters are read. */
static bool belongs(const struct snapshot_batch *batch, const struct container *container)
{
	const struct snapshot_batch_options *options = &batch->options;

	if (!container->node)
		return container->exited_ns && batch->selection.with_exited &&
		       (!options->for_subscribers ||
			container->exit_serial <= batch->readings.exit_serial);
	return !batch->at_tick ||
	       batch->readings.head.monotonic_ns >= measurements_of(container)->history.started_ns;
}

static bool reads_waits(const struct snapshot_batch *batch)
{
	return batch->readings.has_runqueue &&
	       !engine_info(batch->sources->measure->engine)->wait_error;
}

/* Gives a live container's totals now. Returns whether it has run lately, and so may be running. */
static bool sample_now(struct snapshot_batch *batch, struct container *container,
		       uint64_t latest_tick_ns, struct history_sample *ret)
{
	const struct measurements *measurements = measurements_of(container);
	const struct history *history = &measurements->history;
	uint64_t now_ns = batch->readings.head.monotonic_ns;
	bool is_active;

	*ret = (struct history_sample){ .at_ns = now_ns };
	if (batch->syncs)
		measure_counters(batch->sources->measure, container, now_ns, ret);
	if (!measurements->cpu_from_files && !(batch->fields & BIT(USAGE_CPU)))
		return false;

	is_active = history->last->at_ns >= latest_tick_ns ||
		    (batch->syncs && history_counters_differ(history, ret));
	if (!is_active && measurements->cpu_from_files)
		ret->cpu = history->last->cpu;
	return is_active;
}

static void init_entry(usage_fields shown, struct container *container, struct arena *arena,
		       struct snapshot_batch_entry *ret)
{
	const struct measurements *measurements = measurements_of(container);
	bool is_light = shown == BIT(USAGE_CPU);

	*ret = (struct snapshot_batch_entry){
		.container = container,
		.end = measurements->exit_sample,
		.serial = measurements->serial,
		.usage = shown && !is_light ? arena_alloc(arena, 1, sizeof(struct usage)) : NULL,
		.shown = shown,
		.count_error = (int16_t)container->count_error,
		.exited = container->exited_ns != 0,
		.unread = is_light && !measurements->cpu_from_files ? 0 : shown,
	};
}

/* Where a subscriber's window starts is not known yet, so it may need the CPU time. */
static bool judges_counters(const struct snapshot_batch *batch,
			    const struct snapshot_batch_entry *entry)
{
	const struct measurements *measurements = measurements_of(entry->container);
	union history_sample_buffer start;

	if (!batch->readings.has_counters || !measurements->cpu_from_files)
		return false;
	history_at(&measurements->history, batch->readings.start_ns, &start.sample);
	return batch->options.for_subscribers ||
	       derive_needs_cpu_time(
		       &batch->readings.deriver,
		       &(struct derive_window){ &start.sample, entry->end, entry->count_error });
}

static void add_entry(struct snapshot_batch *batch, struct container *container,
		      uint64_t latest_tick_ns)
{
	const struct snapshot_batch_options *options = &batch->options;
	const struct history *history = &measurements_of(container)->history;
	enum snapshot_depth depth = options->filter && container->node ?
					    options->filter(options->context, container) :
					    SNAPSHOT_ALL;
	struct snapshot_batch_entry *entry = &batch->readings.entries[batch->readings.n_entries];
	usage_fields fields = depth == SNAPSHOT_NO_FILES   ? BIT(USAGE_CPU) :
			      container_is_host(container) ? usage_host_fields() :
							     ~(usage_fields)0;
	bool is_active;

	if (depth == SNAPSHOT_SKIP)
		return;
	batch->readings.n_entries++;
	init_entry(batch->fields & fields, container, &batch->arena, entry);
	if (entry->exited)
		return;
	if (batch->at_tick) {
		is_active = !batch->options.filter && history->last->at_ns >= latest_tick_ns;
	} else {
		entry->end = arena_alloc(&batch->arena, 1, history->store->sample_bytes);
		is_active = sample_now(batch, container, latest_tick_ns, entry->end);
		if (is_active && judges_counters(batch, entry))
			entry->unread |= MEASURE_CPU_TIME_FIELDS;
	}
	entry->reads_cpu_first = is_active && (entry->unread & BIT(USAGE_CPU));
}

const struct history_sample *snapshot_batch_end_of(const struct snapshot_readings *readings,
						   const struct snapshot_batch_entry *entry,
						   union history_sample_buffer *buffer)
{
	if (entry->end)
		return entry->end;
	history_at(&measurements_of(entry->container)->history, readings->head.monotonic_ns,
		   &buffer->sample);
	return &buffer->sample;
}

static void take_instant(struct snapshot_batch *batch, uint64_t latest_tick_ns)
{
	struct measure_source *source = batch->sources->measure;
	const struct engine_info *info = engine_info(source->engine);
	Cgperf__V1__Snapshot *head = &batch->readings.head;

	/* A CPU that cannot be read shows as a gap in every container's totals. */
	batch->syncs = batch->readings.has_counters || reads_waits(batch) ||
		       (info->has_cpu_time && (batch->fields & BIT(USAGE_CPU)));
	if (batch->syncs && !batch->at_tick)
		measure_sync(source, reads_waits(batch), batch->options.asked_ns);
	PROTO_SET(head, monotonic_ns,
		  batch->at_tick ? latest_tick_ns :
		  batch->syncs	 ? source->instant_ns :
				   monotonic_ns());
	if (reads_waits(batch))
		engine_deliver_waits(source->engine);
	PROTO_SET(head, time_ns, wall_ns_at(head->monotonic_ns));
	head->engine = (char *)info->name;
	head->cpu_model = (char *)batch->sources->cpu_model;
	if (info->omits_cpus && (batch->readings.has_counters || reads_waits(batch)))
		PROTO_SET(head, partial, true);

	deriver_init(&batch->readings.deriver, source->events, info);
	usage_reader_refresh(&source->usage_reader);
}

/* This is the one stage that is not done in slices, so that all counters are of one instant. */
static bool read_counters(struct snapshot_batch *batch, uint64_t deadline_ns)
{
	const struct container_array *selected = &batch->selection.selected;
	struct timeline *timeline = &batch->sources->measure->timeline;
	uint64_t latest_tick_ns = timeline_find(timeline, monotonic_ns(), 0), start_ns = 0;

	batch->readings.entries =
		arena_alloc(&batch->arena, selected->n + 1, sizeof(*batch->readings.entries));

	take_instant(batch, latest_tick_ns);
	if (!batch->options.for_subscribers)
		start_ns = timeline_find(timeline, batch->readings.head.monotonic_ns,
					 batch->window_ns ?: batch->sources->ticks->interval_ns);
	timeline_hold(timeline, batch->readings.start_ns = start_ns);
	timeline_hold(timeline, batch->readings.head.monotonic_ns);

	add_entry(batch, batch->sources->host, latest_tick_ns);
	for (size_t i = 0; i < selected->n; i++) {
		measure_prefetch(batch->sources->measure, selected->items + i, selected->n - i,
				 !batch->at_tick);
		if (belongs(batch, selected->items[i]))
			add_entry(batch, selected->items[i], latest_tick_ns);
	}
	batch->reads_files = batch->fields || batch->sources->measure->n_cpu_from_files > 0;
	batch->ancestors_cache.flushes = batch->readings.n_entries > ANCESTORS_FLUSH_CONTAINERS;
	return true;
}

/*
 * Makes the CPU time in an entry's usage the same as that at the end of its window, so that a rate
 * taken from two snapshots' totals and times agrees with `cpus`.
 */
static void align_cpu_time(const struct snapshot_batch *batch, struct snapshot_batch_entry *entry,
			   const struct history_cpu_time *end, struct usage *usage)
{
	struct measurements *measurements = measurements_of(entry->container);
	int error = usage->errors[USAGE_CPU] ?: usage->errors[USAGE_CPU_USER];

	/* If CPU time can be read now, then a sample that lacks it was taken when it could not. */
	entry->cpu_error = (int16_t)(error ?: -EAGAIN);
	if (entry->exited || !measurements->cpu_from_files)
		return;
	if (!error && usage->values[USAGE_CPU] != measurements->history.last->cpu.total_ns)
		measurements->cpu_time_is_stale = true;

	if (!batch->at_tick) {
		entry->end->cpu = measure_cpu_time_of(usage, monotonic_ns());
	} else if (end->at_ns) {
		usage->values[USAGE_CPU] = end->total_ns;
		usage->values[USAGE_CPU_USER] = end->user_ns;
		usage->values[USAGE_CPU_SYSTEM] = saturating_sub(end->total_ns, end->user_ns);
	}
}

/*
 * A container that has passed the filter twice in a short time is likely to do so again after the
 * same time. Half of that is added, in case the next reading is late.
 */
static void keep_files_open(const struct snapshot_batch *batch, struct container *container)
{
	uint64_t now_ns = batch->readings.head.monotonic_ns;
	uint64_t last_ns = TAKE(measurements_of(container)->filtered_ns, now_ns);

	if (last_ns && now_ns - last_ns <= MAX_KEPT_PERIOD_NS)
		open_files_keep(&batch->sources->measure->open_files, container,
				now_ns + (now_ns - last_ns) * 3 / 2);
}

static void read_fields(struct snapshot_batch *batch, struct snapshot_batch_entry *entry,
			usage_fields fields)
{
	struct measure_source *source = batch->sources->measure;
	struct usage unshown, *usage = entry->usage ?: &unshown;
	bool has_cpu = fields & BIT(USAGE_CPU), is_known;
	union history_sample_buffer buffer;
	struct history_cpu_time end;

	if (!fields)
		return;
	end = snapshot_batch_end_of(&batch->readings, entry, &buffer)->cpu;
	is_known = has_cpu && !measurements_of(entry->container)->cpu_from_files && end.at_ns;
	entry->unread &= ~fields;
	if (batch->options.filter && fields != BIT(USAGE_CPU))
		keep_files_open(batch, entry->container);

	/* The three parts of CPU time go together, even if only the total is shown. */
	if (is_known && batch->options.filter) {
		fields &= ~BIT(USAGE_CPU);
		usage_fail(MEASURE_CPU_TIME_FIELDS, -EAGAIN, usage);
	} else if (has_cpu) {
		fields |= MEASURE_CPU_TIME_FIELDS;
	}
	measure_usage(source, entry->container, fields, &batch->ancestors_cache, usage);
	if (has_cpu)
		align_cpu_time(batch, entry, &end, usage);

	/* The engine also knows it for a cgroup that was removed before it could be read. */
	if (is_known && usage->errors[USAGE_CPU] && (batch->options.filter || entry->exited)) {
		usage->values[USAGE_CPU] = end.total_ns;
		usage->errors[USAGE_CPU] = 0;
	}
}

/*
 * All usage can take ten times as long to read as CPU time. So running containers have their CPU
 * files read first, as close to the snapshot's instant as can be.
 */
static bool read_cpu_files(struct snapshot_batch *batch, uint64_t deadline_ns)
{
	for (; batch->reads_files && batch->next < batch->readings.n_entries; batch->next++) {
		struct snapshot_batch_entry *entry = &batch->readings.entries[batch->next];
		usage_fields fields =
			entry->unread & batch->readings.deriver.groups[USAGE_GROUP_CPU];

		if (!entry->reads_cpu_first)
			continue;
		if (monotonic_ns() >= deadline_ns)
			return false;
		read_fields(batch, entry, fields);
	}
	return true;
}

static bool read_other_files(struct snapshot_batch *batch, uint64_t deadline_ns)
{
	for (; batch->reads_files && batch->next < batch->readings.n_entries; batch->next++) {
		struct snapshot_batch_entry *entry = &batch->readings.entries[batch->next];

		if (entry->unread && monotonic_ns() >= deadline_ns)
			return false;
		read_fields(batch, entry, entry->unread);
	}
	return true;
}

static bool read_processes(struct snapshot_batch *batch, uint64_t deadline_ns)
{
	return !batch->processes ||
	       processes_work(batch->processes, &batch->readings.deriver, &batch->arena,
			      deadline_ns, &batch->readings.head);
}

bool snapshot_batch_read(struct snapshot_batch *batch, bool at_tick, uint64_t deadline_ns)
{
	static bool (*const stages[])(struct snapshot_batch *, uint64_t) = {
		read_counters,
		read_cpu_files,
		read_other_files,
		read_processes,
	};

	if (batch->stage == 0)
		batch->at_tick = at_tick;
	for (; batch->stage < ARRAY_SIZE(stages); batch->stage++, batch->next = 0)
		if (!stages[batch->stage](batch, deadline_ns))
			return false;
	return true;
}

struct snapshot_batch_entry snapshot_batch_read_exited(struct snapshot_batch *batch,
						       struct container *container,
						       struct arena *arena)
{
	struct snapshot_batch_entry entry;

	init_entry(batch->fields, container, arena, &entry);
	read_fields(batch, &entry, entry.unread);
	return entry;
}

const struct snapshot_readings *snapshot_batch_readings(const struct snapshot_batch *batch)
{
	return &batch->readings;
}

int snapshot_batch_check(const Cgperf__V1__SnapshotRequest *request, struct problem *why)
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
	for (size_t i = 0; i < request->n_fields; i++)
		if (!protobuf_c_enum_descriptor_get_value(
			    &cgperf__v1__snapshot_request__field__descriptor,
			    (int)request->fields[i]))
			return problem_set(why, -EINVAL, "unknown field number %d",
					   (int)request->fields[i]);
	return 0;
}

static void choose_fields(struct snapshot_batch *batch, const Cgperf__V1__SnapshotRequest *request)
{
	static const struct {
		Cgperf__V1__SnapshotRequest__Field field;
		enum usage_group group;
	} groups[] = {
		{ FIELD(CPU), USAGE_GROUP_CPU },     { FIELD(MEMORY), USAGE_GROUP_MEMORY },
		{ FIELD(IO), USAGE_GROUP_IO },	     { FIELD(PRESSURE), USAGE_GROUP_PRESSURE },
		{ FIELD(TASKS), USAGE_GROUP_TASKS },
	};
	uint64_t wanted = request->n_fields == 0 ? ~BIT(FIELD(RUNQUEUE_TOTALS)) : 0;

	for (size_t i = 0; i < request->n_fields; i++)
		wanted |= BIT(request->fields[i]);

	batch->readings.has_counters = wanted & BIT(FIELD(COUNTERS));
	batch->readings.has_runqueue_totals = wanted & BIT(FIELD(RUNQUEUE_TOTALS));
	batch->readings.has_runqueue =
		wanted & (BIT(FIELD(RUNQUEUE)) | BIT(FIELD(RUNQUEUE_TOTALS)));
	batch->fields = batch->options.extra_usage;
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		if (wanted & BIT(groups[i].field))
			batch->fields |= usage_group_fields(groups[i].group);
}

struct snapshot_batch *snapshot_batch_new(const struct snapshot_sources *sources,
					  const Cgperf__V1__SnapshotRequest *request,
					  const struct snapshot_batch_options *options)
{
	struct snapshot_batch *batch = xmalloc(sizeof(*batch));
	Cgperf__V1__Snapshot *head = &batch->readings.head;

	*batch = (struct snapshot_batch){
		.references = 1,
		.sources = sources,
		.options = *options,
		.window_ns = request->window_ns,
		.ticket = discovery_poll(sources->discovery),
		.selection = { discovery_table(sources->discovery),
			       request->exited || options->for_subscribers, options->exited_after },
		.readings.head = CGPERF__V1__SNAPSHOT__INIT,
	};
	choose_fields(batch, request);

	head->unmatched =
		arena_alloc(&batch->arena, request->n_selectors + request->n_pids, sizeof(char *));
	head->ambiguous = arena_alloc(&batch->arena, request->n_selectors, sizeof(char *));
	head->containers =
		arena_alloc(&batch->arena, request->n_pids, sizeof(Cgperf__V1__Container *));
	if (request->n_pids > 0)
		batch->processes = processes_new(request->pids, request->n_pids, batch->fields,
						 batch->readings.has_counters);
	return batch;
}

struct snapshot_batch *snapshot_batch_ref(struct snapshot_batch *batch)
{
	batch->references++;
	return batch;
}

void snapshot_batch_unref(struct snapshot_batch *batch)
{
	if (!batch || --batch->references > 0)
		return;
	timeline_release(&batch->sources->measure->timeline, batch->readings.start_ns);
	timeline_release(&batch->sources->measure->timeline, batch->readings.head.monotonic_ns);
	processes_free(batch->processes);
	ancestors_cache_done(&batch->ancestors_cache);
	selection_done(&batch->selection);
	arena_done(&batch->arena);
	free(batch);
}
