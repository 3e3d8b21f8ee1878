/* SPDX-License-Identifier: MIT */
/* Appends the tables' entries to one array, and sorts that by victim to deliver it. */
#include "lib/perf/wait_log.h"

#include "lib/util/alloc.h"
#include "lib/util/prefetch.h"

/* So many take about a millisecond to deliver, and under a MiB with their sorted copy. */
#define FULL_PIECES 28000

/* A table's entries are scattered and take little work each, so it is prefetched far ahead. */
#define TABLE_AHEAD (4 * PREFETCH_AHEAD)

struct wait_piece {
	uint32_t key;
	uint16_t time; /* its index; each has a piece, so there are at most about FULL_PIECES */
	int16_t cpu;   /* or -1 */
	uint64_t value;
};

struct wait_log {
	const struct charge_loader *loader;
	const struct engine_wait_listener *listener;

	struct wait_piece *pieces, *sorted;
	size_t n, capacity;
	uint64_t *times_ns;
	size_t n_times, times_capacity;

	void *data[CHARGE_SLOTS];
	uint16_t outermost[CHARGE_SLOTS];
	uint32_t n_slots; /* none from here on has been used */

	/*
	 * These serve the sort: for each outermost slot a count, which is 0 otherwise, and a list.
	 */
	uint32_t counts[CHARGE_SLOTS];
	uint16_t victims[CHARGE_SLOTS];

	/* The same for the host's sums, by a key without its victim. */
	uint64_t host_values[WAIT_KEY(1, 0, 0)];
	uint32_t host_keys[WAIT_KEY(1, 0, 0)];

	struct handover *handover;
	struct wait_taken {
		bool has_any;
		uint64_t values[CHARGE_MAX_WAIT_TABLE_SIZE]; /* by position */
	} * taken; /* by CPU: how much was taken in place */
};

struct wait_log *wait_log_new(const struct charge_loader *loader,
			      const struct engine_wait_listener *listener, int n_cpus,
			      struct handover *handover)
{
	struct wait_log *log = xcalloc(1, sizeof(*log));

	log->loader = loader;
	log->listener = listener;
	log->handover = handover;
	log->taken = handover_alloc(handover, n_cpus, sizeof(*log->taken));
	return log;
}

void wait_log_free(struct wait_log *log)
{
	handover_release(log->handover, log->taken);
	free(log->pieces);
	free(log->sorted);
	free(log->times_ns);
	free(log);
}

void wait_log_set_slot(struct wait_log *log, uint32_t index, void *data, uint32_t outermost)
{
	log->data[index] = data;
	log->outermost[index] = outermost;
	log->n_slots = max_u64(log->n_slots, index + 1);
}

static void note_time(struct wait_log *log, uint64_t at_ns)
{
	/* A time that no piece has is used again. */
	log->n_times = log->n ? log->pieces[log->n - 1].time + 1 : 0;
	if (log->n_times > 0 && log->times_ns[log->n_times - 1] == at_ns)
		return;
	log->times_ns = xgrow_zeroed(log->times_ns, &log->times_capacity, log->n_times + 1,
				     sizeof(uint64_t));
	log->times_ns[log->n_times++] = at_ns;
}

static void append(struct wait_log *log, int cpu, uint32_t key, uint64_t value)
{
	if (value == 0)
		return;
	if (log->n == log->capacity) {
		log->capacity = 2 * log->capacity ?: FULL_PIECES;
		log->pieces = xreallocarray(log->pieces, log->capacity, sizeof(*log->pieces));
		log->sorted = xreallocarray(log->sorted, log->capacity, sizeof(*log->sorted));
	}
	log->pieces[log->n++] = (struct wait_piece){ key, log->n_times - 1, (int16_t)cpu, value };
}

static void take_overflow(struct wait_log *log, uint32_t victim, struct wait_overflow *overflow)
{
	const uint32_t keys[] = {
		WAIT_KEY(victim, WAIT_OTHER, WAIT_UNDIVIDED),
		WAIT_KEY(victim, WAIT_THROTTLED, victim),
		WAIT_KEY(victim, WAIT_ENDED, WAIT_BUCKET_UNKNOWN),
		WAIT_KEY(victim, WAIT_ENDED, WAIT_BUCKET_UNKNOWN | WAIT_WAS_PREEMPTED),
	};
	__u64 *sums[] = { overflow->ns, overflow->ns + 1, overflow->waits, overflow->waits + 1 };

	/* Other CPUs may be adding to them. */
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (*sums[i])
			append(log, -1, keys[i], __atomic_exchange_n(sums[i], 0, __ATOMIC_RELAXED));
}

static struct wait_entry *entries_of(const struct charge_loader *loader, int cpu, unsigned which)
{
	return loader->wait_entries + (2 * cpu + which) * loader->wait_table_size;
}

void wait_log_drain(struct wait_log *log, int cpu, unsigned which, uint64_t at_ns)
{
	const struct charge_loader *loader = log->loader;
	struct wait_table table = TAKE(loader->cpus[cpu].wait_tables[which], (struct wait_table){});
	struct wait_entry *entries = table.n ? entries_of(loader, cpu, which) : NULL;
	uint32_t owner = loader->cpus[cpu].slot;
	uint64_t *taken = TAKE(log->taken[cpu].has_any, false) ? log->taken[cpu].values : NULL;

	note_time(log, at_ns);
	for (uint32_t i = 0; i < table.n; i++) {
		uint32_t position = entries[i].listed;

		if (i + TABLE_AHEAD < table.n)
			__builtin_prefetch(&entries[entries[i + TABLE_AHEAD].listed]);
		append(log, cpu, TAKE(entries[position].key, 0),
		       TAKE(entries[position].value, 0) - (taken ? TAKE(taken[position], 0) : 0));
	}

	/* A task that keeps its CPU ends no wait there. */
	append(log, cpu, WAIT_KEY(owner, WAIT_OTHER, WAIT_RUNNING), owner != CHARGE_NO_SLOT);
	if (!table.has_overflowed)
		return;

	take_overflow(log, CHARGE_NO_SLOT, &loader->wait_overflows[CHARGE_SLOTS + cpu]);
	for (uint32_t index = CHARGE_NO_SLOT + 1; index < log->n_slots; index++)
		take_overflow(log, index, &loader->wait_overflows[index]);
}

/* The CPU may be adding an entry, whose place in the list then still names another or none. */
void wait_log_take_in_place(struct wait_log *log, int cpu, uint64_t at_ns)
{
	const volatile struct charge_cpu *shared = &log->loader->cpus[cpu];
	uint32_t n = shared->wait_tables[shared->wait_table].n;
	const volatile struct wait_entry *entries;

	if (n == 0)
		return;
	entries = entries_of(log->loader, cpu, shared->wait_table);
	log->taken[cpu].has_any = true;
	note_time(log, at_ns);
	for (uint32_t i = 0; i < n; i++) {
		uint32_t position = entries[i].listed, key = entries[position].key;
		uint64_t value = entries[position].value;

		if (key)
			append(log, cpu, key,
			       value - TAKE(log->taken[cpu].values[position], value));
	}
}

static struct engine_wait wait_of(const struct wait_log *log, const struct wait_piece *piece)
{
	struct engine_wait wait = { log->data[WAIT_KEY_VICTIM(piece->key)],
				    WAIT_KEY_KIND(piece->key), .value = piece->value,
				    .at_ns = log->times_ns[piece->time] };

	if (wait.kind == WAIT_BEHIND || wait.kind == WAIT_THROTTLED)
		wait.other = log->data[WAIT_KEY_OTHER(piece->key)];
	else
		wait.detail = WAIT_KEY_OTHER(piece->key);
	wait.cpu = wait.kind == WAIT_ENDED ||
				   (wait.kind == WAIT_OTHER && wait.detail == WAIT_RUNNING) ?
			   piece->cpu :
			   -1;
	return wait;
}

/* A counting sort, which keeps each victim's pieces in their order. */
static void sort_by_victim(struct wait_log *log)
{
	size_t n_victims = 0;
	uint32_t start = 0;

	for (size_t i = 0; i < log->n; i++) {
		uint16_t victim = log->outermost[WAIT_KEY_VICTIM(log->pieces[i].key)];

		if (log->counts[victim]++ == 0)
			log->victims[n_victims++] = victim;
	}
	for (size_t i = 0; i < n_victims; i++) {
		uint32_t count = TAKE(log->counts[log->victims[i]], start);

		start += count;
	}
	for (size_t i = 0; i < log->n; i++)
		log->sorted[log->counts[log->outermost[WAIT_KEY_VICTIM(log->pieces[i].key)]]++] =
			log->pieces[i];
	for (size_t i = 0; i < n_victims; i++)
		log->counts[log->victims[i]] = 0;
}

/* Who waited matters to the host only if that may have been behind itself. */
static bool needs_victim(const struct wait_log *log, uint32_t key)
{
	uint16_t victim = log->outermost[WAIT_KEY_VICTIM(key)];

	return WAIT_KEY_KIND(key) == WAIT_BEHIND && victim != CHARGE_NO_SLOT &&
	       victim == log->outermost[WAIT_KEY_OTHER(key)];
}

static void deliver_to_host(const struct wait_log *log, struct wait_piece piece)
{
	struct engine_wait wait = wait_of(log, &piece);

	log->listener->on_host_wait(log->listener->context, &wait);
}

static void sum_up_for_host(struct wait_log *log)
{
	size_t n_keys = 0;

	for (const struct wait_piece *piece = log->pieces, *end = piece + log->n; piece < end;
	     piece++) {
		uint32_t key = piece->key % WAIT_KEY(1, 0, 0);

		if (needs_victim(log, piece->key))
			deliver_to_host(log, *piece);
		else if (TAKE(log->host_values[key], log->host_values[key] + piece->value) == 0)
			log->host_keys[n_keys++] = key;

		while (n_keys > 0 && (piece + 1 == end || piece[1].time != piece->time)) {
			key = log->host_keys[--n_keys];
			deliver_to_host(log, (struct wait_piece){ key, piece->time, -1,
								  TAKE(log->host_values[key], 0) });
		}
	}
}

void wait_log_deliver(struct wait_log *log, bool only_if_full)
{
	const struct engine_wait_listener *listener = log->listener;

	if (only_if_full && log->n < FULL_PIECES)
		return;
	sort_by_victim(log);
	for (size_t i = 0; i < log->n; i++) {
		struct engine_wait wait = wait_of(log, &log->sorted[i]);

		if (wait.victim)
			listener->on_wait(listener->context, &wait);
	}
	sum_up_for_host(log);
	log->n = 0;
}
