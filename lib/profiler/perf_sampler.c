/* SPDX-License-Identifier: MIT */
/* Opens a ring buffer for each CPU, and sampling events for a cgroup or for each thread. */
#include "lib/profiler/perf_sampler.h"

#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "lib/perf/events.h"
#include "lib/perf/explain.h"
#include "lib/profiler/capabilities.h"
#include "lib/profiler/output/profile.h"
#include "lib/profiler/perf_ring.h"
#include "lib/profiler/unwind.h"
#include "lib/util/clock.h"
#include "lib/util/file.h"

/* The smallest ring holds two of the largest records. The limits above it bound locked memory. */
#define MIN_RING_BYTES (128 << 10)
#define MAX_RING_BYTES (16 << 20)
#define MAX_BYTES_OF_ALL_RINGS (256 << 20)
/* The default of the sysctl that limits a call chain. */
#define DEFAULT_MAX_STACK 127
/* A process that starts threads all the time would have new ones in every listing. */
#define MAX_LISTINGS 8

/* The newest feature of perf_event_open() that the kernel supports. */
enum perf_sampler_kernel {
	KERNEL_COUNTS_LOST,	 /* 6.0 */
	KERNEL_INHERITS_THREADS, /* 5.13 */
	KERNEL_OLDEST,
};

struct perf_sampler_event {
	int fd;
	uint64_t id;	  /* rises with each one */
	size_t event_set; /* the same for all CPUs' events of one thread */
};

struct perf_sampler {
	struct profile_target *target;
	unsigned frequency_hz;
	struct perf_sampler_info info;
	struct counted_event event;
	struct cpu_pmus pmus;
	enum perf_sampler_kernel kernel;
	uint64_t period; /* events for each sample; 0 has the kernel vary it to keep the rate */

	struct perf_ring *rings, *current_ring;
	struct pollfd *polled; /* one more than there are rings */
	size_t n_rings;

	struct perf_sampler_event *events;
	size_t n_events, n_ended;
	struct intern_entry *attached; /* by thread id */
	struct arena arena;

	uint64_t spare[PERF_RING_MAX_RECORD_BYTES / 8];
};

DEFINE_CLEANUP(struct perf_sampler *, perf_sampler_free)

static long sysctl(const char *path, long fallback)
{
	long value;

	return file_read_long(AT_FDCWD, path, &value) < 0 ? fallback : value;
}

static void close_rings(struct perf_sampler *sampler)
{
	while (sampler->n_rings > 0)
		perf_ring_done(&sampler->rings[--sampler->n_rings]);
}

static int open_rings_of_size(struct perf_sampler *sampler, const struct cpu_mask *cpus,
			      size_t size)
{
	CPU_MASK_FOREACH (cpu, cpus) {
		int r = perf_ring_init(cpu, size, &sampler->rings[sampler->n_rings]);

		if (r < 0) {
			close_rings(sampler);
			return r;
		}
		sampler->n_rings++;
	}
	sampler->info.ring_bytes = size;
	return 0;
}

/* Leaves room for half a second of the largest samples, whatever size of stack is copied. */
static size_t choose_ring_bytes(const struct perf_sampler *sampler, size_t n_cpus)
{
	size_t sample_bytes = sampler->info.stack_kib ? PERF_RING_MAX_RECORD_BYTES :
							sampler->info.max_chain * sizeof(uint64_t);
	size_t size = 4 * MIN_RING_BYTES;

	while (size < sampler->frequency_hz * sample_bytes / 2 && size < MAX_RING_BYTES &&
	       2 * size * n_cpus <= MAX_BYTES_OF_ALL_RINGS)
		size *= 2;
	return size;
}

static int open_rings(struct perf_sampler *sampler)
{
	struct cpu_mask cpus;
	size_t n_cpus = 0, size;
	int r = cpu_mask_read("online", &cpus);

	if (r < 0)
		return r;
	CPU_MASK_FOREACH (cpu, &cpus)
		n_cpus++;
	sampler->rings = xcalloc(n_cpus + 1, sizeof(*sampler->rings));
	sampler->polled = xcalloc(n_cpus + 1, sizeof(*sampler->polled));

	/* Locked memory is shared with the user's other profilers. */
	size = sampler->info.wanted_ring_bytes = choose_ring_bytes(sampler, n_cpus);
	while ((r = open_rings_of_size(sampler, &cpus, size)) == -ENOBUFS && size > MIN_RING_BYTES)
		size /= 2;
	return r;
}

static uint64_t sample_type(const struct perf_sampler *sampler)
{
	return PERF_RECORD_BASIC_FIELDS | (sampler->info.stack_kib ? PERF_RECORD_STACK_FIELDS : 0) |
	       (sampler->target->cgroup_fd >= 0 ? PERF_SAMPLE_CGROUP : 0);
}

static void add_sampling(const struct perf_sampler *sampler, struct perf_event_attr *attr)
{
	attr->disabled = true;
	attr->freq = sampler->period == 0;
	attr->sample_period = sampler->period ?: sampler->frequency_hz;
	attr->sample_type = sample_type(sampler);
	attr->sample_max_stack = sampler->info.max_chain;
	attr->exclude_kernel |= sampler->info.kernel_refused;
	attr->exclude_callchain_kernel = attr->exclude_kernel;
	attr->read_format = sampler->kernel <= KERNEL_COUNTS_LOST ? PERF_FORMAT_LOST : 0;
	attr->use_clockid = true;
	attr->clockid = CLOCK_MONOTONIC;
	attr->sample_id_all = attr->mmap = attr->mmap2 = attr->comm = attr->task = true;

	if (sampler->info.stack_kib) {
		attr->sample_regs_user = ARCH_SAMPLED_REGISTERS;
		attr->sample_stack_user = sampler->info.stack_kib << 10;
	}
	if (sampler->target->cgroup_fd < 0) {
		attr->inherit = true;
		attr->inherit_thread =
			!sampler->target->children && sampler->kernel <= KERNEL_INHERITS_THREADS;
	}
}

/* Opens the event for a thread or a cgroup's descriptor. Returns a descriptor or an error. */
static int open_event(const struct perf_sampler *sampler, int pid_or_fd, int cpu)
{
	unsigned long flags = sampler->target->cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0;
	int r = 0;

	for (int name_pmu = sampler->pmus.n > 1; name_pmu >= 0; name_pmu--) {
		struct perf_event_attr attr;

		if (event_attr(&sampler->event, &sampler->pmus, cpu, name_pmu, &attr) < 0)
			return -EXDEV;
		add_sampling(sampler, &attr);
		r = (int)syscall(SYS_perf_event_open, &attr, pid_or_fd, cpu, -1,
				 flags | PERF_FLAG_FD_CLOEXEC);
		if (r >= 0)
			break;
		r = last_error();
	}
	return r;
}

static int attach(struct perf_sampler *sampler, int pid_or_fd)
{
	size_t event_set = sampler->n_events;

	sampler->events = xreallocarray(sampler->events, event_set + sampler->n_rings,
					sizeof(*sampler->events));

	for (const struct perf_ring *ring = sampler->rings;
	     ring < sampler->rings + sampler->n_rings; ring++) {
		struct perf_sampler_event *event = &sampler->events[sampler->n_events];
		int fd = open_event(sampler, pid_or_fd, ring->cpu);

		/* The event is for another kind of core. */
		if (fd == -EXDEV)
			continue;
		if (fd < 0)
			return fd;

		*event = (struct perf_sampler_event){ .fd = fd, .event_set = event_set };
		sampler->n_events++;
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
		    ioctl(fd, PERF_EVENT_IOC_ID, &event->id) < 0)
			return last_error();
	}
	return sampler->n_events > event_set ? 0 : -EOPNOTSUPP;
}

static int attach_to_thread(struct perf_sampler *sampler, uint32_t tid)
{
	bool is_new;
	int r;

	intern(&sampler->attached, &sampler->arena, &tid, sizeof(tid), 0, &is_new);
	r = is_new ? attach(sampler, (int)tid) : 0;
	return r == -ESRCH ? 0 : r;
}

static int attach_to_target(struct perf_sampler *sampler)
{
	if (sampler->target->cgroup_fd >= 0)
		return attach(sampler, sampler->target->cgroup_fd);

	/* A thread whose parent had no events yet inherits none, so look until none is new. */
	for (int i = 0; i < MAX_LISTINGS; i++) {
		size_t before = sampler->n_events;
		int r = profile_target_list_threads(sampler->target);

		for (size_t j = 0; r == 0 && j < sampler->target->n_threads; j++)
			r = attach_to_thread(sampler, sampler->target->threads[j].tid);
		if (r < 0)
			return r;
		if (sampler->n_events == before)
			break;
	}
	return sampler->n_events > 0 ? 0 : -ESRCH;
}

static void detach(struct perf_sampler *sampler)
{
	while (sampler->n_events > 0)
		close(sampler->events[--sampler->n_events].fd);
	sampler->attached = NULL;
	arena_done(&sampler->arena);
}

static bool is_unsupported(int error)
{
	return error == -ENOENT || error == -ENODEV || error == -EOPNOTSUPP || error == -EINVAL;
}

/* Opens the events, and drops one feature after another until the kernel accepts them. */
static int open_events(struct perf_sampler *sampler)
{
	const unsigned levels = EVENT_EXCLUDE_USER | EVENT_EXCLUDE_KERNEL;

	for (sampler->kernel = KERNEL_COUNTS_LOST;; detach(sampler)) {
		int r = attach_to_target(sampler);

		if (r == -EINVAL && sampler->kernel < KERNEL_OLDEST)
			sampler->kernel++;
		else if (r == -EACCES && !sampler->info.kernel_refused &&
			 !(sampler->event.encoding.excludes & levels))
			sampler->info.kernel_refused = true;
		else
			return r;
	}
}

static int explain(const struct perf_sampler *sampler, int error, struct problem *why)
{
	const struct engine_event_state state = { .error = error, .no_pmu = !sampler->pmus.any };
	bool hardware = event_is_hardware(&sampler->event);
	const char *reason = explain_event(&sampler->event, &state);
	uint64_t missing = capabilities_missing(CAPABILITIES_TO_SAMPLE | CAPABILITIES_TO_OPEN |
						CAPABILITIES_TO_NAME_KERNEL);

	if ((error == -EACCES || error == -EPERM) && missing)
		return problem_set(
			why, error, "cannot sample %s: not permitted; %s%s", sampler->info.event,
			capabilities_remedy(missing).text,
			error == -EPERM ? ", and let any seccomp filter pass perf_event_open" : "");
	if (error == -ENOBUFS)
		reason = "too little memory may be locked; raise ulimit -l, or end other profilers";
	else if (error == -EMFILE)
		reason = "each thread takes a descriptor for each CPU; raise ulimit -n, or profile "
			 "the cgroup";
	else if (error == -ESRCH ||
		 (sampler->target->cgroup_fd >= 0 && profile_target_is_removed(sampler->target)))
		reason = "the target has exited";
	else if (error == -ENOENT && !hardware)
		reason = explain_untracked(error);
	else if (is_unsupported(error) && !hardware)
		reason = "the kernel refuses it; profiles take Linux 5.7 or later";
	else if (is_unsupported(error) && sampler->pmus.any)
		reason = "this CPU or kernel does not offer that; choose another --event";
	return problem_set(why, error, "cannot sample %s: %s", sampler->info.event, reason);
}

/*
 * Gives an event that measures time a fixed period, since each of its samples counts as one. With
 * only a frequency, the kernel would begin with a burst of samples for each thread and CPU, and
 * favour threads that often sleep.
 */
static int choose_event(struct perf_sampler *sampler, const char *name, struct problem *why)
{
	int r = event_encode(name, why, &sampler->event.encoding);

	sampler->info.event = name;
	sampler->event.name = (char *)name;
	if (r == 0 && profile_event_is_time(name))
		sampler->period =
			(event_is_hardware(&sampler->event) ? perf_sampler_cpu_hz() : NS_PER_S) /
			sampler->frequency_hz;
	return r;
}

int perf_sampler_new(struct profile_target *target, const struct perf_sampler_options *sampling,
		     struct problem *why, struct perf_sampler_info *ret_info,
		     struct perf_sampler **ret)
{
	long max_hz = sysctl("/proc/sys/kernel/perf_event_max_sample_rate", LONG_MAX);
	CLEANUP(perf_sampler_freep) struct perf_sampler *sampler = NULL;
	int r;

	if (sampling->frequency_hz > max_hz)
		return problem_set(why, -ERANGE,
				   "kernel.perf_event_max_sample_rate allows at most %ld Hz; lower "
				   "--frequency",
				   max_hz);
	if (sampling->stack_kib && ARCH_MACHINE == EM_NONE)
		return problem_set(why, -EOPNOTSUPP, "on this processor, use --unwind fp");

	sampler = xcalloc(1, sizeof(*sampler));
	sampler->target = target;
	sampler->frequency_hz = sampling->frequency_hz;
	sampler->info.stack_kib = sampling->stack_kib;
	sampler->info.max_chain =
		min_u64(UNWIND_MAX_FRAMES,
			sysctl("/proc/sys/kernel/perf_event_max_stack", DEFAULT_MAX_STACK));
	cpu_pmus_read(CPU_PMUS_FOLDER, &sampler->pmus);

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

	*ret_info = sampler->info;
	*ret = TAKE_PTR(sampler);
	return 0;
}

void perf_sampler_free(struct perf_sampler *sampler)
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

void perf_sampler_enable(struct perf_sampler *sampler, bool on)
{
	for (size_t i = 0; i < sampler->n_events; i++)
		ioctl(sampler->events[i].fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
		      0);
}

void perf_sampler_wait(struct perf_sampler *sampler, int fd, uint64_t timeout_ns)
{
	for (size_t i = 0; i < sampler->n_rings; i++)
		sampler->polled[i] = (struct pollfd){ sampler->rings[i].fd, POLLIN };
	sampler->polled[sampler->n_rings] = (struct pollfd){ fd, POLLIN };
	poll(sampler->polled, sampler->n_rings + 1,
	     (int)((timeout_ns + NS_PER_MS - 1) / NS_PER_MS));
}

bool perf_sampler_next(struct perf_sampler *sampler, uint64_t until_ns, struct perf_record *ret)
{
	if (sampler->current_ring)
		perf_ring_advance(TAKE_PTR(sampler->current_ring));

	/* A record's cause was written before its time, on whichever CPU, so the order is safe. */
	for (size_t i = 0; i < sampler->n_rings; i++) {
		uint64_t time_ns = perf_ring_next_time(&sampler->rings[i]);

		if (time_ns < until_ns) {
			until_ns = time_ns;
			sampler->current_ring = &sampler->rings[i];
		}
	}
	if (!sampler->current_ring)
		return false;

	perf_record_decode(perf_ring_peek(sampler->current_ring, sampler->spare),
			   sample_type(sampler), ret);
	ret->time_ns = until_ns;
	ret->cpu = sampler->current_ring->cpu;
	return true;
}

static int by_id(const void *id, const void *event)
{
	uint64_t a = *(const uint64_t *)id, b = ((const struct perf_sampler_event *)event)->id;

	return (a > b) - (a < b);
}

size_t perf_sampler_event_set(const struct perf_sampler *sampler, uint64_t event_id)
{
	const struct perf_sampler_event *event =
		bsearch(&event_id, sampler->events, sampler->n_events, sizeof(*event), by_id);

	return event ? event->event_set : 0;
}

void perf_sampler_count(const struct perf_sampler *sampler, uint64_t *ret_lost,
			uint64_t *ret_expected)
{
	const struct profile_target *target = sampler->target;
	uint64_t total = 0;

	*ret_lost = *ret_expected = 0;
	for (size_t i = 0; i < sampler->n_events; i++) {
		uint64_t value_and_lost[2] = {};

		if (read(sampler->events[i].fd, value_and_lost, sizeof(value_and_lost)) < 0)
			continue;
		total += value_and_lost[0];
		*ret_lost += value_and_lost[1];
	}

	/* The total is too high if it includes excluded modes or unwanted child processes. */
	if (target->cgroup_fd < 0 && sampler->period > 0 && !sampler->info.kernel_refused &&
	    !(sampler->event.encoding.excludes & (EVENT_EXCLUDE_USER | EVENT_EXCLUDE_KERNEL)) &&
	    (target->children || sampler->kernel <= KERNEL_INHERITS_THREADS))
		*ret_expected = total / sampler->period;
}

bool perf_sampler_target_is_gone(struct perf_sampler *sampler)
{
	if (sampler->target->cgroup_fd >= 0)
		return profile_target_is_removed(sampler->target);

	/* An event hangs up once its thread and all that inherited the event have exited. */
	for (; sampler->n_ended < sampler->n_events; sampler->n_ended++) {
		struct pollfd event = { sampler->events[sampler->n_ended].fd };

		if (poll(&event, 1, 0) <= 0 || !(event.revents & POLLHUP))
			return false;
	}
	return true;
}
