/* SPDX-License-Identifier: MIT */
/* Makes a Container message of each entry of a batch, and keeps it or hands it to a sink. */
#include "daemon/monitor/snapshot_message_builder.h"

#include "daemon/monitor/describe.h"
#include "daemon/monitor/runqueue.h"
#include "lib/util/prefetch.h"

/* A container takes about a microsecond, so a look at the clock for each would show. */
#define CONTAINERS_PER_CLOCK_READ 16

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
};

static void set_runqueue(const struct snapshot_readings *readings,
			 const struct snapshot_batch_entry *entry,
			 const struct derive_window *window, const struct wait_segment *from,
			 struct arena *arena, Cgperf__V1__Container *message)
{
	int error = readings->deriver.info.wait_error ?: window->count_error;

	if (error) {
		PROTO_SET(message, runqueue_missing,
			  error == -ECANCELED ? MISSING(NOT_CONFIGURED) : derive_missing(error));
		return;
	}
	message->runqueue = runqueue_message(from, entry->waits_to, arena);
	if (readings->has_runqueue_totals)
		runqueue_add_totals(measurements_of(entry->container)->waits.totals, arena,
				    message->runqueue);

	/* A container's counters are enabled while it runs, but the host's always are. */
	for (size_t i = 0; i < readings->deriver.events->n && message->id; i++)
		if (!readings->deriver.info.events[i].error)
			PROTO_SET(message->runqueue, ran_ns,
				  max_u64(message->runqueue->ran_ns,
					  window->end->counts[i].enabled_ns -
						  window->start->counts[i].enabled_ns));
}

static Cgperf__V1__Container *message_of(const struct snapshot_message *snapshot,
					 const struct snapshot_batch_entry *entry,
					 struct arena *arena)
{
	Cgperf__V1__Container *message = arena_alloc(arena, 1, sizeof(*message));
	const struct deriver *deriver = &snapshot->readings->deriver;
	struct derive_window window = entry->window;
	union history_sample_buffer start;
	struct wait_segment *waits_from = NULL;

	if (snapshot->options.cursor) {
		waits_from =
			subscription_cursor_advance(snapshot->options.cursor, entry, &start.sample);
		window.start = &start.sample;
	}

	cgperf__v1__container__init(message);
	describe_container(entry->container, arena, message);
	if (entry->exited)
		PROTO_SET(message, exited, true);
	PROTO_SET(message, since_ns, entry->since_wall_ns);
	PROTO_SET(message, window_ns, window.end->at_ns - window.start->at_ns);

	if (snapshot->readings->has_counters)
		derive_counters(deriver, &window, arena, message);
	if (entry->shown & BIT(USAGE_CPU))
		derive_cpus(&window, message);
	if (entry->shown)
		derive_usage(deriver, entry->usage, entry->shown, arena, message);
	if (snapshot->readings->has_runqueue)
		set_runqueue(snapshot->readings, entry, &window, waits_from ?: entry->waits_from,
			     arena, message);
	wait_history_release(&measurements_of(entry->container)->waits, waits_from);
	return message;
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
	if (index + PREFETCH_AHEAD < readings->n_entries)
		describe_prefetch(entry[PREFETCH_AHEAD].container);

	if (container_is_host(entry->container))
		snapshot->message.host = message_of(snapshot, entry, &snapshot->host_arena);
	else
		add_container(snapshot, message_of(snapshot, entry, &snapshot->container_arena));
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
	}
	if (index == snapshot->unsent_exits.n)
		return false;

	entry = snapshot_batch_read_exited(snapshot->batch, snapshot->unsent_exits.items[index],
					   &snapshot->container_arena);
	add_container(snapshot, message_of(snapshot, &entry, &snapshot->container_arena));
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
