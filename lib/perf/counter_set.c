/* SPDX-License-Identifier: MIT */
/* Opens, reads and pauses groups of perf counters. */
#include "lib/perf/counter_set.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "lib/util/alloc.h"

#define READ_FORMAT                                                            \
	(PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED | \
	 PERF_FORMAT_TOTAL_TIME_RUNNING)

struct counter_group_reading {
	uint64_t n;
	uint64_t enabled_ns;
	uint64_t running_ns;
	struct {
		uint64_t value, id;
	} members[MAX_EVENTS];
};

static int open_attr(struct perf_event_attr *attr, int cpu, int cgroup_fd, int leader_fd)
{
	unsigned long flags = PERF_FLAG_FD_CLOEXEC | (cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0);
	long fd = syscall(SYS_perf_event_open, attr, cgroup_fd, cpu, leader_fd, flags);

	return fd < 0 ? last_error() : (int)fd;
}

static int open_event(const struct counted_event *event, const struct cpu_pmus *pmus, int cpu,
		      int cgroup_fd, int leader_fd, bool disabled)
{
	int r = 0;

	/* An older kernel refuses an event that names its PMU, and finds the PMU from the CPU. */
	for (int name_pmu = pmus->n > 1; name_pmu >= 0; name_pmu--) {
		struct perf_event_attr attr;

		r = event_attr(event, pmus, cpu, name_pmu, &attr);
		if (r < 0)
			break;

		attr.disabled = disabled;
		attr.read_format = READ_FORMAT;
		r = open_attr(&attr, cpu, cgroup_fd, leader_fd);
		if (r != -ENOENT && r != -EINVAL)
			break;
	}
	return r;
}

static int leader_for(const struct counter_set *set, int i)
{
	const struct counted_event *items = set->events->items;

	for (int j = 0; j < i; j++)
		if ((set->open & BIT(j)) && items[j].group == items[i].group)
			return j;
	return i;
}

static void open_counter(struct counter_set *set, int i, const struct cpu_pmus *pmus, int cpu,
			 int cgroup_fd)
{
	const struct counted_event *event = &set->events->items[i];
	int leader = leader_for(set, i);
	/* A group is enabled once complete, so that its members cover the same time. */
	int fd = open_event(event, pmus, cpu, cgroup_fd,
			    leader == i ? -1 : set->counters[leader].fd, leader == i);

	/* A PMU with too few counters for the group can still multiplex its events. */
	if (fd == -EINVAL && leader != i) {
		leader = i;
		fd = open_event(event, pmus, cpu, cgroup_fd, -1, true);
	}
	set->counters[i].fd = fd;
	if (fd < 0)
		return;
	set->counters[i].leader = leader;
	set->counters[leader].members |= BIT(i);
	set->open |= BIT(i);
}

struct counter_set *counter_set_new(const struct event_list *events, const struct cpu_pmus *pmus,
				    event_mask wanted, int cpu, int cgroup_fd)
{
	struct counter_set *set = xcalloc(1, sizeof(*set) + events->n * sizeof(set->counters[0]));

	set->events = events;
	for (int i = 0; i < (int)events->n; i++) {
		set->counters[i].fd = -1;
		if (wanted & BIT(i))
			open_counter(set, i, pmus, cpu, cgroup_fd);
	}
	for (size_t i = 0; i < events->n; i++)
		if (set->counters[i].members)
			ioctl(set->counters[i].fd, PERF_EVENT_IOC_ENABLE, 0);
	return set;
}

void counter_set_free(struct counter_set *set)
{
	if (!set)
		return;
	for (size_t i = 0; i < set->events->n; i++)
		closep(&set->counters[i].fd);
	free(set);
}

static int read_group(int fd, struct counter_group_reading *ret)
{
	ssize_t size = read(fd, ret, sizeof(*ret));

	if (size < 0)
		return last_error();
	return (size_t)size > offsetof(struct counter_group_reading, members) ? 0 : -EIO;
}

static int read_members(const struct counter_set *set, size_t leader, struct counter_reading *ret)
{
	struct counter_group_reading group;
	size_t position = 0;
	uint64_t leader_id;
	int r;

	r = read_group(set->counters[leader].fd, &group);
	if (r < 0)
		return r;
	leader_id = group.members[0].id;

	for (size_t i = leader; i < set->events->n; i++) {
		if (!(set->counters[leader].members & BIT(i)))
			continue;

		/* A group splits when its CPU goes offline, and each event keeps its count. */
		if (position == group.n) {
			r = read_group(set->counters[i].fd, &group);
			if (r < 0)
				return r;
			/* Linux 5.10 returns the former leader's count instead. */
			if (group.members[0].id == leader_id)
				return -ESTALE;
			position = 0;
		}
		ret[i] = (struct counter_reading){ group.members[position++].value,
						   group.enabled_ns, group.running_ns };
	}
	return 0;
}

int counter_set_read(const struct counter_set *set, struct counter_reading ret[MAX_EVENTS])
{
	for (size_t i = 0; i < set->events->n; i++) {
		int r = set->counters[i].members ? read_members(set, i, ret) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

void counter_set_advance(struct counter_set *set, const struct counter_reading now[MAX_EVENTS],
			 struct counter_reading sums[MAX_EVENTS])
{
	int on = __builtin_ffs((int)(set->open & ~set->paused)) - 1;
	uint64_t paused_ns =
		on < 0 ? 0 : saturating_sub(now[on].enabled_ns, set->counters[on].last.enabled_ns);

	for (size_t i = 0; i < set->events->n; i++) {
		struct counter_reading *last = &set->counters[i].last;

		if (!(set->open & BIT(i)))
			continue;

		/* A member that leaves its group changes from the leader's times to its own. */
		struct counter_reading advance = {
			saturating_sub(now[i].value, last->value),
			saturating_sub(now[i].enabled_ns, last->enabled_ns),
			saturating_sub(now[i].running_ns, last->running_ns)
		};
		if (set->paused & BIT(i))
			advance.enabled_ns = max_u64(advance.enabled_ns, paused_ns);
		counter_reading_add(&sums[i], advance);
		*last = now[i];
	}
}

int counter_set_collect(struct counter_set *set, struct counter_reading *sums)
{
	struct counter_reading now[MAX_EVENTS] = {};
	int r = counter_set_read(set, now);

	if (r == 0)
		counter_set_advance(set, now, sums);
	return r;
}

void counter_set_pause(struct counter_set *set, event_mask leaders)
{
	event_mask paused = 0;

	for (size_t i = 0; (leaders || set->paused) && i < set->events->n; i++) {
		event_mask group = set->counters[i].members;
		bool pause = (leaders & group & BIT(i)) && group != BIT(i) &&
			     (paused | group) != set->open;

		if (pause)
			paused |= group;
		if (group && pause != !!(set->paused & group))
			ioctl(set->counters[i].fd,
			      pause ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE, 0);
	}
	set->paused = paused;
}

/*
 * The kernel refuses a group that could never be on the PMU at once. On Arm it overlooks a disabled
 * event, so these are enabled. An event that does not even open alone takes no counter.
 */
static bool fit_together(const struct event_list *events, event_mask wanted,
			 const struct cpu_pmus *pmus, int cpu)
{
	static const struct counted_event watchdog = {
		.encoding = { PERF_TYPE_HARDWARE, { PERF_COUNT_HW_CPU_CYCLES } }
	};
	int fds[MAX_EVENTS + 1], n = 0;
	bool fits = true;

	for (size_t i = 0; fits && i <= events->n; i++) {
		const struct counted_event *event = i < events->n ? &events->items[i] : &watchdog;

		if (i < events->n ? !(wanted & BIT(i)) : !pmus->has_watchdog || n == 0)
			continue;
		fds[n] = open_event(event, pmus, cpu, -1, n > 0 ? fds[0] : -1, false);
		if (fds[n] < 0 && n > 0) {
			fds[n] = open_event(event, pmus, cpu, -1, -1, true);
			fits = fds[n] < 0;
		}
		n += fds[n] >= 0;
	}
	while (n > 0)
		close(fds[--n]);
	return fits;
}

struct counter_fit counter_set_fit(const struct event_list *events, const struct cpu_pmus *pmus,
				   int cpu)
{
	event_mask hardware = cpu < 0 ? 0 : event_list_hardware(events), left_out = 0;

	for (size_t i = events->n; !fit_together(events, hardware & ~left_out, pmus, cpu);) {
		while (i > 0 && !events->items[i - 1].optional)
			i--;
		if (i == 0)
			return (struct counter_fit){ .takes_turns = true };
		left_out |= BIT(--i);
	}
	return (struct counter_fit){ left_out };
}

int counter_probe(int cgroup_fd)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = true,
	};
	CLEANUP(closep) int fd = open_attr(&attr, sched_getcpu(), cgroup_fd, -1);

	return fd < 0 ? fd : 0;
}
