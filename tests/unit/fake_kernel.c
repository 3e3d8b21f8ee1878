/* SPDX-License-Identifier: MIT */
/* Stands in for perf_event_open() and the calls on its descriptors, sysfs and the clock. */
#include "tests/unit/fake_kernel.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/perf/charge_loader.h"

#define MAX_FDS 1024

/* The index is the descriptor, which is a real one of /dev/null so that leaks show. */
static struct fake_counter {
	bool open, enabled, frozen, hardware;
	int cpu, leader, former_leader;
	uint32_t config;
	uint64_t cgroup; /* 0 for the host */
	uint64_t serial;
	struct counter_reading reading;
} counters[MAX_FDS];

static uint64_t now_ns, last_serial;

struct fake_kernel kernel;

void kernel_boot(const char *online)
{
	memset(counters, 0, sizeof(counters));
	kernel = (struct fake_kernel){ .pmus.any = true };
	now_ns = 1000 * SECOND;
	kernel_set_online(online);
}

void kernel_set_online(const char *online)
{
	assert_ok(cpu_mask_parse(online, &kernel.online));
	for (int fd = 0; fd < MAX_FDS; fd++)
		if (!cpu_mask_has(&kernel.online, counters[fd].cpu)) {
			if (!TAKE(counters[fd].frozen, true))
				counters[fd].former_leader = counters[fd].leader;
			counters[fd].leader = fd;
		}
}

static void advance(struct fake_counter *c, uint64_t value, uint64_t ns)
{
	const struct fake_counter *leader = &counters[c->leader];
	bool runs = !leader->hardware || !(kernel.starved_events & BIT(leader->config));

	if (c->hardware && (kernel.filtered_events & BIT(c->config)))
		value = 0;
	if (leader->enabled && !c->frozen)
		counter_reading_add(&c->reading,
				    (struct counter_reading){ runs * value, ns, runs * ns });
}

void kernel_pass(uint64_t ns)
{
	now_ns += ns;
	for (struct fake_counter *c = counters; c < counters + MAX_FDS; c++)
		if (c->open && !c->cgroup)
			advance(c, 0, ns);
}

void kernel_run(const char *cgroup, int cpu, uint64_t cycles, uint64_t instructions)
{
	uint64_t id = inode_of(cgroup), above = inode_of(textf("%s/..", cgroup).text);
	bool is_counted = false;

	for (struct fake_counter *c = counters; c < counters + MAX_FDS; c++)
		is_counted |= c->open && c->cgroup == id;
	for (struct fake_counter *c = counters; c < counters + MAX_FDS; c++)
		if (c->open && c->cpu == cpu &&
		    (!c->cgroup || c->cgroup == id || c->cgroup == above)) {
			bool is_cycles = c->hardware && c->config == PERF_COUNT_HW_CPU_CYCLES;
			bool halved = kernel.takes_turns && c->hardware && is_counted;

			advance(c, (is_cycles ? cycles : instructions) >> halved,
				c->cgroup ? MS : 0);
			c->reading.running_ns -= halved ? MS / 2 : 0;
		}
	kernel.busy_time.user_ns += MS;
	kernel_pass(MS);
}

static int hardware_counters(int leader)
{
	int n = 0;

	for (struct fake_counter *c = counters; c < counters + MAX_FDS; c++)
		n += c->open && c->hardware && (leader < 0 || c->leader == leader);
	return n;
}

int kernel_hardware_counters(void)
{
	return hardware_counters(-1);
}

uint64_t kernel_counted_cpus(void)
{
	uint64_t cpus = 0;

	for (struct fake_counter *c = counters; c < counters + MAX_FDS; c++)
		if (c->open)
			cpus |= BIT(c->cpu);
	return cpus;
}

static int refusal(const struct perf_event_attr *attr, const struct fake_counter *c)
{
	if (kernel.open_error || !cpu_mask_has(&kernel.online, c->cpu))
		return kernel.open_error ?: ENODEV;
	if (c->cgroup && kernel.cgroup_error)
		return kernel.cgroup_error;
	if (!c->hardware)
		return 0;
	if ((kernel.unsupported_events & BIT(c->config)) ||
	    (kernel.refuses_pmu_names && attr->config >> 32))
		return ENOENT;
	if (kernel.has_mediated_guest && !attr->exclude_guest)
		return EOPNOTSUPP;
	if (kernel.n_counters && c->leader >= 0 &&
	    hardware_counters(c->leader) >= kernel.n_counters)
		return EINVAL;
	return kernel.refuses_groups && c->leader >= 0 ? EINVAL : kernel.hardware_error;
}

static int open_counter(const struct perf_event_attr *attr, int cgroup_fd, int cpu, int leader)
{
	struct fake_counter c = {
		.open = true,
		.enabled = !attr->disabled,
		.hardware = attr->type != PERF_TYPE_SOFTWARE,
		.cpu = cpu,
		.leader = leader,
		.config = attr->config % 64,
		.serial = ++last_serial,
	};
	struct stat st;
	int fd;

	if (cgroup_fd >= 0) {
		assert_ok(fstat(cgroup_fd, &st));
		c.cgroup = st.st_ino;
	}
	errno = refusal(attr, &c);
	if (errno)
		return -1;

	fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	expect(fd >= 0 && fd < MAX_FDS, "no room for another counter");
	c.leader = leader < 0 ? fd : leader;
	counters[fd] = c;
	return fd;
}

static bool is_counter(int fd)
{
	return fd >= 0 && fd < MAX_FDS && counters[fd].open;
}

/* The members of a group come in the order of their opening. */
static ssize_t read_group(int fd, uint64_t *words, size_t size)
{
	size_t n = 0;

	kernel_pass(1);
	if (kernel.keeps_leaders && counters[fd].frozen)
		fd = counters[fd].former_leader;
	words[1] = counters[fd].reading.enabled_ns;
	words[2] = counters[fd].reading.running_ns;
	for (struct fake_counter *c = counters; c < counters + MAX_FDS; c++)
		if (c->open && c->leader == fd) {
			size_t position = 3;

			for (struct fake_counter *other = counters; other < counters + MAX_FDS;
			     other++)
				if (other->open && other->leader == fd)
					position += other->serial < c->serial ? 2 : 0;
			expect(position + 1 < size / sizeof(*words),
			       "the buffer is too small for the group");
			words[position] = c->reading.value;
			words[position + 1] = c->serial;
			n++;
		}
	words[0] = n;
	return (ssize_t)((3 + 2 * n) * sizeof(*words));
}

long fake_syscall(long number, ...) WRAPS(syscall);
long fake_syscall(long number, ...)
{
	va_list arguments;

	if (number == SYS_openat2) {
		errno = ENOSYS;
		return -1;
	}
	assert_int_equal(number, SYS_perf_event_open);
	va_start(arguments, number);
	const struct perf_event_attr *attr = va_arg(arguments, struct perf_event_attr *);
	int cgroup_fd = va_arg(arguments, int);
	int cpu = va_arg(arguments, int);
	int leader = va_arg(arguments, int);
	unsigned long flags = va_arg(arguments, unsigned long);
	va_end(arguments);

	assert_int_equal(flags, PERF_FLAG_FD_CLOEXEC | (cgroup_fd < 0 ? 0 : PERF_FLAG_PID_CGROUP));
	if (kernel.busy)
		kernel_run(kernel.busy, 0, 7, 7);
	return open_counter(attr, cgroup_fd, cpu, leader);
}

ssize_t real_read(int fd, void *buffer, size_t size) REAL(read);
ssize_t fake_read(int fd, void *buffer, size_t size) WRAPS(read);
ssize_t fake_read(int fd, void *buffer, size_t size)
{
	if (!is_counter(fd))
		return real_read(fd, buffer, size);
	errno = EIO;
	return kernel.unreadable_cpus & BIT(counters[fd].cpu) ? -1 : read_group(fd, buffer, size);
}

/* What _FORTIFY_SOURCE makes of some reads. */
ssize_t fake_read_checked(int fd, void *buffer, size_t size, size_t room) WRAPS(__read_chk);
ssize_t fake_read_checked(int fd, void *buffer, size_t size, size_t room)
{
	assert_true(size <= room);
	return fake_read(fd, buffer, size);
}

int real_close(int fd) REAL(close);
int fake_close(int fd) WRAPS(close);
int fake_close(int fd)
{
	if (is_counter(fd))
		counters[fd].open = false;
	return real_close(fd);
}

int real_ioctl(int fd, unsigned long request, ...) REAL(ioctl);
int fake_ioctl(int fd, unsigned long request, ...) WRAPS(ioctl);
int fake_ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	int r = 0;

	va_start(arguments, request);
	if (is_counter(fd) && request == PERF_EVENT_IOC_ENABLE)
		counters[fd].enabled = true;
	else
		r = real_ioctl(fd, request, va_arg(arguments, void *));
	va_end(arguments);
	return r;
}

int fake_clock_gettime(clockid_t clock, struct timespec *ret) WRAPS(clock_gettime);
int fake_clock_gettime(clockid_t clock, struct timespec *ret)
{
	kernel_pass(kernel.clock_step_ns ?: 1);
	*ret = (struct timespec){ (time_t)(now_ns / SECOND), (long)(now_ns % SECOND) };
	return 0;
}

/* Their names on 32-bit systems that have a 64-bit time_t. */
__typeof__(fake_ioctl) fake_ioctl64 WRAPS(__ioctl_time64) __attribute__((alias("__wrap_ioctl")));
__typeof__(fake_clock_gettime) fake_clock_gettime64 WRAPS(__clock_gettime64)
	__attribute__((alias("__wrap_clock_gettime")));

int fake_cpu_mask_read(const char *which, struct cpu_mask *ret) WRAPS(cpu_mask_read);
int fake_cpu_mask_read(const char *which, struct cpu_mask *ret)
{
	*ret = (struct cpu_mask){ { streq(which, "possible") ? BIT(FAKE_CPUS) - 1 : 0 } };
	return 0;
}

int fake_cpu_mask_reread(const char *which, int *fd, struct cpu_mask *ret) WRAPS(cpu_mask_reread);
int fake_cpu_mask_reread(const char *which, int *fd, struct cpu_mask *ret)
{
	*ret = kernel.online;
	return 0;
}

void fake_core_pmus_read(const char *folder, struct cpu_pmus *ret) WRAPS(cpu_pmus_read);
void fake_core_pmus_read(const char *folder, struct cpu_pmus *ret)
{
	*ret = kernel.pmus;
}

struct cpu_busy fake_busy_read(const char *path, const struct cpu_mask *cpus) WRAPS(cpu_busy_read);
struct cpu_busy fake_busy_read(const char *path, const struct cpu_mask *cpus)
{
	return kernel.busy_time;
}

#ifdef ENABLE_BPF
/* This is weak, so that a test of the bpf engine can bring its own. */
__typeof__(charge_loader_init) fake_loader_init WRAPS(charge_loader_init) __attribute__((weak));
int fake_loader_init(struct charge_loader *loader, const struct charge_loader_options *options,
		     struct problem *why)
{
	return problem_set(why, -EINVAL, "the verifier rejects the bpf program");
}
#endif
