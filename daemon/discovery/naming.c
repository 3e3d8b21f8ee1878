/* SPDX-License-Identifier: MIT */
/*
 * The loop sends queries to a thread, which reads the runtimes' files and sends answers back. Until
 * a container has its name the thread polls, since the directories may not exist yet. After that,
 * it reads a file that can rename the container only once inotify reports a change.
 *
 * A user can make a read hang, and so can a home on the network. So users' files have a thread of
 * their own, which starts with the first rootless container.
 */
#include "daemon/discovery/naming.h"

#include <event2/event.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "daemon/discovery/name_schedule.h"
#include "daemon/discovery/pod_overhead.h"
#include "lib/util/io_job.h"
#include "lib/util/log.h"
#include "lib/util/loop.h"

/*
 * The periods of polling, which must be powers of two. Renames are rare, but a runtime may rewrite
 * its file at every health check, so they wait longer.
 */
static const struct {
	uint64_t min_ns, max_ns;
} periods[] = {
	[NAME_LOOKUP_UNNAMED] = { BIT(23), BIT(33) },	     /* 8 ms to 8.6 s */
	[NAME_LOOKUP_AWAITS_DETAILS] = { BIT(23), BIT(40) }, /* 8 ms to 18 minutes */
	[NAME_LOOKUP_AWAITS_RENAME] = { BIT(30), BIT(35) },  /* 1.1 s to 34 s */
};

/* A period doubles once the query is this many periods old, so a late name waits in proportion. */
#define AGE_IN_PERIODS 8

/* A runtime has written its files by the time that a container is this old. */
#define OVERDUE_NS (2 * NS_PER_S)

/* The least time between passes, which lets a burst of containers share a few of them. */
#define PASS_GAP_NS (4 * NS_PER_MS)

/* A thread that takes longer to stop is stuck in a file system, and is left behind. */
#define STOP_TIMEOUT_NS (5 * NS_PER_S)

/* A lack of threads is rare and passes slowly, so starting one is tried again only this often. */
#define THREAD_RETRY_NS NS_PER_S

/* How long answers may keep the event loop at a time. */
#define DELIVERY_SLICE_NS NS_PER_MS

/* Costly lookups get one part in this many of a CPU. The others do not wait for them. */
#define COSTLY_CPU_DIVISOR 10

/* A pass that takes this much CPU time has had a large document or listing in memory. */
#define LARGE_PASS_NS (10 * NS_PER_MS)

/* Only a thread that is stuck lets so many pile up. */
#define MAX_QUERIES ((size_t)2 * DISCOVERY_MAX_CONTAINERS)

/* The descriptor table is grown to this size at the start, which is enough for most hosts. */
#define DESCRIPTOR_TABLE_SIZE 16384

struct name_query {
	struct naming *naming;
	struct container *container; /* with a reference; only the loop may follow this */
	uint64_t born_ns;
	uint64_t overdue_ns;
	_Atomic enum name_lookup_failure failure; /* set by the thread, from overdue_ns on */

	/* The lock guards these. */
	bool is_cancelled, is_over;
	struct name_query *prev, *next; /* in the inbox */

	/* These belong to the thread, once it has taken the query. */
	struct name_lookup lookup;
	struct name_schedule_entry waiting;
	uint64_t poll_ns; /* it is not searched for before this */
	bool is_last_pass;
};

struct naming_answer {
	struct name_query *query;
	struct names *names; /* NULL says that the thread is done with the query */
	struct naming_answer *prev, *next;
};

struct naming {
	struct container_table *table;
	struct io_job_slot thread;
	struct event *on_start, *on_answers;
	bool has_failed_to_start;
	bool is_starting; /* The daemon is, and will wait for the first names. */
	size_t n_queries;
	struct pod_overhead overhead;
	struct naming *for_users;	  /* or NULL */
	char *host_root, *mesos_work_dir; /* These never change. */

	/* These belong to the thread. */
	struct name_schedule schedule;
	uint64_t next_costly_ns;

	/*
	 * These are shared. The lock guards the two lists, and is never held while a file is read.
	 */
	pthread_mutex_t lock;
	struct name_query *inbox; /* those that are new or cancelled, the oldest first */
	struct naming_answer *answers;
	int event_fd; /* readable while there are answers */
	int wake_fd;  /* readable while the inbox has something */
	sem_t passes;
	atomic_bool stopping;
};

/*
 * Files mostly appear with the cgroup, so the period grows with the container's age. Periods are
 * powers of two on one clock: containers of similar age are then due together, and share a pass.
 */
uint64_t naming_next_poll(uint64_t born_ns, uint64_t now_ns, enum name_lookup_stage stage)
{
	uint64_t period_ns = periods[stage].min_ns;

	while (period_ns < periods[stage].max_ns &&
	       AGE_IN_PERIODS * period_ns <= saturating_sub(now_ns, born_ns))
		period_ns *= 2;
	return (now_ns / period_ns + 1) * period_ns;
}

static void wait_for(sem_t *semaphore, uint64_t deadline_ns)
{
	struct timespec deadline = { (time_t)(deadline_ns / NS_PER_S),
				     (long)(deadline_ns % NS_PER_S) };

	while (sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline) < 0 && errno == EINTR)
		continue;
}

/* Sends what was found. With nothing, it ends the query, which the loop may free at once. */
static void send_answer(struct name_lookup *lookup)
{
	struct name_query *query = CONTAINER_OF(lookup, struct name_query, lookup);
	struct naming_answer *answer = xmalloc(sizeof(*answer));
	struct naming *naming = query->naming;
	bool was_empty;

	*answer = (struct naming_answer){ query, TAKE_PTR(lookup->found) };
	if (!answer->names)
		name_lookup_done(lookup);

	pthread_mutex_lock(&naming->lock);
	query->is_over = !answer->names;
	if (query->is_over && query->prev)
		DL_DELETE(naming->inbox, query);
	was_empty = !naming->answers;
	DL_APPEND(naming->answers, answer);
	pthread_mutex_unlock(&naming->lock);
	if (was_empty)
		eventfd_write(naming->event_fd, 1);
}

static void search(struct naming *naming, struct name_lookup *due)
{
	struct name_lookup_roots roots = { naming->host_root, naming->mesos_work_dir };
	uint64_t began_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct name_lookup *costly;

	name_lookup_search(&roots, due);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;

	LL_SEARCH_SCALAR(due, costly, is_costly, true);
	if (costly)
		naming->next_costly_ns = began_ns + min_u64(COSTLY_CPU_DIVISOR * cpu_ns,
							    periods[NAME_LOOKUP_UNNAMED].max_ns);
	if (cpu_ns >= LARGE_PASS_NS)
		malloc_trim(0);
}

/* Makes the queries in the inbox due. They come after all others that are, the youngest last. */
static void read_inbox(struct naming *naming, uint64_t now_ns)
{
	struct name_query *query;
	eventfd_t ignored;

	pthread_mutex_lock(&naming->lock);
	DL_FOREACH (TAKE_PTR(naming->inbox), query) {
		query->prev = NULL;
		query->poll_ns = 0;
		query->is_last_pass = query->is_cancelled;
		name_schedule_at(&naming->schedule, &query->waiting, now_ns);
	}
	eventfd_read(naming->wake_fd, &ignored);
	pthread_mutex_unlock(&naming->lock);
}

static struct name_query *take_query(struct naming *naming, uint64_t now_ns)
{
	struct name_schedule_entry *entry = name_schedule_take(&naming->schedule, now_ns);

	return entry ? CONTAINER_OF(entry, struct name_query, waiting) : NULL;
}

/* Lists the lookups of a pass. The youngest comes first, as its files may be gone the soonest. */
static struct name_lookup *take_due(struct naming *naming, uint64_t now_ns)
{
	struct name_lookup *due = NULL;

	for (struct name_query *query; (query = take_query(naming, now_ns));) {
		uint64_t due_ns = max_u64(query->poll_ns,
					  query->lookup.is_costly ? naming->next_costly_ns : 0);

		if (query->is_last_pass && query->lookup.stage == NAME_LOOKUP_AWAITS_RENAME)
			send_answer(&query->lookup);
		else if (due_ns > now_ns)
			name_schedule_at(&naming->schedule, &query->waiting, due_ns);
		else
			LL_PREPEND(due, &query->lookup);
	}
	return due;
}

static void reschedule(struct naming *naming, struct name_query *query, uint64_t now_ns)
{
	const struct name_lookup *lookup = &query->lookup;

	query->poll_ns = naming_next_poll(query->born_ns, now_ns, lookup->stage);

	/* The file may have changed before the watch began. */
	if (lookup->stage != NAME_LOOKUP_AWAITS_RENAME ||
	    !name_schedule_watch(&naming->schedule, &query->waiting, lookup->file) ||
	    name_lookup_file_has_changed(lookup))
		name_schedule_at(&naming->schedule, &query->waiting, query->poll_ns);
}

static void run_pass(struct naming *naming)
{
	uint64_t now_ns = monotonic_ns();
	struct name_lookup *due, *lookup, *following;

	read_inbox(naming, now_ns);
	due = take_due(naming, now_ns);
	if (due)
		search(naming, due);

	DL_FOREACH_SAFE (due, lookup, following) {
		struct name_query *query = CONTAINER_OF(lookup, struct name_query, lookup);

		if (now_ns >= query->overdue_ns)
			query->failure = lookup->failure;
		if (query->is_last_pass || !lookup->sources)
			send_answer(lookup);
		else
			reschedule(naming, query, now_ns);
	}
}

static void run_thread(void *data)
{
	struct naming *naming = data;

	for (;;) {
		run_pass(naming);
		sem_post(&naming->passes);
		if (naming->stopping)
			return;

		uint64_t next_ns = monotonic_ns() + PASS_GAP_NS;
		name_schedule_wait(&naming->schedule, naming->wake_fd);
		if (naming->stopping)
			return;

		uint64_t early_ns = saturating_sub(next_ns, monotonic_ns());
		if (early_ns > 0)
			usleep(early_ns / NS_PER_US);
	}
}

/* Applies the oldest answer. Returns false if there was none. */
static bool deliver_one(struct naming *naming)
{
	CLEANUP(freep) struct naming_answer *answer = NULL;
	struct container *container;
	eventfd_t ignored;

	pthread_mutex_lock(&naming->lock);
	answer = naming->answers;
	if (answer)
		DL_DELETE(naming->answers, answer);
	else
		eventfd_read(naming->event_fd, &ignored);
	pthread_mutex_unlock(&naming->lock);
	if (!answer)
		return false;

	container = answer->query->container;
	if (!answer->names) {
		naming->n_queries--;
		free(TAKE_PTR(container->name_query));
		container_unref(container);
	} else if (names_equal(answer->names, container->names)) {
		free(answer->names);
	} else {
		container_table_rename(naming->table, container, answer->names);
		log_write(LOG_DEBUG, "names", container->cgroup, "%s is called %s", container->id,
			  container_name(container));
		pod_overhead_learn(&naming->overhead, naming->table, container);
	}
	return true;
}

static void deliver(struct naming *naming, uint64_t deadline_ns)
{
	while (deliver_one(naming) && monotonic_ns() < deadline_ns)
		continue;
}

static void on_answers(evutil_socket_t fd, short what, void *naming)
{
	deliver(naming, monotonic_ns() + DELIVERY_SLICE_NS);
}

/*
 * This is the first thing that the loop runs. The first scan is done by then, so one pass serves
 * all its containers. Capabilities have been dropped too, which must precede any second thread.
 */
static void on_start(evutil_socket_t fd, short what, void *context)
{
	static const struct io_job_type type = { run_thread };
	struct naming *naming = context;
	bool waits = TAKE(naming->is_starting, false);
	int highest_fd = (int)min_u64(getdtablesize(), DESCRIPTOR_TABLE_SIZE) - 1, r;

	/* Once threads share the table, the kernel waits out an RCU grace period when it grows. */
	closep(&(int){ fcntl(naming->event_fd, F_DUPFD_CLOEXEC, highest_fd) });

	r = io_job_start(&naming->thread, &type, naming);
	if (r < 0) {
		if (!TAKE(naming->has_failed_to_start, true))
			log_warning("names", "names have to wait for a thread: %s", strerror(-r));
		loop_start_timer(naming->on_start, THREAD_RETRY_NS);
	} else if (waits) {
		wait_for(&naming->passes, monotonic_ns() + DISCOVERY_FIRST_NAMES_NS);
		deliver(naming, UINT64_MAX);
	}
}

/* Has the thread look at a query, unless it is done with it. */
static void post(struct naming *naming, struct name_query *query, bool is_cancelled)
{
	bool wakes;

	pthread_mutex_lock(&naming->lock);
	query->is_cancelled = is_cancelled;
	wakes = !naming->inbox && !query->is_over;
	if (!query->is_over && !query->prev)
		DL_APPEND(naming->inbox, query);
	pthread_mutex_unlock(&naming->lock);
	if (wakes)
		eventfd_write(naming->wake_fd, 1);
}

/* Returns NULL if there is none, and none can be made. */
static struct naming *naming_for_users(struct naming *naming)
{
	struct name_lookup_roots roots = { naming->host_root };

	if (!naming->for_users &&
	    naming_new(naming->thread.base, naming->table, &roots, &naming->for_users) == 0)
		naming->for_users->is_starting = naming->is_starting;
	return naming->for_users;
}

void naming_start(struct naming *naming, struct container *container,
		  const struct container_identity *identity)
{
	const struct recognition *recognition = identity->recognition;
	struct name_query query = { .container = container, .born_ns = monotonic_ns() };

	if (!recognition || (identity->nested && !identity->owner))
		return;
	if (recognition->is_overhead) {
		if (!identity->nested)
			pod_overhead_add(&naming->overhead, naming->table, container);
		return;
	}

	/* Files are found by id. If that is taken they are another's, unless a namespace tells. */
	if ((identity->id_taken && !recognition->namespace[0]) ||
	    !name_lookup_init(&query.lookup, recognition, identity->owner))
		return;
	if (query.lookup.owner.uid != 0)
		naming = naming_for_users(naming);
	if (!naming || naming->n_queries == MAX_QUERIES)
		return;

	query.naming = naming;
	query.overdue_ns = naming->is_starting ? 0 : query.born_ns + OVERDUE_NS;
	query.lookup.on_found = send_answer;
	container->name_query = memcpy(xmalloc(sizeof(query)), &query, sizeof(query));
	container_ref(container);
	naming->n_queries++;
	post(naming, container->name_query, false);
}

void naming_stop(struct container *container)
{
	if (container->name_query)
		post(container->name_query->naming, container->name_query, true);
}

enum name_lookup_failure naming_failure(const struct container *container)
{
	if (!container->name_query || container_name(container))
		return NAME_LOOKUP_NO_FAILURE;
	return container->name_query->failure;
}

int naming_new(struct event_base *base, struct container_table *table,
	       const struct name_lookup_roots *roots, struct naming **ret)
{
	CLEANUP(closep) int wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	int fd = wake_fd < 0 ? -1 : eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	struct naming *naming;

	if (fd < 0)
		return last_error();

	naming = *ret = xmalloc(sizeof(*naming));
	*naming = (struct naming){
		.table = table,
		.thread = { base },
		.on_start = evtimer_new(base, on_start, naming),
		.on_answers = event_new(base, fd, EV_READ | EV_PERSIST, on_answers, naming),
		.is_starting = true,
		.host_root = xstrdup(roots->host),
		.mesos_work_dir = roots->mesos ? xstrdup(roots->mesos) : NULL,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.event_fd = fd,
		.wake_fd = TAKE(wake_fd, -1),
	};
	name_schedule_init(&naming->schedule);
	sem_init(&naming->passes, 0, 0);
	event_add(naming->on_answers, NULL);
	event_active(naming->on_start, EV_TIMEOUT, 0);
	return 0;
}

void naming_free(struct naming *naming)
{
	if (!naming)
		return;
	naming_free(naming->for_users);
	pod_overhead_done(&naming->overhead);
	event_free(naming->on_start);
	event_free(naming->on_answers);

	/* A thread that is stuck may still return, and then needs its memory. */
	naming->stopping = true;
	eventfd_write(naming->wake_fd, 1);
	if (!io_job_wait(&naming->thread, monotonic_ns() + STOP_TIMEOUT_NS)) {
		io_job_cancel(&naming->thread);
		return;
	}

	name_schedule_close(&naming->schedule);
	read_inbox(naming, 0);
	for (struct name_query *query; (query = take_query(naming, UINT64_MAX));)
		send_answer(&query->lookup);
	deliver(naming, UINT64_MAX);
	closep(&naming->wake_fd);
	closep(&naming->event_fd);
	free(naming->mesos_work_dir);
	free(naming->host_root);
	free(naming);
}
