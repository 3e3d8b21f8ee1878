/* SPDX-License-Identifier: MIT */
#include "lib/profiler/sampler.h"

#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "lib/perf/events.h"
#include "lib/perf/explain.h"
#include "lib/procfs/procfs.h"
#include "lib/profiler/cycles.h"
#include "lib/profiler/output/profile.h"
#include "lib/profiler/ring.h"
#include "lib/util/clock.h"

#define MIN_RING_BYTES (128 << 10)
#define MAX_RING_BYTES (16 << 20)
#define MAX_BYTES_OF_ALL_RINGS (256 << 20)
#define MAX_CHAIN 256
#define MAX_LISTINGS 8

/* The age of the kernel, by what it understands. */
enum age {
	COUNTS_LOST,	  /* 6.0 */
	INHERITS_THREADS, /* 5.13 */
	OLDEST,
};

struct event {
	int fd;
	uint64_t id;   /* rises with each one */
	size_t origin; /* the same for all CPUs' events of one thread */
};

struct sampler {
	struct target *target;
	const struct sampling *sampling;
	struct sampler_facts facts;
	struct counted_event event;
	struct core_pmus pmus;
	enum age age;
	uint64_t period; /* events for each sample; 0 has the kernel vary it to keep the rate */

	struct ring *rings, *in_hand;
	struct pollfd *polled; /* one more than there are rings */
	size_t n_rings;

	struct event *events;
	size_t n_events, n_ended;
	struct interned *attached; /* by thread id */
	struct arena arena;

	uint64_t spare[MAX_RECORD_BYTES / 8];
};

DEFINE_CLEANUP(struct sampler *, sampler_free)

static long sysctl(const char *path, long fallback)
{
	long value;

	return file_read_long(AT_FDCWD, path, &value) < 0 ? fallback : value;
}

static void close_rings(struct sampler *sampler)
{
	while (sampler->n_rings > 0)
		ring_done(&sampler->rings[--sampler->n_rings]);
}

static int open_rings_of_size(struct sampler *sampler, const struct cpu_mask *cpus, size_t size)
{
	CPU_MASK_FOREACH (cpu, cpus) {
		int r = ring_init(cpu, size, &sampler->rings[sampler->n_rings]);

		if (r < 0) {
			close_rings(sampler);
			return r;
		}
		sampler->n_rings++;
	}
	sampler->facts.ring_bytes = size;
	return 0;
}

/* Room for half a second of the largest samples, so that memory does not go by the stack size. */
static size_t choose_ring_bytes(const struct sampling *sampling, size_t n_cpus)
{
	size_t sample_bytes = sampling->stack_kib ? MAX_RECORD_BYTES : MAX_CHAIN * sizeof(uint64_t);
	size_t size = 4 * MIN_RING_BYTES;

	while (size < sampling->frequency_hz * sample_bytes / 2 && size < MAX_RING_BYTES &&
	       2 * size * n_cpus <= MAX_BYTES_OF_ALL_RINGS)
		size *= 2;
	return size;
}

static int open_rings(struct sampler *sampler)
{
	struct cpu_mask cpus;
	size_t n_cpus = 0, size;
	int r;

	r = cpu_mask_read("online", &cpus);
	if (r < 0)
		return r;
	CPU_MASK_FOREACH (cpu, &cpus)
		n_cpus++;
	sampler->rings = calloc(n_cpus + 1, sizeof(*sampler->rings));
	sampler->polled = calloc(n_cpus + 1, sizeof(*sampler->polled));
	if (!sampler->rings || !sampler->polled)
		return -ENOMEM;

	/* Locked memory is shared with the user's other profilers. */
	size = sampler->facts.wanted_ring_bytes = choose_ring_bytes(sampler->sampling, n_cpus);
	while ((r = open_rings_of_size(sampler, &cpus, size)) == -ENOBUFS && size > MIN_RING_BYTES)
		size /= 2;
	return r;
}

static uint64_t sample_type(const struct sampler *sampler)
{
	return SAMPLE_BASICS | (sampler->sampling->stack_kib ? SAMPLE_STACK : 0) |
	       (sampler->target->cgroup_fd >= 0 ? PERF_SAMPLE_CGROUP : 0);
}

static void add_sampling(const struct sampler *sampler, struct perf_event_attr *attr)
{
	attr->disabled = true;
	attr->freq = sampler->period == 0;
	attr->sample_period = sampler->period ?: sampler->sampling->frequency_hz;
	attr->sample_type = sample_type(sampler);
	attr->sample_max_stack = sampler->facts.max_chain;
	attr->exclude_kernel |= sampler->facts.kernel_refused;
	attr->exclude_callchain_kernel = attr->exclude_kernel;
	attr->read_format = sampler->age <= COUNTS_LOST ? PERF_FORMAT_LOST : 0;
	attr->use_clockid = true;
	attr->clockid = CLOCK_MONOTONIC;
	attr->sample_id_all = attr->mmap = attr->mmap2 = attr->comm = attr->task = true;

	if (sampler->sampling->stack_kib) {
		attr->sample_regs_user = SAMPLED_REGISTERS;
		attr->sample_stack_user = sampler->sampling->stack_kib << 10;
	}
	if (sampler->target->cgroup_fd < 0) {
		attr->inherit = true;
		attr->inherit_thread =
			!sampler->target->children && sampler->age <= INHERITS_THREADS;
	}
}

/* `whom` is a thread, or the cgroup's descriptor. Returns a descriptor or a negative errno. */
static int open_event(const struct sampler *sampler, int whom, int cpu)
{
	unsigned long flags = sampler->target->cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0;
	int r = 0;

	for (int name_pmu = sampler->pmus.n > 1; name_pmu >= 0; name_pmu--) {
		struct perf_event_attr attr;

		if (event_attr(&sampler->event, &sampler->pmus, cpu, name_pmu, &attr) < 0)
			return -EXDEV;
		add_sampling(sampler, &attr);
		r = (int)syscall(SYS_perf_event_open, &attr, whom, cpu, -1,
				 flags | PERF_FLAG_FD_CLOEXEC);
		if (r >= 0)
			break;
		r = last_error();
	}
	return r;
}

static int attach(struct sampler *sampler, int whom)
{
	size_t origin = sampler->n_events;
	struct event *events;

	events = reallocarray(sampler->events, origin + sampler->n_rings, sizeof(*events));
	if (!events)
		return -ENOMEM;
	sampler->events = events;

	for (const struct ring *ring = sampler->rings; ring < sampler->rings + sampler->n_rings;
	     ring++) {
		struct event *event = &events[sampler->n_events];
		int fd = open_event(sampler, whom, ring->cpu);

		/* The event is for another kind of core. */
		if (fd == -EXDEV)
			continue;
		if (fd < 0)
			return fd;

		*event = (struct event){ .fd = fd, .origin = origin };
		sampler->n_events++;
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
		    ioctl(fd, PERF_EVENT_IOC_ID, &event->id) < 0)
			return last_error();
	}
	return sampler->n_events > origin ? 0 : -EOPNOTSUPP;
}

static int attach_to_process(void *context, uint32_t pid)
{
	CLEANUP(procfs_listing_freep) struct procfs_listing *threads = NULL;
	struct sampler *sampler = context;
	char path[32];
	uint32_t tid;
	bool is_new;

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	if (procfs_list(AT_FDCWD, path, &threads) < 0)
		return 0;
	while (procfs_listing_next(threads, &tid) > 0) {
		int r = 0;

		if (!intern(&sampler->attached, &sampler->arena, &tid, sizeof(tid), 0, &is_new))
			return -ENOMEM;
		if (is_new)
			r = attach(sampler, (int)tid);
		if (r < 0 && r != -ESRCH)
			return r;
	}
	return 0;
}

static int attach_to_target(struct sampler *sampler)
{
	if (sampler->target->cgroup_fd >= 0)
		return attach(sampler, sampler->target->cgroup_fd);

	/* A thread whose parent had no events yet inherits none, so look until none is new. */
	for (int i = 0; i < MAX_LISTINGS; i++) {
		size_t before = sampler->n_events;
		int r = target_list(sampler->target, attach_to_process, sampler);

		if (r < 0)
			return r;
		if (sampler->n_events == before)
			break;
	}
	return sampler->n_events > 0 ? 0 : -ESRCH;
}

static void detach(struct sampler *sampler)
{
	while (sampler->n_events > 0)
		close(sampler->events[--sampler->n_events].fd);
	intern_done(&sampler->attached);
	arena_done(&sampler->arena);
}

static bool is_unsupported(int error)
{
	return error == -ENOENT || error == -ENODEV || error == -EOPNOTSUPP || error == -EINVAL;
}

/* Asks for less until the kernel agrees. */
static int open_events(struct sampler *sampler)
{
	const unsigned levels = EXCLUDE_USER | EXCLUDE_KERNEL;

	for (sampler->age = COUNTS_LOST;; detach(sampler)) {
		int r = attach_to_target(sampler);

		if (r == -EINVAL && sampler->age < OLDEST)
			sampler->age++;
		else if (r == -EACCES && !sampler->facts.kernel_refused &&
			 !(sampler->event.encoding.excludes & levels))
			sampler->facts.kernel_refused = true;
		else
			return r;
	}
}

static int explain(const struct sampler *sampler, int error, struct problem *why)
{
	const struct event_state state = { .error = error, .no_pmu = !sampler->pmus.any };
	bool hardware = event_is_hardware(&sampler->event);
	const char *reason = explain_event(&sampler->event, &state);

	if (error == -ENOBUFS)
		reason = "too little memory may be locked; raise ulimit -l, or end other profilers";
	else if (error == -EMFILE)
		reason = "each thread takes a descriptor for each CPU; raise ulimit -n, or profile "
			 "the cgroup";
	else if (error == -ESRCH ||
		 (sampler->target->cgroup_fd >= 0 && target_is_removed(sampler->target)))
		reason = "the target has exited";
	else if (error == -ENOENT && !hardware)
		reason = explain_untracked(error);
	else if (is_unsupported(error) && !hardware)
		reason = "the kernel refuses it; profiles take Linux 5.7 or later";
	else if (is_unsupported(error) && sampler->pmus.any)
		reason = "this CPU or kernel does not offer that; choose another --event";
	return problem_set(why, error, "cannot sample %s: %s", sampler->facts.event, reason);
}

/*
 * Samples of time count one each, so they must stand for equal amounts. Given only a rate, the
 * kernel would begin with a burst for each thread and CPU, and favour threads that often sleep.
 */
static int choose_event(struct sampler *sampler, const char *name, struct problem *why)
{
	int r = event_encode(name, why, &sampler->event.encoding);

	sampler->facts.event = name;
	if (r == 0 && profile_event_is_time(name))
		sampler->period =
			(event_is_hardware(&sampler->event) ? cycles_per_second() : NS_PER_S) /
			sampler->sampling->frequency_hz;
	return r;
}

int sampler_new(struct target *target, const struct sampling *sampling, struct problem *why,
		struct sampler **ret)
{
	long max_hz = sysctl("/proc/sys/kernel/perf_event_max_sample_rate", LONG_MAX);
	CLEANUP(sampler_freep) struct sampler *sampler = NULL;
	int r;

	if (sampling->frequency_hz > max_hz)
		return problem_set(why, -ERANGE,
				   "kernel.perf_event_max_sample_rate allows at most %ld Hz; lower "
				   "--frequency",
				   max_hz);
	if (sampling->stack_kib && ARCH_MACHINE == EM_NONE)
		return problem_set(why, -EOPNOTSUPP, "on this processor, use --unwind fp");

	sampler = calloc(1, sizeof(*sampler));
	if (!sampler)
		return problem_set(why, -ENOMEM, "out of memory");
	sampler->target = target;
	sampler->sampling = sampling;
	sampler->facts.max_chain =
		min_u64(MAX_CHAIN, sysctl("/proc/sys/kernel/perf_event_max_stack", 127));
	core_pmus_read(SYSFS_PMUS, &sampler->pmus);

	r = choose_event(sampler, sampling->event ?: "cycles", why);
	if (r < 0)
		return r;
	r = open_rings(sampler) ?: open_events(sampler);
	if (is_unsupported(r) && !sampling->event && sampler->n_rings > 0) {
		detach(sampler);
		r = choose_event(sampler, "cpu-clock", why) ?: open_events(sampler);
	}
	if (r < 0)
		return explain(sampler, r, why);

	*ret = TAKE_PTR(sampler);
	return 0;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	detach(sampler);
	close_rings(sampler);
	free(sampler->events);
	free(sampler->rings);
	free(sampler->polled);
	free(sampler);
}

const struct sampler_facts *sampler_facts(const struct sampler *sampler)
{
	return &sampler->facts;
}

void sampler_switch(struct sampler *sampler, bool on)
{
	for (size_t i = 0; i < sampler->n_events; i++)
		ioctl(sampler->events[i].fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
		      0);
}

void sampler_wait(struct sampler *sampler, int fd, uint64_t timeout_ns)
{
	for (size_t i = 0; i < sampler->n_rings; i++)
		sampler->polled[i] = (struct pollfd){ sampler->rings[i].fd, POLLIN };
	sampler->polled[sampler->n_rings] = (struct pollfd){ fd, POLLIN };
	poll(sampler->polled, sampler->n_rings + 1,
	     (int)((timeout_ns + NS_PER_MS - 1) / NS_PER_MS));
}

bool sampler_next(struct sampler *sampler, uint64_t until_ns, struct record *ret)
{
	if (sampler->in_hand)
		ring_advance(TAKE_PTR(sampler->in_hand));

	/* What caused a record was written before that record's time, on whichever CPU. */
	for (size_t i = 0; i < sampler->n_rings; i++) {
		uint64_t time_ns = ring_next_time(&sampler->rings[i]);

		if (time_ns < until_ns) {
			until_ns = time_ns;
			sampler->in_hand = &sampler->rings[i];
		}
	}
	if (!sampler->in_hand)
		return false;

	record_decode(ring_peek(sampler->in_hand, sampler->spare), sample_type(sampler), ret);
	ret->time_ns = until_ns;
	ret->cpu = sampler->in_hand->cpu;
	return true;
}

static int by_id(const void *id, const void *event)
{
	uint64_t a = *(const uint64_t *)id, b = ((const struct event *)event)->id;

	return (a > b) - (a < b);
}

size_t sampler_origin(const struct sampler *sampler, uint64_t event_id)
{
	const struct event *event =
		bsearch(&event_id, sampler->events, sampler->n_events, sizeof(*event), by_id);

	return event ? event->origin : 0;
}

uint64_t sampler_count_lost(const struct sampler *sampler)
{
	uint64_t total = 0, value_and_lost[2];

	for (size_t i = 0; i < sampler->n_events; i++)
		if (read(sampler->events[i].fd, value_and_lost, sizeof(value_and_lost)) ==
		    sizeof(value_and_lost))
			total += value_and_lost[1];
	return total;
}

uint64_t sampler_count_due(const struct sampler *sampler)
{
	const struct target *target = sampler->target;
	uint64_t total = 0, value_and_lost[2];

	/* A clock counts on where it may not sample, and so does an unwanted child's event. */
	if (target->cgroup_fd >= 0 || sampler->period == 0 || sampler->facts.kernel_refused ||
	    (sampler->event.encoding.excludes & (EXCLUDE_USER | EXCLUDE_KERNEL)) ||
	    (!target->children && sampler->age > INHERITS_THREADS))
		return 0;
	for (size_t i = 0; i < sampler->n_events; i++)
		if (read(sampler->events[i].fd, value_and_lost, sizeof(value_and_lost)) > 0)
			total += value_and_lost[0];
	return total / sampler->period;
}

bool sampler_target_is_gone(struct sampler *sampler)
{
	if (sampler->target->cgroup_fd >= 0)
		return target_is_removed(sampler->target);

	/* An event hangs up once its thread has exited, and all that inherited it. */
	for (; sampler->n_ended < sampler->n_events; sampler->n_ended++) {
		struct pollfd event = { sampler->events[sampler->n_ended].fd };

		if (poll(&event, 1, 0) <= 0 || !(event.revents & POLLHUP))
			return false;
	}
	return true;
}
