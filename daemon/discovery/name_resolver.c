/* SPDX-License-Identifier: MIT */
/*
 * The thread that polls the runtimes' files for names. It polls because the directories may not
 * exist yet, and inotify would need a watch for each container.
 */
#include "daemon/discovery/name_resolver.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "lib/util/clock.h"

/* The periods of polling, which must be powers of two. Renames are rare, so they can wait longer.
 */
#define MIN_PERIOD_NS BIT(23)	     /* 8 ms */
#define MAX_PERIOD_NS BIT(33)	     /* 8.6 s */
#define MAX_RENAME_PERIOD_NS BIT(35) /* 34 s */

/* A period doubles once the query is this many periods old, so a late name waits in proportion. */
#define AGE_IN_PERIODS 8

/* The least time between passes, which lets a burst of containers share a few of them. */
#define PASS_GAP_NS (4 * NS_PER_MS)

/* With no query due, the thread sleeps until it is woken. This only keeps the deadline finite. */
#define IDLE_NS (3600 * NS_PER_S)

/* A thread that takes longer to stop is stuck in a file system, and is left behind. */
#define STOP_TIMEOUT_S 5

/* Costly lookups get one part in this many of a CPU. The others do not wait for them. */
#define COSTLY_CPU_DIVISOR 10

/* A pass that takes this much CPU time has had a large document or listing in memory. */
#define LARGE_PASS_NS (10 * NS_PER_MS)

/* This is twice the containers that can live at once, so only a stuck thread reaches it. */
#define MAX_QUERIES 32768

/* The descriptor table is grown to this size at the start, which is enough for most hosts. */
#define DESCRIPTOR_TABLE_SIZE 16384

struct name_query {
	struct name_resolver *resolver;
	void *subject;
	uint64_t submitted_ns;
	bool predates_start; /* its container may be of any age */
	atomic_bool cancelled;

	/* These belong to the thread, once it has taken the query. */
	struct name_lookup lookup;
	uint64_t due_ns;
	bool is_last_pass;
	struct name_query *prev, *next; /* in the list of new or of open queries */

	/* The lock guards these. A query is in the answered list if it has either. */
	struct names *answer;
	bool closed;
	struct name_query *answered_prev, *answered_next;
};

struct name_resolver {
	char *host_root, *mesos_work_dir;
	name_resolver_callback *answer;
	void *context;
	int event_fd;
	size_t n_queries;
	pthread_t thread;
	bool started;

	/* These belong to the thread. */
	struct name_query *open; /* the oldest first */
	uint64_t next_costly_ns;

	/* The lock guards the rest, and is never held while a file is read. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct name_query *new, *answered;
	bool has_work, first_pass_done, stopping;
};

/*
 * Files mostly appear with the cgroup, so the period grows with the container's age. Periods are
 * powers of two on one clock: containers of similar age are then due together, and share a pass.
 */
static uint64_t next_poll(uint64_t submitted_ns, uint64_t now_ns, uint64_t max_period_ns)
{
	uint64_t period_ns = MIN_PERIOD_NS;

	while (period_ns < max_period_ns &&
	       AGE_IN_PERIODS * period_ns <= saturating_sub(now_ns, submitted_ns))
		period_ns *= 2;
	return (now_ns / period_ns + 1) * period_ns;
}

uint64_t name_resolver_next_poll(uint64_t submitted_ns, uint64_t now_ns)
{
	return next_poll(submitted_ns, now_ns, MAX_PERIOD_NS);
}

/* Waits, with the lock held, for a flag or the monotonic deadline. Returns the flag. */
static bool wait_for(struct name_resolver *resolver, const bool *flag, uint64_t deadline_ns)
{
	struct timespec deadline = { (time_t)(deadline_ns / NS_PER_S),
				     (long)(deadline_ns % NS_PER_S) };

	while (!*flag && pthread_cond_clockwait(&resolver->changed, &resolver->lock,
						CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	return *flag;
}

/* Passes what was found to the caller. A closed query may be freed at any time after this. */
static void publish(struct name_resolver *resolver, struct name_query *query, bool closed)
{
	struct names *found = TAKE_PTR(query->lookup.found);
	bool was_empty;

	if (!found && !closed)
		return;
	if (closed)
		DL_DELETE(resolver->open, query);

	pthread_mutex_lock(&resolver->lock);
	was_empty = !resolver->answered;
	if (!query->answer)
		DL_APPEND2(resolver->answered, query, answered_prev, answered_next);
	if (found)
		free(TAKE(query->answer, found));
	query->closed = closed;
	pthread_mutex_unlock(&resolver->lock);

	if (was_empty)
		eventfd_write(resolver->event_fd, 1);
}

static void publish_found(struct name_lookup *lookup)
{
	struct name_query *query = CONTAINER_OF(lookup, struct name_query, lookup);

	publish(query->resolver, query, false);
}

/* Returns whether the query is in this pass, and sets when it is due after that. */
static bool schedule(struct name_query *query, uint64_t now_ns)
{
	uint64_t allowed_ns = query->lookup.is_costly ? query->resolver->next_costly_ns : 0;
	bool cancelled = query->cancelled;

	if (!cancelled && now_ns < query->due_ns)
		return false;
	if (now_ns < allowed_ns) {
		query->due_ns = allowed_ns;
		return false;
	}
	query->is_last_pass = cancelled;
	query->due_ns = name_resolver_next_poll(query->submitted_ns, now_ns);
	return true;
}

static void search(struct name_resolver *resolver, struct name_lookup *due)
{
	struct name_lookup_roots roots = { resolver->host_root, resolver->mesos_work_dir };
	uint64_t began_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct name_lookup *costly;

	name_lookup_search(&roots, due);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;

	LL_SEARCH_SCALAR(due, costly, is_costly, true);
	if (costly)
		resolver->next_costly_ns =
			began_ns + min_u64(COSTLY_CPU_DIVISOR * cpu_ns, MAX_PERIOD_NS);
	if (cpu_ns >= LARGE_PASS_NS)
		malloc_trim(0);
}

/* Searches for the queries that are due, and returns when the next one will be. */
static uint64_t run_pass(struct name_resolver *resolver)
{
	uint64_t now_ns = monotonic_ns(), next_ns = now_ns + IDLE_NS;
	struct name_query *query, *following;
	struct name_lookup *due = NULL;

	/* The youngest comes first, since its files are the likeliest to be gone soon. */
	DL_FOREACH (resolver->open, query)
		if (schedule(query, now_ns))
			LL_PREPEND(due, &query->lookup);
	search(resolver, due);

	DL_FOREACH_SAFE (resolver->open, query, following) {
		bool closed = query->is_last_pass || !query->lookup.sources;

		if (query->lookup.awaits_rename && query->due_ns > now_ns)
			query->due_ns = next_poll(query->predates_start ? 0 : query->submitted_ns,
						  now_ns, MAX_RENAME_PERIOD_NS);
		if (!closed)
			next_ns = min_u64(next_ns, query->due_ns);
		publish(resolver, query, closed);
	}
	return next_ns;
}

static void *run(void *context)
{
	struct name_resolver *resolver = context;

	pthread_mutex_lock(&resolver->lock);
	while (!resolver->stopping) {
		DL_CONCAT(resolver->open, resolver->new);
		resolver->new = NULL;
		resolver->has_work = false;

		pthread_mutex_unlock(&resolver->lock);
		uint64_t next_ns = run_pass(resolver);
		pthread_mutex_lock(&resolver->lock);

		resolver->first_pass_done = true;
		pthread_cond_broadcast(&resolver->changed);

		if (!wait_for(resolver, &resolver->stopping, monotonic_ns() + PASS_GAP_NS))
			wait_for(resolver, &resolver->has_work, next_ns);
	}
	pthread_mutex_unlock(&resolver->lock);
	return NULL;
}

/* Asks the thread for a pass, and gives it a new query unless that is NULL. */
static void wake(struct name_resolver *resolver, struct name_query *query)
{
	bool had_work;

	pthread_mutex_lock(&resolver->lock);
	if (query)
		DL_APPEND(resolver->new, query);
	had_work = TAKE(resolver->has_work, true);
	pthread_mutex_unlock(&resolver->lock);

	if (!had_work)
		pthread_cond_broadcast(&resolver->changed);
}

struct name_query *name_resolver_submit(struct name_resolver *resolver,
					const struct recognition *container, void *subject)
{
	CLEANUP(freep) struct name_query *query = xcalloc(1, sizeof(*query));

	if (resolver->n_queries == MAX_QUERIES || !name_lookup_init(&query->lookup, container))
		return NULL;

	query->lookup.on_found = publish_found;
	query->resolver = resolver;
	query->subject = subject;
	query->submitted_ns = monotonic_ns();
	query->predates_start = !resolver->started;
	resolver->n_queries++;
	wake(resolver, query);
	return TAKE_PTR(query);
}

void name_resolver_cancel(struct name_resolver *resolver, struct name_query *query)
{
	query->cancelled = true;
	wake(resolver, NULL);
}

int name_resolver_fd(const struct name_resolver *resolver)
{
	return resolver->event_fd;
}

static bool deliver_one(struct name_resolver *resolver)
{
	struct names *names = NULL;
	struct name_query *query;
	bool closed = false;
	eventfd_t ignored;

	pthread_mutex_lock(&resolver->lock);
	query = resolver->answered;
	if (query) {
		DL_DELETE2(resolver->answered, query, answered_prev, answered_next);
		names = TAKE_PTR(query->answer);
		closed = query->closed;
	} else {
		eventfd_read(resolver->event_fd, &ignored);
	}
	pthread_mutex_unlock(&resolver->lock);
	if (!query)
		return false;

	resolver->answer(resolver->context, query->subject, names, closed);
	if (closed) {
		resolver->n_queries--;
		free(query);
	}
	return true;
}

void name_resolver_deliver(struct name_resolver *resolver, uint64_t deadline_ns)
{
	while (deliver_one(resolver) && monotonic_ns() < deadline_ns)
		continue;
}

/* Once threads share the table, the kernel waits out an RCU grace period each time it grows. */
static void grow_descriptor_table(int fd)
{
	int highest = (int)min_u64(getdtablesize(), DESCRIPTOR_TABLE_SIZE) - 1;
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, highest);

	closep(&copy);
}

int name_resolver_start(struct name_resolver *resolver, uint64_t deadline_ns)
{
	sigset_t all, before;
	int r;

	grow_descriptor_table(resolver->event_fd);

	/* The thread blocks all signals, so that they go to the caller. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	r = pthread_create(&resolver->thread, NULL, run, resolver);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (r != 0)
		return -r;
	resolver->started = true;

	pthread_mutex_lock(&resolver->lock);
	wait_for(resolver, &resolver->first_pass_done, deadline_ns);
	pthread_mutex_unlock(&resolver->lock);
	return 0;
}

static bool stop(struct name_resolver *resolver)
{
	struct timespec deadline = { (time_t)(monotonic_ns() / NS_PER_S) + STOP_TIMEOUT_S };

	pthread_mutex_lock(&resolver->lock);
	resolver->stopping = resolver->has_work = true;
	pthread_mutex_unlock(&resolver->lock);
	pthread_cond_broadcast(&resolver->changed);
	return pthread_clockjoin_np(resolver->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0;
}

void name_resolver_free(struct name_resolver *resolver)
{
	/* A thread that is stuck may still return, and then needs its memory. */
	if (!resolver || (resolver->started && !stop(resolver)))
		return;

	DL_CONCAT(resolver->open, resolver->new);
	while (resolver->open)
		publish(resolver, resolver->open, true);
	name_resolver_deliver(resolver, UINT64_MAX);

	closep(&resolver->event_fd);
	free(resolver->mesos_work_dir);
	free(resolver->host_root);
	free(resolver);
}

int name_resolver_new(const struct name_lookup_roots *roots, name_resolver_callback *answer,
		      void *context, struct name_resolver **ret)
{
	int event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);

	if (event_fd < 0)
		return last_error();

	*ret = xmalloc(sizeof(**ret));
	**ret = (struct name_resolver){
		.host_root = xstrdup(roots->host),
		.mesos_work_dir = roots->mesos ? xstrdup(roots->mesos) : NULL,
		.answer = answer,
		.context = context,
		.event_fd = event_fd,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	return 0;
}
