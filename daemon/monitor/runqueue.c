/* SPDX-License-Identifier: MIT */
/* Lists the shares by size, and takes percentiles from the histogram. */
#include "daemon/monitor/runqueue.h"

static char *copy(struct arena *arena, const char *text)
{
	return text ? arena_strdup(arena, text) : NULL;
}

static Cgperf__V1__Share *new_share(struct arena *arena, unsigned cause,
				    const struct neighbour *neighbour)
{
	Cgperf__V1__Share *share = arena_alloc(arena, 1, sizeof(*share));

	cgperf__v1__share__init(share);
	PROTO_SET(share, cause, cause);
	if (neighbour) {
		struct neighbour_identity identity = neighbour_identity(neighbour, arena);

		share->job = copy(arena, identity.job);
		share->id = cause == CAUSE(NEIGHBOUR) ? copy(arena, identity.id) : NULL;
		share->name = cause == CAUSE(NEIGHBOUR) ? copy(arena, identity.name) : NULL;
	}
	return share;
}

static Cgperf__V1__Share *share_of(struct arena *arena, struct wait_item item)
{
	Cgperf__V1__Share *share = new_share(arena, item.figure, item.neighbour);

	PROTO_SET(share, delta_ns, item.value);
	return share;
}

static void insert_share(Cgperf__V1__Runqueue *message, Cgperf__V1__Share *share)
{
	size_t i = message->n_shares++;

	for (; i > 0 && message->shares[i - 1]->delta_ns < share->delta_ns; i--)
		message->shares[i] = message->shares[i - 1];
	message->shares[i] = share;
	message->delta_ns += share->delta_ns;
}

static void set_shares(struct wait_sum *sum, struct arena *arena, Cgperf__V1__Runqueue *message)
{
	struct wait_item jobless = { { NULL },
				     CAUSE(UNKNOWN),
				     TAKE(sum->figures[CAUSE(NEIGHBOUR)], 0) };

	message->jobs = arena_alloc(arena, sum->n_jobs + 1, sizeof(Cgperf__V1__Share *));
	for (size_t i = 0; i < sum->n_jobs + (jobless.value > 0); i++) {
		struct wait_item job = i < sum->n_jobs ? sum->jobs[i] : jobless;

		message->jobs[message->n_jobs++] = share_of(arena, job);
		sum->figures[CAUSE(UNKNOWN)] += job.value;
	}

	PROTO_SET(message, delta_ns, 0);
	message->shares = arena_alloc(arena, sum->n_neighbours + WAIT_FIGURE_CAUSES,
				      sizeof(Cgperf__V1__Share *));
	for (size_t i = 0; i < sum->n_neighbours; i++)
		insert_share(message, share_of(arena, sum->neighbours[i]));
	for (unsigned cause = 0; cause < WAIT_FIGURE_CAUSES; cause++)
		if (sum->figures[cause] > 0)
			insert_share(message,
				     share_of(arena, (struct wait_item){ { NULL },
									 cause,
									 sum->figures[cause] }));
}

/*
 * Returns the length of the wait of that rank. Within a bucket, they are taken to be spread evenly.
 */
static uint64_t length_at(const uint64_t *buckets, double rank)
{
	unsigned i = 0;
	uint64_t from_ns;

	for (; i < WAIT_BUCKETS - 1 && rank > (double)buckets[i]; i++)
		rank -= (double)buckets[i];
	from_ns = i > 0 ? wait_bucket_limit_ns(i - 1) : 0;
	return from_ns +
	       (uint64_t)((double)(wait_bucket_limit_ns(i) - from_ns) * rank / (double)buckets[i]);
}

static void set_waits(const struct wait_sum *sum, Cgperf__V1__Runqueue *message)
{
	const uint64_t *buckets = sum->figures + WAIT_FIGURE_BUCKETS;
	uint64_t n = 0;

	for (unsigned i = 0; i < WAIT_BUCKETS; i++)
		n += buckets[i];
	PROTO_SET(message, waits, n + buckets[WAIT_BUCKET_UNKNOWN]);
	PROTO_SET(message, preempted_waits, sum->figures[WAIT_FIGURE_PREEMPTED]);
	PROTO_SET(message, low_priority_waits, sum->figures[WAIT_FIGURE_LOW_PRIORITY]);

	/* A full table drops the rarer lengths first, which would leave the percentiles too low. */
	if (n > 0 && buckets[WAIT_BUCKET_UNKNOWN] <= n / 100) {
		PROTO_SET(message, p50_ns, length_at(buckets, 0.5 * (double)n));
		PROTO_SET(message, p99_ns, length_at(buckets, 0.99 * (double)n));
	}
}

Cgperf__V1__Runqueue *runqueue_message(const struct wait_history *history, uint64_t from_ns,
				       uint64_t to_ns, struct arena *arena)
{
	Cgperf__V1__Runqueue *message = arena_alloc(arena, 1, sizeof(*message));
	struct wait_sum sum;

	cgperf__v1__runqueue__init(message);
	PROTO_SET(message, total_ns, wait_history_sum(history, from_ns, to_ns, &sum));
	set_shares(&sum, arena, message);
	set_waits(&sum, message);
	return message;
}

static void add_total(Cgperf__V1__Runqueue *message, Cgperf__V1__Share *share, uint64_t total_ns)
{
	PROTO_SET(share, total_ns, total_ns);
	message->totals[message->n_totals++] = share;
}

static void add_bucket(Cgperf__V1__Runqueue *message, uint64_t limit_ns, uint64_t waits,
		       struct arena *arena)
{
	Cgperf__V1__WaitBucket *bucket = arena_alloc(arena, 1, sizeof(*bucket));

	cgperf__v1__wait_bucket__init(bucket);
	if (limit_ns)
		PROTO_SET(bucket, limit_ns, limit_ns);
	PROTO_SET(bucket, waits, waits);
	message->buckets[message->n_buckets++] = bucket;
}

/* Only the powers of two are sent, and of those only the ones that add some waits. */
static void set_buckets(const uint64_t *counts, struct arena *arena, Cgperf__V1__Runqueue *message)
{
	uint64_t waits = 0, sent = 0;

	message->buckets = arena_alloc(arena, WAIT_BUCKETS / WAIT_BUCKETS_PER_DOUBLING + 2,
				       sizeof(Cgperf__V1__WaitBucket *));
	for (unsigned i = 0; i <= WAIT_BUCKET_UNKNOWN; i++) {
		waits += counts[i];
		if (i % WAIT_BUCKETS_PER_DOUBLING == 0 && i < WAIT_BUCKETS - 1 &&
		    TAKE(sent, waits) < waits)
			add_bucket(message, wait_bucket_limit_ns(i), waits, arena);
	}
	add_bucket(message, 0, waits, arena);
}

void runqueue_add_totals(const struct wait_totals *totals, struct arena *arena,
			 Cgperf__V1__Runqueue *message)
{
	static const struct wait_totals none;

	totals = totals ?: &none;
	message->total_ns = 0;
	message->totals = arena_alloc(arena, WAIT_FIGURE_CAUSES + WAIT_TOTALS_NEIGHBOURS,
				      sizeof(Cgperf__V1__Share *));
	for (unsigned cause = CAUSE(UNKNOWN); cause < WAIT_FIGURE_CAUSES; cause++) {
		add_total(message, new_share(arena, cause, NULL), totals->figures[cause]);
		message->total_ns += totals->figures[cause];
	}
	for (size_t i = 0; i < WAIT_TOTALS_NEIGHBOURS; i++)
		if (totals->neighbours[i].neighbour)
			add_total(
				message,
				new_share(arena, CAUSE(NEIGHBOUR), totals->neighbours[i].neighbour),
				totals->neighbours[i].total_ns);
	set_buckets(totals->figures + WAIT_FIGURE_BUCKETS, arena, message);
}
