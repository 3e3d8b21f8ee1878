/* SPDX-License-Identifier: MIT */
/*
 * Groups queries into jobs, one for each batch, and takes each job through its states on the work
 * queue. While a job is under way, equal queries gather in the next one.
 */
#include "daemon/monitor/scheduler.h"

/*
 * A batch of more containers is large. It takes many slices and holds much memory, so only one is
 * under way for requests, and one for subscribers, who therefore cannot hold each other up.
 */
#define MAX_SMALL_BATCH 64

#define TOO_SLOW "the selectors take too long to match; use fewer or simpler globs"

enum scheduler_job_state {
	JOB_GATHERING, /* Equal queries can join it. It may be waiting for an equal job to end. */
	JOB_SELECTING,
	JOB_QUEUED, /* It is large, and waits for the large job of its class to end. */
	JOB_READING,
	JOB_BUILDING, /* It makes a snapshot for each of its queries in turn. */
	JOB_FAILING,  /* It gives each of its queries an error. */
};

struct scheduler_job {
	struct scheduler *scheduler;
	struct scheduler_query *queries; /* never empty for long; the first is being served */
	enum scheduler_job_state state;
	struct work_item work;
	enum work_class class;
	bool is_large;
	bool at_tick; /* it can use the latest tick, since it has not had to wait */

	uint64_t asked_ns; /* when its last query joined it */
	uint64_t began_ns;
	struct snapshot_batch *batch;
	struct snapshot_message *snapshot; /* for the first query alone */
	struct snapshot_message
		*shared_snapshot; /* for all plain requests that keep their containers */
	struct scheduler_job *prev, *next;
};

struct scheduler_query {
	struct scheduler *scheduler;
	struct scheduler_query_options options;
	unsigned request_hash;	   /* spares most comparisons of long lists of selectors */
	struct scheduler_job *job; /* or NULL */
	struct scheduler_query *prev, *next;

	/* The rest is for subscriptions. Times are monotonic. */
	struct subscription_cursor cursor;
	uint64_t served_ns;	 /* when its last snapshot was finished; 0 before the first */
	uint64_t period_from_ns; /* when it was last due, or its last snapshot's instant */
	uint64_t n_due;		 /* ticks at which it was due, and that no snapshot has covered */
	uint64_t n_covered;	 /* those of them that the batch under way covers */
	struct scheduler_query *subscription_prev, *subscription_next;
};

struct scheduler {
	const struct snapshot_sources *sources;
	struct work_queue *work_queue;
	struct scheduler_job *jobs;	       /* oldest first */
	struct scheduler_query *subscriptions; /* the one that was served longest ago comes first */
	uint64_t last_duration_ns;
};

/* Whether a query is a subscription that has had its first snapshot. */
static bool is_periodic(const struct scheduler_query *query)
{
	return query->served_ns != 0;
}

static bool same_bytes(const void *a, const void *b, size_t size)
{
	return size == 0 || memcmp(a, b, size) == 0;
}

static bool requests_equal(const Cgperf__V1__SnapshotRequest *a,
			   const Cgperf__V1__SnapshotRequest *b)
{
	if (a->window_ns != b->window_ns || a->exited != b->exited || a->n_fields != b->n_fields ||
	    a->n_pids != b->n_pids || a->n_selectors != b->n_selectors)
		return false;
	for (size_t i = 0; i < a->n_selectors; i++)
		if (!streq(a->selectors[i], b->selectors[i]))
			return false;
	return same_bytes(a->fields, b->fields, a->n_fields * sizeof(*a->fields)) &&
	       same_bytes(a->pids, b->pids, a->n_pids * sizeof(*a->pids));
}

static unsigned hash_request(const Cgperf__V1__SnapshotRequest *request)
{
	unsigned hash, part;

	HASH_VALUE(request->pids, request->n_pids * sizeof(*request->pids), hash);
	for (size_t i = 0; i < request->n_selectors; i++) {
		HASH_VALUE(request->selectors[i], strlen(request->selectors[i]), part);
		hash = 31 * hash + part;
	}
	return hash;
}

static bool can_share(const struct scheduler_query *a, const struct scheduler_query *b)
{
	return a->options.subscribes == b->options.subscribes && is_periodic(a) == is_periodic(b) &&
	       !a->options.skips_idle && !b->options.skips_idle &&
	       a->options.extra_usage == b->options.extra_usage &&
	       a->request_hash == b->request_hash &&
	       requests_equal(a->options.request, b->options.request);
}

/* Returns the job for the same as a query that is gathering, or the one that is past that. */
static struct scheduler_job *find_equal_job(const struct scheduler_query *query, bool is_gathering)
{
	struct scheduler_job *job;

	DL_FOREACH (query->scheduler->jobs, job)
		if ((job->state == JOB_GATHERING) == is_gathering && job->queries &&
		    can_share(job->queries, query))
			return job;
	return NULL;
}

/* Starts the oldest large job of a class, unless one is under way. */
static void admit_large_job(const struct scheduler *scheduler, enum work_class class)
{
	struct scheduler_job *job, *oldest = NULL;

	DL_FOREACH (scheduler->jobs, job) {
		if (!job->is_large || job->class != class)
			continue;
		if (job->state != JOB_QUEUED)
			return;
		oldest = oldest ?: job;
	}
	if (oldest) {
		oldest->state = JOB_READING;
		work_item_schedule(&oldest->work, class);
	}
}

/* Takes a query out of its job. The job ends on its next turn if that was the last. */
static void leave_job(struct scheduler_query *query)
{
	struct scheduler_job *job = TAKE_PTR(query->job);

	if (!job)
		return;

	if (query == job->queries)
		snapshot_message_unref(TAKE_PTR(job->snapshot));
	DL_DELETE(job->queries, query);
	if (job->queries)
		return;

	job->is_large = false;
	work_item_cancel(&job->work);
	work_item_schedule(&job->work, WORK_INTERACTIVE);
	admit_large_job(job->scheduler, job->class);
	job = find_equal_job(query, true);
	if (job)
		work_item_schedule(&job->work, WORK_INTERACTIVE);
}

static void job_free(struct scheduler_job *job)
{
	work_item_cancel(&job->work);
	snapshot_message_unref(job->shared_snapshot);
	snapshot_batch_unref(job->batch);
	DL_DELETE(job->scheduler->jobs, job);
	free(job);
}

static void run_job(void *context, uint64_t deadline_ns);

static void join_job(struct scheduler_query *query, bool at_tick)
{
	struct scheduler_job *job = find_equal_job(query, true);

	if (!job) {
		job = xmalloc(sizeof(*job));
		*job = (struct scheduler_job){
			.scheduler = query->scheduler,
			.work = { query->scheduler->work_queue, run_job, job },
			.class = WORK_INTERACTIVE,
			.at_tick = true,
		};
		DL_APPEND(query->scheduler->jobs, job);
		work_item_schedule(&job->work, job->class);
	}
	job->at_tick &= at_tick;
	job->asked_ns = monotonic_ns();
	query->job = job;
	DL_APPEND(job->queries, query);
}

static bool is_ready(const struct scheduler_query *query)
{
	return !is_periodic(query) || !query->options.is_ready ||
	       query->options.is_ready(query->options.context);
}

static void join_job_if_due(struct scheduler_query *query, bool at_tick)
{
	if (query->n_due > 0 && !query->job && is_ready(query))
		join_job(query, at_tick);
}

static enum snapshot_depth depth_of(void *context, const struct container *container)
{
	const struct scheduler_query *query = context;
	enum snapshot_depth wanted =
		query->options.wants ? query->options.wants(query->options.context, container) :
				       SNAPSHOT_SKIP;

	return subscription_cursor_has_news(&query->cursor, container) ? SNAPSHOT_ALL : wanted;
}

/* Each of these steps moves a job on. It returns false if the job has to wait for another. */

static bool begin_batch(struct scheduler_job *job)
{
	struct scheduler_query *first = job->queries, *query;
	struct snapshot_batch_options options = {
		.for_subscribers = first->options.subscribes,
		.exited_after = first->cursor.exit_serial,
		.extra_usage = first->options.extra_usage,
		.asked_ns = job->asked_ns,
		.filter = first->options.skips_idle ? depth_of : NULL,
		.context = first,
	};

	if (find_equal_job(first, false)) {
		job->at_tick = false;
		return false;
	}
	DL_FOREACH (job->queries, query)
		options.exited_after = min_u64(options.exited_after, query->cursor.exit_serial);

	job->began_ns = monotonic_ns();
	job->batch = snapshot_batch_new(job->scheduler->sources, first->options.request, &options);
	job->state = JOB_SELECTING;
	return true;
}

static bool select_containers(struct scheduler_job *job, uint64_t deadline_ns)
{
	const struct scheduler_query *first = job->queries;
	int r = snapshot_batch_select(job->batch, first->options.request, deadline_ns);

	if (r <= 0) {
		job->state = r < 0 ? JOB_FAILING : JOB_SELECTING;
		job->class = WORK_MATCHING;
		job->at_tick = false;
		return true;
	}

	job->state = JOB_READING;
	job->class = WORK_INTERACTIVE;
	if (snapshot_batch_size(job->batch) <= MAX_SMALL_BATCH)
		return true;

	/* Only the daemon's own two queries skip idle containers, so they need not queue. */
	job->class = is_periodic(first) ? WORK_BACKGROUND : WORK_BULK;
	if (first->options.skips_idle)
		return true;

	job->is_large = true;
	job->state = JOB_QUEUED;
	admit_large_job(job->scheduler, job->class);
	job->at_tick &= job->state == JOB_READING;
	return false;
}

static bool read_batch(struct scheduler_job *job, uint64_t deadline_ns)
{
	struct scheduler_query *query;

	/* The batch is about to take its instant, and so covers every tick up to now. */
	if (snapshot_batch_readings(job->batch)->n_entries == 0)
		DL_FOREACH (job->queries, query)
			query->n_covered = query->n_due;

	if (snapshot_batch_read(job->batch, job->at_tick, deadline_ns))
		job->state = JOB_BUILDING;
	return true;
}

static struct snapshot_message *new_snapshot_for(const struct scheduler_job *job,
						 struct scheduler_query *query)
{
	struct snapshot_message_options options = {
		.cursor = query->options.subscribes ? &query->cursor : NULL,
		.table = discovery_table(job->scheduler->sources->discovery),
		.dropped = saturating_sub(query->n_covered, 1),
		.compact = query->options.compact,
		.sink = query->options.on_container,
		.context = query->options.context,
	};

	return snapshot_message_new(job->batch, &options);
}

static void note_served(struct scheduler_query *query, uint64_t instant_ns)
{
	struct scheduler_query **list = &query->scheduler->subscriptions;

	query->served_ns = monotonic_ns();
	query->period_from_ns = max_u64(query->period_from_ns, instant_ns);
	query->n_due -= query->n_covered;
	DL_DELETE2(*list, query, subscription_prev, subscription_next);
	DL_APPEND2(*list, query, subscription_prev, subscription_next);
}

static bool serve_first_query(struct scheduler_job *job, uint64_t deadline_ns)
{
	struct scheduler_query *query = job->queries;
	bool is_shared = !query->options.subscribes && !query->options.on_container;
	struct snapshot_message **slot = is_shared ? &job->shared_snapshot : &job->snapshot;
	CLEANUP(snapshot_message_unrefp) struct snapshot_message *snapshot = NULL;

	*slot = *slot ?: new_snapshot_for(job, query);
	if (!snapshot_message_build(*slot, deadline_ns))
		return true;

	snapshot = snapshot_message_ref(*slot);
	job->scheduler->last_duration_ns = monotonic_ns() - job->began_ns;
	leave_job(query);
	if (query->options.subscribes)
		note_served(query, snapshot_message_get(snapshot)->monotonic_ns);
	query->options.on_snapshot(query->options.context, snapshot);
	return true;
}

static bool fail_first_query(struct scheduler_job *job)
{
	struct scheduler_query *query = job->queries;

	leave_job(query);
	query->options.on_error(query->options.context, TOO_SLOW);
	return true;
}

static bool step(struct scheduler_job *job, uint64_t deadline_ns)
{
	/*
	 * No work is spent on a subscriber that cannot take it, unless its cursor has begun to
	 * move.
	 */
	if (!job->snapshot && !is_ready(job->queries)) {
		leave_job(job->queries);
		return true;
	}

	switch (job->state) {
	case JOB_GATHERING:
		return begin_batch(job);
	case JOB_SELECTING:
		return select_containers(job, deadline_ns);
	case JOB_READING:
		return read_batch(job, deadline_ns);
	case JOB_BUILDING:
		return serve_first_query(job, deadline_ns);
	case JOB_FAILING:
		return fail_first_query(job);
	default:
		return false;
	}
}

static void run_job(void *context, uint64_t deadline_ns)
{
	struct scheduler_job *job = context;

	while (job->queries) {
		if (!step(job, deadline_ns))
			return;
		if (job->queries && monotonic_ns() >= deadline_ns) {
			work_item_schedule(&job->work, job->class);
			return;
		}
	}
	job_free(job);
}

int scheduler_query_new(struct scheduler *scheduler, const struct scheduler_query_options *options,
			struct problem *why, struct scheduler_query **ret)
{
	struct scheduler_query *query;
	int r = snapshot_batch_check(options->request, why);

	if (r < 0)
		return r;

	query = xmalloc(sizeof(*query));
	*query = (struct scheduler_query){ scheduler, *options, hash_request(options->request) };
	if (options->subscribes) {
		subscription_cursor_init(&query->cursor, scheduler->sources, options->resume);
		DL_APPEND2(scheduler->subscriptions, query, subscription_prev, subscription_next);
	}
	join_job(query, false);
	*ret = query;
	return 0;
}

void scheduler_query_free(struct scheduler_query *query)
{
	if (!query)
		return;
	leave_job(query);
	if (query->options.subscribes)
		DL_DELETE2(query->scheduler->subscriptions, query, subscription_prev,
			   subscription_next);
	subscription_cursor_done(&query->cursor);
	free(query);
}

void scheduler_query_wake(struct scheduler_query *query)
{
	join_job_if_due(query, false);
}

void scheduler_query_set_interval(struct scheduler_query *query, uint64_t interval_ns)
{
	query->options.interval_ns = interval_ns;
}

void scheduler_query_set_extra_usage(struct scheduler_query *query, usage_fields fields)
{
	query->options.extra_usage = fields;
}

void scheduler_note_tick(struct scheduler *scheduler, uint64_t tick_ns)
{
	uint64_t tick_interval_ns = scheduler->sources->ticks->interval_ns;
	struct scheduler_query *query;

	DL_FOREACH2 (scheduler->subscriptions, query, subscription_next) {
		/* No tick comes exactly on time, so the nearest one is taken. */
		uint64_t period_ns = max_u64(query->options.interval_ns, tick_interval_ns) -
				     tick_interval_ns / 2;

		if (!is_periodic(query))
			continue;
		if (saturating_sub(tick_ns, query->period_from_ns) >= period_ns) {
			query->period_from_ns = tick_ns;
			query->n_due++;
		}

		/*
		 * A tick that began before the last snapshot was finished may have older CPU times.
		 */
		if (tick_ns > query->served_ns)
			join_job_if_due(query, true);
	}
}

/* A job that is not on the work queue is waiting for another, which will put it there. */
static void run_all_jobs(const struct scheduler *scheduler, uint64_t deadline_ns)
{
	while (monotonic_ns() < deadline_ns) {
		struct scheduler_job *job = scheduler->jobs;

		while (job && !job->work.list)
			job = job->next;
		if (!job)
			return;
		work_item_cancel(&job->work);
		job->work.run(job, min_u64(deadline_ns, monotonic_ns() + WORK_SLICE_NS));
	}
}

void scheduler_flush(struct scheduler *scheduler, uint64_t deadline_ns)
{
	struct scheduler_query *query;

	run_all_jobs(scheduler, deadline_ns);
	DL_FOREACH2 (scheduler->subscriptions, query, subscription_next) {
		query->n_due++;
		join_job_if_due(query, false);
	}
	run_all_jobs(scheduler, deadline_ns);
}

bool scheduler_awaits_exit(const struct scheduler *scheduler, uint64_t exit_serial)
{
	const struct scheduler_query *query;

	DL_FOREACH2 (scheduler->subscriptions, query, subscription_next)
		if (query->cursor.exit_serial < exit_serial)
			return true;
	return false;
}

/* A subscriber that has stopped reading does not make the table keep more. */
static bool will_send_exit(void *context, uint64_t exit_serial)
{
	const struct scheduler *scheduler = context;
	const struct scheduler_query *query;

	DL_FOREACH2 (scheduler->subscriptions, query, subscription_next)
		if (query->cursor.exit_serial < exit_serial && (query->job || query->n_due <= 1))
			return true;
	return false;
}

const struct snapshot_sources *scheduler_sources(const struct scheduler *scheduler)
{
	return scheduler->sources;
}

uint64_t scheduler_last_duration_ns(const struct scheduler *scheduler)
{
	return scheduler->last_duration_ns;
}

struct scheduler *scheduler_new(const struct snapshot_sources *sources,
				struct work_queue *work_queue)
{
	struct scheduler *scheduler = xmalloc(sizeof(*scheduler));

	*scheduler = (struct scheduler){ sources, work_queue };
	discovery_table(sources->discovery)->is_awaited = will_send_exit;
	discovery_table(sources->discovery)->context = scheduler;
	return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
	while (scheduler && scheduler->jobs)
		job_free(scheduler->jobs);
	free(scheduler);
}
