/* SPDX-License-Identifier: MIT */
/* Measures the clock rate by counting the cycles of a short busy loop. */
#include "lib/profiler/perf_sampler.h"

#include <sys/syscall.h>

#include "lib/util/clock.h"
#include "lib/util/file.h"

/* The best of a few rounds counts, since a hypervisor may take the CPU away during one. */
#define ROUNDS 4
#define ROUND_NS (NS_PER_MS / 2)
/* Reading the clock may enter the kernel, whose cycles are not counted, so it must be rare. */
#define SPINS_PER_CLOCK_READ 10000
/* A result below MIN_HZ is a failed measurement, and DEFAULT_HZ is used in its place. */
#define MIN_HZ UINT64_C(100000000)
#define DEFAULT_HZ UINT64_C(3000000000)

/* Returns 0 without a PMU. */
static uint64_t measured_hz(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
		.exclude_kernel = true,
	};
	CLEANUP(closep)
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	struct {
		uint64_t cycles, ns;
	} before = {}, after;
	uint64_t best = 0;

	for (int i = 0; fd >= 0 && i < ROUNDS; i++) {
		for (uint64_t end_ns = monotonic_ns() + ROUND_NS; monotonic_ns() < end_ns;)
			for (volatile int j = 0; j < SPINS_PER_CLOCK_READ; j++)
				continue;
		if (read(fd, &after, sizeof(after)) != sizeof(after))
			break;
		if (after.ns > before.ns)
			best = max_u64(best, (after.cycles - before.cycles) * NS_PER_S /
						     (after.ns - before.ns));
		before = after;
	}
	return best;
}

uint64_t perf_sampler_cpu_hz(void)
{
	uint64_t hz = measured_hz();
	long khz;

	/* The measurement is too low if the CPU has only just left a power-saving state. */
	if (file_read_long(AT_FDCWD, "/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq",
			   &khz) == 0)
		hz = max_u64(hz, (uint64_t)khz * 1000);
	return hz < MIN_HZ ? DEFAULT_HZ : hz;
}
