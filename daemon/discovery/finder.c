/* SPDX-License-Identifier: MIT */
#include "daemon/discovery/finder.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "lib/util/clock.h"

#define MIN_PERIOD_NS BIT(23)	     /* 8 ms */
#define MAX_PERIOD_NS BIT(33)	     /* 8.6 s */
#define MAX_RENAME_PERIOD_NS BIT(35) /* 34 s */
#define REST_NS (4 * NS_PER_MS)
#define STOP_TIMEOUT_S 5

/* Costly lookups get one part in this many of a CPU. The others do not wait for their turn. */
#define CPU_SHARE 10

/* A pass that takes this much CPU time has had a large document or listing in memory. */
#define LARGE_PASS_NS (10 * NS_PER_MS)

/* Twice the containers that can live at once. Only a thread that is stuck lets it fill up. */
#define MAX_INQUIRIES 32768

#define DESCRIPTOR_TABLE_SIZE 16384

struct inquiry {
	struct finder *finder;
	void *subject;
	uint64_t asked_ns;
	bool is_old; /* it was there before the daemon */
	atomic_bool withdrawn;

	/* The thread's, once it has taken the inquiry. */
	struct lookup lookup;
	uint64_t due_ns;
	bool is_last_look;
	struct inquiry *prev, *next; /* among the new or the open */

	/* Under the lock. It is among the answered while it has an answer or is closed. */
	struct names *answer;
	bool closed;
	struct inquiry *answered_prev, *answered_next;
};

struct finder {
	char *host_root, *mesos_work_dir;
	finder_callback *answer;
	void *context;
	int event_fd;
	size_t n_inquiries;
	pthread_t thread;
	bool started;

	/* The thread's. */
	struct inquiry *open; /* the oldest first */
	uint64_t next_costly_ns;

	/* The lock is never held across a look at a file. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct inquiry *new, *answered;
	bool has_work, has_looked, stopping;
};

/*
 * Files mostly come with the cgroup, so the pause grows with the container's age. Periods are
 * powers of two on one clock: containers of like age are then due together, and share a pass.
 */
static uint64_t next_look(uint64_t asked_ns, uint64_t now_ns, uint64_t max_period_ns)
{
	uint64_t period_ns = MIN_PERIOD_NS;

	while (period_ns < max_period_ns && 8 * period_ns <= saturating_sub(now_ns, asked_ns))
		period_ns *= 2;
	return (now_ns / period_ns + 1) * period_ns;
}

uint64_t finder_next_look(uint64_t asked_ns, uint64_t now_ns)
{
	return next_look(asked_ns, now_ns, MAX_PERIOD_NS);
}

/* With the lock held. Returns whether the flag was set before the monotonic deadline. */
static bool wait_for(struct finder *finder, const bool *flag, uint64_t deadline_ns)
{
	struct timespec deadline = { (time_t)(deadline_ns / NS_PER_S),
				     (long)(deadline_ns % NS_PER_S) };

	while (!*flag && pthread_cond_clockwait(&finder->changed, &finder->lock, CLOCK_MONOTONIC,
						&deadline) == 0)
		continue;
	return *flag;
}

/* Hands over what was found. An inquiry that is closed may be freed at any time after this. */
static void post(struct finder *finder, struct inquiry *inquiry, bool closed)
{
	struct names *found = TAKE_PTR(inquiry->lookup.found);
	bool was_empty;

	if (!found && !closed)
		return;
	if (closed)
		DL_DELETE(finder->open, inquiry);

	pthread_mutex_lock(&finder->lock);
	was_empty = !finder->answered;
	if (!inquiry->answer)
		DL_APPEND2(finder->answered, inquiry, answered_prev, answered_next);
	if (found)
		free(TAKE(inquiry->answer, found));
	inquiry->closed = closed;
	pthread_mutex_unlock(&finder->lock);

	if (was_empty)
		eventfd_write(finder->event_fd, 1);
}

static void post_at_once(struct lookup *lookup)
{
	struct inquiry *inquiry = (void *)((char *)lookup - offsetof(struct inquiry, lookup));

	post(inquiry->finder, inquiry, false);
}

/* Returns whether the inquiry is in this pass, and sets when it is due after that. */
static bool schedule(struct inquiry *inquiry, uint64_t now_ns)
{
	uint64_t allowed_ns = inquiry->lookup.is_costly ? inquiry->finder->next_costly_ns : 0;
	bool withdrawn = inquiry->withdrawn;

	if (!withdrawn && now_ns < inquiry->due_ns)
		return false;
	if (now_ns < allowed_ns) {
		inquiry->due_ns = allowed_ns;
		return false;
	}
	inquiry->is_last_look = withdrawn;
	inquiry->due_ns = finder_next_look(inquiry->asked_ns, now_ns);
	return true;
}

static void search(struct finder *finder, struct lookup *due)
{
	struct source_roots roots = { finder->host_root, finder->mesos_work_dir };
	uint64_t began_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct lookup *costly;

	sources_search(&roots, due);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;

	LL_SEARCH_SCALAR(due, costly, is_costly, true);
	if (costly)
		finder->next_costly_ns = began_ns + min_u64(CPU_SHARE * cpu_ns, MAX_PERIOD_NS);
	if (cpu_ns >= LARGE_PASS_NS)
		malloc_trim(0);
}

/* Looks for those that are due, and returns when the next will be. */
static uint64_t look(struct finder *finder)
{
	uint64_t now_ns = monotonic_ns(), next_ns = now_ns + 3600 * NS_PER_S;
	struct inquiry *inquiry, *following;
	struct lookup *due = NULL;

	/* The youngest comes first, since its files are the likeliest to be gone soon. */
	DL_FOREACH (finder->open, inquiry)
		if (schedule(inquiry, now_ns))
			LL_PREPEND(due, &inquiry->lookup);
	search(finder, due);

	DL_FOREACH_SAFE (finder->open, inquiry, following) {
		bool closed = inquiry->is_last_look || !inquiry->lookup.sources;

		if (inquiry->lookup.is_followed && inquiry->due_ns > now_ns)
			inquiry->due_ns = next_look(inquiry->is_old ? 0 : inquiry->asked_ns, now_ns,
						    MAX_RENAME_PERIOD_NS);
		if (!closed)
			next_ns = min_u64(next_ns, inquiry->due_ns);
		post(finder, inquiry, closed);
	}
	return next_ns;
}

static void *run(void *context)
{
	struct finder *finder = context;

	pthread_mutex_lock(&finder->lock);
	while (!finder->stopping) {
		DL_CONCAT(finder->open, finder->new);
		finder->new = NULL;
		finder->has_work = false;

		pthread_mutex_unlock(&finder->lock);
		uint64_t next_ns = look(finder);
		pthread_mutex_lock(&finder->lock);

		finder->has_looked = true;
		pthread_cond_broadcast(&finder->changed);

		/* The rest lets a burst of containers share a few passes. */
		if (!wait_for(finder, &finder->stopping, monotonic_ns() + REST_NS))
			wait_for(finder, &finder->has_work, next_ns);
	}
	pthread_mutex_unlock(&finder->lock);
	return NULL;
}

/* Tells the thread to look around, and to take on an inquiry if there is one. */
static void wake(struct finder *finder, struct inquiry *inquiry)
{
	bool had_work;

	pthread_mutex_lock(&finder->lock);
	if (inquiry)
		DL_APPEND(finder->new, inquiry);
	had_work = TAKE(finder->has_work, true);
	pthread_mutex_unlock(&finder->lock);

	if (!had_work)
		pthread_cond_broadcast(&finder->changed);
}

struct inquiry *finder_ask(struct finder *finder, const struct recognition *container,
			   void *subject)
{
	CLEANUP(freep) struct inquiry *inquiry = calloc(1, sizeof(*inquiry));

	if (!inquiry || finder->n_inquiries == MAX_INQUIRIES ||
	    !lookup_init(&inquiry->lookup, container))
		return NULL;

	inquiry->lookup.on_found = post_at_once;
	inquiry->finder = finder;
	inquiry->subject = subject;
	inquiry->asked_ns = monotonic_ns();
	inquiry->is_old = !finder->started;
	finder->n_inquiries++;
	wake(finder, inquiry);
	return TAKE_PTR(inquiry);
}

void finder_withdraw(struct finder *finder, struct inquiry *inquiry)
{
	inquiry->withdrawn = true;
	wake(finder, NULL);
}

int finder_fd(const struct finder *finder)
{
	return finder->event_fd;
}

static bool deliver_one(struct finder *finder)
{
	struct names *names = NULL;
	struct inquiry *inquiry;
	bool closed = false;
	eventfd_t ignored;

	pthread_mutex_lock(&finder->lock);
	inquiry = finder->answered;
	if (inquiry) {
		DL_DELETE2(finder->answered, inquiry, answered_prev, answered_next);
		names = TAKE_PTR(inquiry->answer);
		closed = inquiry->closed;
	} else {
		eventfd_read(finder->event_fd, &ignored);
	}
	pthread_mutex_unlock(&finder->lock);
	if (!inquiry)
		return false;

	finder->answer(finder->context, inquiry->subject, names, closed);
	if (closed) {
		finder->n_inquiries--;
		free(inquiry);
	}
	return true;
}

void finder_deliver(struct finder *finder, uint64_t deadline_ns)
{
	while (deliver_one(finder) && monotonic_ns() < deadline_ns)
		continue;
}

/* Once threads share the table, the kernel waits out an RCU grace period each time it grows. */
static void grow_descriptor_table(int fd)
{
	int highest = (int)min_u64(getdtablesize(), DESCRIPTOR_TABLE_SIZE) - 1;
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, highest);

	closep(&copy);
}

int finder_start(struct finder *finder, uint64_t deadline_ns)
{
	sigset_t all, before;
	int r;

	grow_descriptor_table(finder->event_fd);

	/* Signals are for the caller. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	r = pthread_create(&finder->thread, NULL, run, finder);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (r != 0)
		return -r;
	finder->started = true;

	pthread_mutex_lock(&finder->lock);
	wait_for(finder, &finder->has_looked, deadline_ns);
	pthread_mutex_unlock(&finder->lock);
	return 0;
}

static bool stop(struct finder *finder)
{
	struct timespec deadline = { (time_t)(monotonic_ns() / NS_PER_S) + STOP_TIMEOUT_S };

	pthread_mutex_lock(&finder->lock);
	finder->stopping = finder->has_work = true;
	pthread_mutex_unlock(&finder->lock);
	pthread_cond_broadcast(&finder->changed);
	return pthread_clockjoin_np(finder->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0;
}

void finder_free(struct finder *finder)
{
	/* A thread that is stuck may yet come back, and must then find its memory. */
	if (!finder || (finder->started && !stop(finder)))
		return;

	DL_CONCAT(finder->open, finder->new);
	while (finder->open)
		post(finder, finder->open, true);
	finder_deliver(finder, UINT64_MAX);

	closep(&finder->event_fd);
	free(finder->mesos_work_dir);
	free(finder->host_root);
	free(finder);
}

DEFINE_CLEANUP(struct finder *, finder_free)

int finder_new(const struct source_roots *roots, finder_callback *answer, void *context,
	       struct finder **ret)
{
	CLEANUP(finder_freep) struct finder *finder = malloc(sizeof(*finder));

	if (!finder)
		return -ENOMEM;
	*finder = (struct finder){
		.host_root = strdup(roots->host),
		.mesos_work_dir = roots->mesos ? strdup(roots->mesos) : NULL,
		.answer = answer,
		.context = context,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};

	finder->event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (finder->event_fd < 0)
		return last_error();
	if (!finder->host_root || (roots->mesos && !finder->mesos_work_dir))
		return -ENOMEM;

	*ret = TAKE_PTR(finder);
	return 0;
}
