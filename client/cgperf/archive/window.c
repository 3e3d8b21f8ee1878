/* SPDX-License-Identifier: MIT */
/* Keeps each container's totals at both ends of the window, and derives the rest from those. */
#include "client/cgperf/archive/window.h"

#include "lib/util/alloc.h"
#include "lib/util/hash.h"
#include "proto/ratios.h"
#include "proto/reflect.h"

/* A long window may have met any number of neighbours. The later ones then count for nobody. */
#define MAX_SHARES 256

/* An exit that one snapshot has just missed comes with the next. */
#define HIDDEN_SNAPSHOTS 2

struct window_totals {
	uint64_t monotonic_ns, cpu_ns, wait_ns;
	uint64_t counts[ROW_MAX_COUNTERS];
};

/* What the rows in the window say besides their totals. */
struct window_sums {
	size_t n_rows, n_shares;
	uint64_t waits, preempted_waits, low_priority_waits, p50_ns, p99_ns;
	uint64_t unknown_ns; /* that has no share */
	bool lacks_cpu_start;
	uint32_t partial, implausible;	      /* a bit for each counter */
	uint32_t uncovered[ROW_MAX_COUNTERS]; /* the most that a row had */
};

struct window_entry {
	enum {
		WINDOW_LIVE,
		WINDOW_ENDING, /* It is in this window, and in no later one. */
		WINDOW_HIDDEN, /* It has only its totals, in case another row comes. */
	} state;
	bool has_exited, has_cpu;
	unsigned snapshot; /* with which it was hidden */

	/* Its latest row, and the latest that was not light, which may be NULL. */
	struct window_row {
		const Cgperf__V1__Container *message;
		const struct decoder *decoder;
	} latest, full;
	uint64_t row_ns; /* the instant of its latest row in a snapshot, or of its birth */
	unsigned segment;
	bool is_in_seconds; /* since that row */

	struct window_totals start, end;
	struct window_sums sums;
	struct window_share {
		const Cgperf__V1__Share *cause;
		uint64_t ns;
	} * shares;
	size_t capacity;

	UT_hash_handle hh, by_id; /* the second while it is live */
	char *key;		  /* its since_ns, and then its id */
};

static void end_entry(struct window *window, struct window_entry *entry)
{
	if (entry->state != WINDOW_LIVE)
		return;
	HASH_DELETE(by_id, window->live, entry);
	entry->state = WINDOW_ENDING;
}

static void remove_entry(struct window *window, struct window_entry *entry)
{
	end_entry(window, entry);
	HASH_DEL(window->entries, entry);
	free(entry->shares);
	free(entry->key);
	free(entry);
}

void window_done(struct window *window)
{
	while (window->entries)
		remove_entry(window, window->entries);
	*window = (struct window){};
}

void window_extend(struct window *window, uint64_t time_ns, uint64_t monotonic_ns, bool is_second)
{
	window->time_ns = time_ns;
	window->step_start_ns = TAKE(window->monotonic_ns, monotonic_ns);
	window->snapshot += !is_second;
	window->is_second = is_second;
}

#define ID_OF(entry) ((entry)->key + sizeof(uint64_t))
#define ID_SIZE_OF(entry) ((entry)->hh.keylen - sizeof(uint64_t))

static struct window_entry *live_with_id_of(struct window *window, const struct window_entry *entry)
{
	struct window_entry *live;

	HASH_FIND(by_id, window->live, ID_OF(entry), ID_SIZE_OF(entry), live);
	return live;
}

/*
 * A container whose totals have started over has another entry, which takes the place of the old.
 */
static void make_live(struct window *window, struct window_entry *entry)
{
	struct window_entry *old = live_with_id_of(window, entry);

	if (old)
		end_entry(window, old);
	entry->state = WINDOW_LIVE;
	HASH_ADD_KEYPTR(by_id, window->live, ID_OF(entry), ID_SIZE_OF(entry), entry);
}

/* The wall clock may have been set since a birth, so a first row's window tells that better. */
static uint64_t age_of(const struct window *window, const struct decoder_row *row)
{
	uint64_t age_ns = saturating_sub(window->time_ns, row->message->since_ns);

	if (!row->is_whole_life)
		return age_ns;
	return row->message->exited ? max_u64(age_ns, row->window_ns) : row->window_ns;
}

static struct window_entry *entry_for(struct window *window, const struct decoder_row *row)
{
	const Cgperf__V1__Container *message = row->message;
	const char *id = message->id ?: "";
	size_t size = sizeof(message->since_ns) + strlen(id);
	CLEANUP(freep) char *key = xmalloc(size);
	struct window_entry *entry;

	memcpy(mempcpy(key, &message->since_ns, sizeof(message->since_ns)), id, strlen(id));
	HASH_FIND(hh, window->entries, key, size, entry);
	if (entry)
		return entry;

	entry = xcalloc(1, sizeof(*entry));
	entry->state = WINDOW_HIDDEN;
	entry->key = TAKE_PTR(key);
	entry->start.monotonic_ns = entry->row_ns = window->monotonic_ns - age_of(window, row);
	HASH_ADD_KEYPTR(hh, window->entries, entry->key, size, entry);
	return entry;
}

static bool is_same_cause(const Cgperf__V1__Share *a, const Cgperf__V1__Share *b)
{
	return a == b || (a->cause == b->cause && streq(a->id ?: "", b->id ?: "") &&
			  (a->id || streq(a->job ?: "", b->job ?: "")));
}

static void add_share(struct window_entry *entry, const Cgperf__V1__Share *cause, uint64_t ns)
{
	size_t i = 0, *n = &entry->sums.n_shares;

	while (i < *n && !is_same_cause(entry->shares[i].cause, cause))
		i++;
	if (i == MAX_SHARES || (cause->cause == CAUSE(UNKNOWN) && !cause->job)) {
		entry->sums.unknown_ns += ns;
		return;
	}
	entry->shares =
		xgrow_zeroed(entry->shares, &entry->capacity, i + 1, sizeof(*entry->shares));
	entry->shares[i] = (struct window_share){ cause, ns + (i < *n ? entry->shares[i].ns : 0) };
	*n += i == *n;
}

/* Divides what the total has grown by, in the row's proportions and with nothing left over. */
static void add_shares(struct window_entry *entry, const struct decoder_row *row)
{
	uint64_t left_ns = saturating_sub(row->message->runqueue->total_ns, entry->end.wait_ns);
	unsigned weight = 0;

	entry->end.wait_ns += left_ns;
	for (size_t i = 0; i < row->n_shares; i++)
		weight += row->shares[i].weight;
	for (size_t i = 0; i < row->n_shares && left_ns > 0; i++) {
		uint64_t ns = left_ns / weight * row->shares[i].weight +
			      left_ns % weight * row->shares[i].weight / weight;

		add_share(entry, row->shares[i].cause, ns);
		left_ns -= ns;
		weight -= row->shares[i].weight;
	}
	entry->sums.unknown_ns += left_ns;
}

static void add_to_sums(struct window_sums *sums, const Cgperf__V1__Container *message)
{
	const Cgperf__V1__Runqueue *runqueue = message->runqueue;

	sums->n_rows++;
	for (size_t i = 0; i < message->n_counters; i++) {
		const Cgperf__V1__Counter *counter = message->counters[i];

		sums->partial |= counter->partial ? BIT(i) : 0;
		sums->implausible |= counter->implausible ? BIT(i) : 0;
		sums->uncovered[i] = max_u64(sums->uncovered[i],
					     saturating_sub(ROW_WHOLE_COVERAGE, counter->delta));
	}
	if (!runqueue)
		return;
	sums->waits += runqueue->waits;
	sums->preempted_waits += runqueue->preempted_waits;
	sums->low_priority_waits += runqueue->low_priority_waits;
	sums->p50_ns = runqueue->p50_ns;
	sums->p99_ns = runqueue->p99_ns;
}

/* Unlike the other totals, CPU time does not start at 0 with the counting. */
static void add_cpu_time(struct window_entry *entry, const struct decoder_row *row)
{
	entry->end.cpu_ns = max_u64(entry->end.cpu_ns, row->message->usage->cpu_ns);
	if (TAKE(entry->has_cpu, true))
		return;
	entry->start.cpu_ns = min_u64(row->earlier_cpu_ns, entry->end.cpu_ns);
	entry->sums.lacks_cpu_start = !row->is_whole_life || row->message->has_cpus_missing;
}

void window_add(struct window *window, const struct decoder *decoder, const struct decoder_row *row)
{
	const Cgperf__V1__Container *message = row->message;
	struct window_entry *entry = entry_for(window, row);
	struct window_totals *end = &entry->end;
	uint64_t from_ns =
		window->is_second && (int64_t)(window->step_start_ns - entry->row_ns) > 0 ?
			window->step_start_ns :
			entry->row_ns;

	/* A snapshot repeats an exit that a second has had. */
	if (entry->has_exited)
		return;
	if (message->exited) {
		end_entry(window, entry);
		entry->state = WINDOW_ENDING;
		entry->has_exited = true;
		end->monotonic_ns = from_ns + row->window_ns;
	} else if (entry->state != WINDOW_LIVE) {
		make_live(window, entry);
	}

	/* After its seconds, a snapshot's row only repeats what those have said. */
	if (!TAKE(entry->is_in_seconds, window->is_second) || window->is_second)
		add_to_sums(&entry->sums, message);
	for (size_t i = 0; i < message->n_counters; i++)
		end->counts[i] = max_u64(end->counts[i], message->counters[i]->total);
	if (message->usage && message->usage->has_cpu_ns)
		add_cpu_time(entry, row);
	if (message->runqueue)
		add_shares(entry, row);

	entry->latest = (struct window_row){ message, decoder };
	if (window->is_second)
		return;
	if (!row_is_light(message))
		entry->full = entry->latest;
	entry->row_ns = window->monotonic_ns;
	entry->segment = window->segment;
}

void window_begin_segment(struct window *window)
{
	window->segment++;
}

void window_drop_unlisted(struct window *window)
{
	struct window_entry *entry, *next;

	HASH_ITER (by_id, window->live, entry, next)
		if (entry->segment != window->segment)
			end_entry(window, entry);
}

void window_restart(struct window *window)
{
	struct window_entry *entry, *next;

	window->dropped_exits = 0;
	HASH_ITER (hh, window->entries, entry, next) {
		entry->start = entry->end;
		entry->sums = (struct window_sums){};
		entry->start.monotonic_ns = window->monotonic_ns;
		if (entry->state == WINDOW_ENDING) {
			entry->state = WINDOW_HIDDEN;
			entry->snapshot = window->snapshot;
			entry->latest = entry->full = (struct window_row){};
		} else if (entry->state == WINDOW_HIDDEN &&
			   window->snapshot - entry->snapshot >= HIDDEN_SNAPSHOTS) {
			remove_entry(window, entry);
		}
	}
}

void window_drop_replaced(struct window *window)
{
	for (struct window_entry *entry = window->entries; entry; entry = entry->hh.next)
		if (entry->state == WINDOW_ENDING && live_with_id_of(window, entry))
			entry->sums.n_rows = 0;
}

bool window_borrows_from(const struct window *window, const struct decoder *decoder)
{
	for (const struct window_entry *entry = window->entries; entry; entry = entry->hh.next)
		if (entry->latest.decoder == decoder || entry->full.decoder == decoder)
			return true;
	return false;
}

#define COPY(arena, message) ((__typeof__(message))arena_copy(arena, message, sizeof(*(message))))

static void fill_counters(const struct window_entry *entry, struct arena *arena,
			  Cgperf__V1__Container *out)
{
	Cgperf__V1__Counter *const *stored =
		TAKE(out->counters, arena_alloc(arena, out->n_counters, sizeof(void *)));

	for (size_t i = 0; i < out->n_counters; i++) {
		Cgperf__V1__Counter *counter = out->counters[i] = COPY(arena, stored[i]);

		counter->total = entry->end.counts[i];
		counter->delta = entry->end.counts[i] - entry->start.counts[i];
		counter->has_coverage = counter->has_delta;
		counter->coverage = 1 - (double)entry->sums.uncovered[i] / ROW_WHOLE_COVERAGE;
		counter->has_partial = counter->partial = (entry->sums.partial & BIT(i)) != 0;
		counter->has_implausible = counter->implausible =
			(entry->sums.implausible & BIT(i)) != 0;
	}
}

static void fill_ratios(Cgperf__V1__Container *out)
{
	static const Cgperf__V1__Counter__Role roles[RATIO_INDEXES] = {
		ROLE(CYCLES),	    ROLE(INSTRUCTIONS), ROLE(CACHE_MISSES),
		ROLE(INSTRUCTIONS), ROLE(CACHE_MISSES), ROLE(CACHE_REFERENCES),
	};
	int32_t indexes[RATIO_INDEXES] = {};

	for (size_t i = 0; i < RATIO_INDEXES; i++)
		while ((size_t)indexes[i] < out->n_counters &&
		       !(out->counters[indexes[i]]->has_role &&
			 out->counters[indexes[i]]->role == roles[i]))
			indexes[i]++;
	ratios_set(out, indexes);
}

static int compare_shares(const void *a, const void *b)
{
	const Cgperf__V1__Share *const *x = a, *const *y = b;

	return ((*x)->delta_ns < (*y)->delta_ns) - ((*x)->delta_ns > (*y)->delta_ns);
}

static void fill_shares(const struct window_entry *entry, struct arena *arena,
			Cgperf__V1__Runqueue *out)
{
	Cgperf__V1__Share unknown = CGPERF__V1__SHARE__INIT;

	PROTO_SET(&unknown, cause, CAUSE(UNKNOWN));
	PROTO_SET(&unknown, delta_ns, entry->sums.unknown_ns);
	out->shares = arena_alloc(arena, entry->sums.n_shares + 1, sizeof(void *));
	out->jobs = arena_alloc(arena, entry->sums.n_shares, sizeof(void *));
	out->n_shares = out->n_jobs = 0;
	for (size_t i = 0; i < entry->sums.n_shares; i++) {
		Cgperf__V1__Share *share = COPY(arena, (Cgperf__V1__Share *)entry->shares[i].cause);

		PROTO_SET(share, delta_ns, entry->shares[i].ns);
		if (share->cause == CAUSE(UNKNOWN) ||
		    (share->cause == CAUSE(NEIGHBOUR) && !share->id)) {
			share->cause = CAUSE(UNKNOWN);
			unknown.delta_ns += share->delta_ns;
			out->jobs[out->n_jobs++] = share;
		} else if (share->delta_ns > 0) {
			out->shares[out->n_shares++] = share;
		}
	}
	if (unknown.delta_ns > 0)
		out->shares[out->n_shares++] = COPY(arena, &unknown);
	qsort(out->shares, out->n_shares, sizeof(void *), compare_shares);
	qsort(out->jobs, out->n_jobs, sizeof(void *), compare_shares);
}

/* Percentiles cannot be added up, so only a window of one row has them. */
static void fill_runqueue(const struct window_entry *entry, struct arena *arena,
			  Cgperf__V1__Container *container)
{
	Cgperf__V1__Runqueue *out = container->runqueue = COPY(arena, container->runqueue);
	const struct window_sums *sums = &entry->sums;

	out->total_ns = entry->end.wait_ns;
	PROTO_SET(out, delta_ns, entry->end.wait_ns - entry->start.wait_ns);
	out->waits = sums->waits;
	out->preempted_waits = sums->preempted_waits;
	out->low_priority_waits = sums->low_priority_waits;
	out->has_p50_ns = out->has_p99_ns = sums->n_rows == 1 && sums->p99_ns > 0;
	out->p50_ns = out->has_p50_ns ? sums->p50_ns : 0;
	out->p99_ns = out->has_p99_ns ? sums->p99_ns : 0;
	if (container->id && container->has_cpus)
		PROTO_SET(out, ran_ns, entry->end.cpu_ns - entry->start.cpu_ns);
	fill_shares(entry, arena, out);
}

/*
 * No file was read for a second. It has the last snapshot's gauges and limits, and no other total.
 */
static void remove_totals(Cgperf__V1__Usage *usage, struct arena *arena)
{
	static char *const names[] = {
		"cpu_user_ns",		 "cpu_system_ns",    "cpu_periods",
		"cpu_throttled_periods", "cpu_throttled_ns", "cpu_throttled_above_ns",
		"io_read_bytes",	 "io_write_bytes",   "io_read_ops",
		"io_write_ops",		 "cpu_wait_ns",	     "cpu_stall_ns",
		"memory_wait_ns",	 "memory_stall_ns",  "io_wait_ns",
		"io_stall_ns",
	};
	Cgperf__V1__MissingUsage **reasons =
		arena_alloc(arena, usage->n_missing + ARRAY_SIZE(names), sizeof(void *));

	for (size_t i = 0; i < usage->n_missing; i++)
		reasons[i] = usage->missing[i];
	usage->missing = reasons;
	usage->n_io_devices = 0;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const ProtobufCFieldDescriptor *field = reflect_field(&usage->base, names[i]);
		protobuf_c_boolean *has = reflect_member(usage, field->quantifier_offset);
		Cgperf__V1__MissingUsage reason = CGPERF__V1__MISSING_USAGE__INIT;

		reason.key = names[i];
		PROTO_SET(&reason, value, MISSING(NOT_STORED));
		if (TAKE(*has, false))
			reasons[usage->n_missing++] = COPY(arena, &reason);
	}
}

static Cgperf__V1__Container *container_of(const struct window *window,
					   const struct window_entry *entry, struct arena *arena)
{
	Cgperf__V1__Container *out = COPY(arena, (Cgperf__V1__Container *)entry->latest.message);
	Cgperf__V1__Usage *usage = entry->full.message ? entry->full.message->usage : out->usage;
	int64_t until_exit_ns = (int64_t)(entry->end.monotonic_ns - entry->start.monotonic_ns);

	PROTO_SET(out, window_ns,
		  out->exited && until_exit_ns > 0 ?
			  (uint64_t)until_exit_ns :
			  max_u64(window->monotonic_ns - entry->start.monotonic_ns, 1));
	fill_counters(entry, arena, out);
	fill_ratios(out);

	out->usage = usage ? COPY(arena, usage) : NULL;
	if (usage && window->is_second)
		remove_totals(out->usage, arena);
	if (usage && usage->has_cpu_ns)
		out->usage->cpu_ns = entry->end.cpu_ns;
	if (entry->sums.lacks_cpu_start && !out->has_cpus_missing)
		PROTO_SET(out, cpus_missing, MISSING(NOT_STORED));
	if (usage && usage->has_cpu_ns && !out->has_cpus_missing)
		PROTO_SET(out, cpus,
			  (double)(entry->end.cpu_ns - entry->start.cpu_ns) /
				  (double)out->window_ns);
	if (out->runqueue)
		fill_runqueue(entry, arena, out);
	return out;
}

/* One that has vanished, as when totals start over, still has to give what it did in the window. */
static bool is_shown(const struct window_entry *entry)
{
	return entry->state == WINDOW_LIVE ||
	       (entry->state == WINDOW_ENDING && (entry->sums.n_rows > 0 || entry->has_exited));
}

void window_fill(const struct window *window, struct arena *arena, Cgperf__V1__Snapshot *snapshot)
{
	PROTO_SET(snapshot, time_ns, window->time_ns);
	PROTO_SET(snapshot, monotonic_ns, window->monotonic_ns);
	if (window->dropped_exits > 0)
		PROTO_SET(snapshot, dropped_exits, window->dropped_exits);
	snapshot->containers = arena_alloc(arena, HASH_COUNT(window->entries), sizeof(void *));
	for (const struct window_entry *entry = window->entries; entry; entry = entry->hh.next) {
		if (!is_shown(entry))
			continue;
		if (entry->latest.message->id)
			snapshot->containers[snapshot->n_containers++] =
				container_of(window, entry, arena);
		else if (entry->state == WINDOW_LIVE)
			snapshot->host = container_of(window, entry, arena);
	}
}
