/* SPDX-License-Identifier: MIT */
/* Makes a Container message of each entry of a batch, and keeps it or hands it to a sink. */
#include "daemon/monitor/snapshot_message_builder.h"

#include "daemon/monitor/describe.h"
#include "daemon/monitor/runqueue.h"
#include "lib/util/prefetch.h"

/* A container can take well under a microsecond, so a look at the clock for each would show. */
#define CONTAINERS_PER_CLOCK_READ 32

struct snapshot_message {
	unsigned references;
	struct snapshot_batch *batch;
	const struct snapshot_readings *readings;
	struct snapshot_message_options options;

	size_t stage, next;
	struct container_array unsent_exits; /* see subscription_cursor_finish() */

	/* With a sink, the arena is reused for each container, and so stays in the CPU's cache. */
	struct arena container_arena;
	struct arena host_arena;
	Cgperf__V1__Snapshot message;
	size_t capacity; /* of the message's containers */
	double containers_cpus;
};

/* An entry, as one query sees it. */
struct snapshot_row {
	const struct snapshot_batch_entry *entry;
	struct derive_window window;
	union history_sample_buffer samples[2]; /* room for its start and its end */
};

static void locate_window(const struct snapshot_message *snapshot,
			  const struct snapshot_batch_entry *entry, struct snapshot_row *ret)
{
	const struct measurements *measurements = measurements_of(entry->container);
	struct subscription_cursor *cursor = snapshot->options.cursor;
	struct history_sample *start = &ret->samples[0].sample;

	/* If its totals have started over since the batch read them, its window is empty. */
	bool is_current = entry->serial == measurements->serial;
	const struct history_sample *end =
		is_current ? snapshot_batch_end_of(snapshot->readings, entry, &ret->samples[1]) :
			     measurements->history.first;

	ret->entry = entry;
	ret->window = (struct derive_window){ start, end, entry->count_error, entry->cpu_error };
	if (!cursor || !subscription_cursor_advance(cursor, entry, end, start))
		history_at(&measurements->history, entry->exited ? 0 : snapshot->readings->start_ns,
			   start);
}

static void set_runqueue(const struct snapshot_readings *readings, const struct snapshot_row *row,
			 struct arena *arena, Cgperf__V1__Container *message)
{
	struct measurements *measurements = measurements_of(row->entry->container);
	const struct derive_window *window = &row->window;
	int error = readings->deriver.info.wait_error ?: window->count_error;

	if (error) {
		PROTO_SET(message, runqueue_missing,
			  error == -ECANCELED ? MISSING(NOT_CONFIGURED) : derive_missing(error));
		return;
	}
	message->runqueue = runqueue_message(
		&measurements->waits, window->start->at_ns,
		row->entry->exited ? UINT64_MAX : readings->head.monotonic_ns, arena);
	if (readings->has_runqueue_totals)
		runqueue_add_totals(wait_history_totals(&measurements->waits), arena,
				    message->runqueue);
	if (container_is_host(row->entry->container))
		return;
	message->placement = placement_message(&measurements->placement, window->start->at_ns,
					       &measurements->source->topology, arena);
	if (readings->deriver.info.has_cpu_time) {
		PROTO_SET(message->runqueue, ran_ns,
			  window->end->cpu.total_ns - window->start->cpu.total_ns);
		return;
	}

	/* A container's counters are enabled while it runs on a CPU that is counted. */
	for (size_t i = 0; i < readings->deriver.events->n; i++)
		if (!readings->deriver.info.events[i].error)
			PROTO_SET(message->runqueue, ran_ns,
				  max_u64(message->runqueue->ran_ns,
					  window->end->counts[i].enabled_ns -
						  window->start->counts[i].enabled_ns));
}

static Cgperf__V1__Container *new_message(struct arena *arena)
{
	Cgperf__V1__Container *message = arena_alloc(arena, 1, sizeof(*message));

	cgperf__v1__container__init(message);
	return message;
}

static Cgperf__V1__Container *identity_of(const struct snapshot_row *row, struct arena *arena)
{
	Cgperf__V1__Container *message = new_message(arena);

	describe_container(row->entry->container, arena, message);
	PROTO_SET(message, since_ns, measurements_of(row->entry->container)->since_wall_ns);
	return message;
}

static void set_usage(const struct snapshot_readings *readings, const struct snapshot_row *row,
		      struct arena *arena, Cgperf__V1__Container *message)
{
	const struct history_cpu_time *cpu = &row->window.end->cpu;
	struct usage light;

	light.values[USAGE_CPU] = cpu->total_ns;
	light.errors[USAGE_CPU] = (int16_t)(cpu->at_ns ? 0 : row->entry->cpu_error ?: -EAGAIN);
	derive_usage(&readings->deriver, row->entry->usage ?: &light, row->entry->shown, arena,
		     message);
}

/* Sets all but the identity, the window and the counters. */
static void set_details(const struct snapshot_readings *readings, const struct snapshot_row *row,
			struct arena *arena, Cgperf__V1__Container *message)
{
	const struct snapshot_batch_entry *entry = row->entry;

	if (entry->exited)
		PROTO_SET(message, exited, true);
	if (entry->shown & BIT(USAGE_CPU))
		derive_cpus(&row->window, message);
	if (entry->shown)
		set_usage(readings, row, arena, message);
	if (readings->has_runqueue)
		set_runqueue(readings, row, arena, message);
}

static uint64_t length_of(const struct derive_window *window)
{
	return window->end->at_ns - window->start->at_ns;
}

static Cgperf__V1__Container *message_of(const struct snapshot_readings *readings,
					 const struct snapshot_row *row, struct arena *arena)
{
	Cgperf__V1__Container *message = identity_of(row, arena);

	PROTO_SET(message, window_ns, length_of(&row->window));
	if (readings->has_counters)
		derive_counters(&readings->deriver, &row->window, arena, message);
	set_details(readings, row, arena, message);
	return message;
}

/* Tells the encoder what a container has that did not run in the host's window. */
static void begin_compact(struct snapshot_message *snapshot)
{
	const struct deriver *deriver = &snapshot->readings->deriver;
	Cgperf__V1__Container *idle = new_message(&snapshot->host_arena);
	static const union history_sample_buffer zero;

	PROTO_SET(idle, window_ns, snapshot->message.host->window_ns);
	if (snapshot->readings->has_counters)
		derive_counters(deriver, &(struct derive_window){ &zero.sample, &zero.sample },
				&snapshot->host_arena, idle);
	compact_encoder_begin(snapshot->options.compact, idle, deriver->ratios,
			      measurements_of(snapshot->readings->entries[0].container)
				      ->history.store->n_numbers);
}

static void add_compact_row(struct snapshot_message *snapshot, const struct snapshot_row *row)
{
	const struct snapshot_readings *readings = snapshot->readings;
	const struct container *container = row->entry->container;
	bool is_plain = readings->has_counters && derive_is_plain(&readings->deriver, &row->window);
	struct arena *arena = &snapshot->container_arena;
	uint64_t starts[MAX_EVENTS], ends[MAX_EVENTS];
	struct compact_row out = {
		.number = measurements_of(container)->history.number,
		.version =
			(measurements_of(container)->serial << 32) + describe_revision(container),
		.window_ns = length_of(&row->window),
		.starts = is_plain ? starts : NULL,
		.ends = ends,
	};

	for (size_t i = 0; is_plain && i < readings->deriver.events->n; i++) {
		starts[i] = row->window.start->counts[i].value;
		ends[i] = row->window.end->counts[i].value;
	}
	if (compact_encoder_needs_identity(snapshot->options.compact, &out))
		out.identity = identity_of(row, arena);
	if (!is_plain || row->entry->exited || row->entry->shown || readings->has_runqueue) {
		out.details = new_message(arena);
		if (readings->has_counters && !is_plain)
			derive_counters(&readings->deriver, &row->window, arena, out.details);
		set_details(readings, row, arena, out.details);
	}
	compact_encoder_add(snapshot->options.compact, &out);
	if (out.identity || out.details)
		arena_clear(arena);
}

static void add_container(struct snapshot_message *snapshot, Cgperf__V1__Container *container)
{
	Cgperf__V1__Snapshot *message = &snapshot->message;

	if (snapshot->options.sink) {
		snapshot->options.sink(snapshot->options.context, container);
		arena_clear(&snapshot->container_arena);
		return;
	}
	if (message->n_containers == snapshot->capacity) {
		snapshot->capacity = 2 * snapshot->capacity + snapshot->readings->n_entries;
		message->containers = xreallocarray(message->containers, snapshot->capacity,
						    sizeof(Cgperf__V1__Container *));
	}
	message->containers[message->n_containers++] = container;
}

/*
 * The host's CPU time may be sampled, or be read a moment before that of its containers. It is at
 * least theirs, though.
 */
static void raise_host_cpus(struct snapshot_message *snapshot, const struct snapshot_row *row)
{
	const struct history_cpu_time *start = &row->window.start->cpu,
				      *end = &row->window.end->cpu;
	Cgperf__V1__Container *host = snapshot->message.host;

	if (!host->has_cpus || row->entry->container->parent || !start->at_ns ||
	    end->at_ns <= start->at_ns ||
	    row->window.start->at_ns + host->window_ns < snapshot->message.monotonic_ns)
		return;
	snapshot->containers_cpus +=
		(double)saturating_sub(end->total_ns, start->total_ns) /
		(double)(length_of(&row->window) == host->window_ns ? end->at_ns - start->at_ns :
								      host->window_ns);
	if (host->cpus < snapshot->containers_cpus)
		host->cpus = snapshot->containers_cpus;
}

static void add_row(struct snapshot_message *snapshot, const struct snapshot_batch_entry *entry)
{
	struct snapshot_row row;

	locate_window(snapshot, entry, &row);
	if (!snapshot->message.host) {
		snapshot->message.host =
			message_of(snapshot->readings, &row, &snapshot->host_arena);
		if (snapshot->options.compact)
			begin_compact(snapshot);
		return;
	}
	raise_host_cpus(snapshot, &row);
	if (snapshot->options.compact)
		add_compact_row(snapshot, &row);
	else
		add_container(snapshot,
			      message_of(snapshot->readings, &row, &snapshot->container_arena));
}

/* Each of these stages adds its container of that index. It returns false if there is none. */

static bool add_entry(struct snapshot_message *snapshot, size_t index)
{
	const struct snapshot_readings *readings = snapshot->readings;
	const struct snapshot_batch_entry *entry = &readings->entries[index];

	if (index == readings->n_entries)
		return false;

	/* The batch goes back as far as the subscriber that is furthest behind. */
	if (entry->exited && snapshot->options.cursor &&
	    entry->container->exit_serial <= snapshot->options.cursor->exit_serial)
		return true;
	if (index + PREFETCH_AHEAD < readings->n_entries && !snapshot->options.compact)
		describe_prefetch(entry[PREFETCH_AHEAD].container);
	add_row(snapshot, entry);
	return true;
}

static bool add_unsent_exit(struct snapshot_message *snapshot, size_t index)
{
	struct snapshot_batch_entry entry;

	if (index == 0 && snapshot->options.cursor) {
		uint64_t n_forgotten = subscription_cursor_finish(
			snapshot->options.cursor, snapshot->readings, snapshot->options.table,
			&snapshot->unsent_exits);
		if (n_forgotten > 0)
			PROTO_SET(&snapshot->message, dropped_exits, n_forgotten);
		if (snapshot->readings->exit_serial > 0)
			PROTO_SET(&snapshot->message, exits, snapshot->readings->exit_serial);
	}
	if (index == snapshot->unsent_exits.n) {
		if (snapshot->options.cursor)
			subscription_cursor_hold(snapshot->options.cursor,
						 snapshot->message.monotonic_ns);
		return false;
	}

	entry = snapshot_batch_read_exited(snapshot->batch, snapshot->unsent_exits.items[index],
					   &snapshot->container_arena);
	add_row(snapshot, &entry);
	return true;
}

static bool add_process_tree(struct snapshot_message *snapshot, size_t index)
{
	if (index == snapshot->readings->head.n_containers)
		return false;
	if (snapshot->readings->has_runqueue)
		PROTO_SET(snapshot->readings->head.containers[index], runqueue_missing,
			  MISSING(NO_CGROUP));
	add_container(snapshot, snapshot->readings->head.containers[index]);
	return true;
}

bool snapshot_message_build(struct snapshot_message *snapshot, uint64_t deadline_ns)
{
	static bool (*const stages[])(struct snapshot_message *, size_t) = {
		add_entry,
		add_unsent_exit,
		add_process_tree,
	};

	for (; snapshot->stage < ARRAY_SIZE(stages); snapshot->stage++, snapshot->next = 0)
		while (stages[snapshot->stage](snapshot, snapshot->next++))
			if (snapshot->next % CONTAINERS_PER_CLOCK_READ == 0 &&
			    monotonic_ns() >= deadline_ns)
				return false;
	return true;
}

const Cgperf__V1__Snapshot *snapshot_message_get(const struct snapshot_message *snapshot)
{
	return &snapshot->message;
}

size_t snapshot_message_bytes(const struct snapshot_message *snapshot)
{
	return snapshot_batch_bytes(snapshot->batch) + snapshot->container_arena.total_bytes;
}

struct snapshot_message *snapshot_message_new(struct snapshot_batch *batch,
					      const struct snapshot_message_options *options)
{
	struct snapshot_message *snapshot = xmalloc(sizeof(*snapshot));

	*snapshot = (struct snapshot_message){
		.references = 1,
		.batch = snapshot_batch_ref(batch),
		.readings = snapshot_batch_readings(batch),
		.options = *options,
		.message = snapshot_batch_readings(batch)->head,
	};
	snapshot->message.containers = NULL;
	snapshot->message.n_containers = 0;
	if (options->dropped > 0)
		PROTO_SET(&snapshot->message, dropped, options->dropped);
	return snapshot;
}

struct snapshot_message *snapshot_message_ref(struct snapshot_message *snapshot)
{
	snapshot->references++;
	return snapshot;
}

void snapshot_message_unref(struct snapshot_message *snapshot)
{
	if (!snapshot || --snapshot->references > 0)
		return;
	free(snapshot->message.containers);
	arena_done(&snapshot->container_arena);
	arena_done(&snapshot->host_arena);
	container_array_done(&snapshot->unsent_exits);
	snapshot_batch_unref(snapshot->batch);
	free(snapshot);
}
