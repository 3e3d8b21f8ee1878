/* SPDX-License-Identifier: MIT */
/* Clocks that are ahead of the kernel's, or behind them, by as much as the test says. */
#include <dlfcn.h>
#include <semaphore.h>
#include <sys/syscall.h>

#include "lib/util/clock.h"
#include "lib/util/util.h"
#include "tests/faults/control.h"

#define POLL_NS (10 * NS_PER_MS)

static uint64_t ns_of(const struct timespec *time)
{
	return time->tv_sec * NS_PER_S + time->tv_nsec;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

static int64_t shift_ns(clockid_t clock)
{
	if (fault_control && clock == CLOCK_REALTIME)
		return fault_control->wall_shift_ns;
	return fault_control && clock == CLOCK_MONOTONIC ? fault_control->monotonic_shift_ns : 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
INTERPOSE int clock_gettime(clockid_t clock, struct timespec *ret)
{
	if (syscall(SYS_clock_gettime, clock, ret) < 0)
		return -1;
	*ret = timespec_of(ns_of(ret) + shift_ns(clock));
	return 0;
}

INTERPOSE int gettimeofday(struct timeval *ret, void *zone)
{
	*ret = timeval_of(clock_ns(CLOCK_REALTIME));
	return 0;
}

INTERPOSE time_t time(time_t *ret)
{
	time_t now = (time_t)(clock_ns(CLOCK_REALTIME) / NS_PER_S);

	return ret ? *ret = now : now;
}

/* The kernel knows nothing of a shift, so this wakes now and then to look at it. */
INTERPOSE int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline)
{
	__typeof__(sem_clockwait) *real = dlsym(RTLD_NEXT, __func__);

	for (;;) {
		uint64_t left_ns = saturating_sub(ns_of(deadline), clock_ns(clock));
		struct timespec kernels =
			timespec_of(clock_ns(clock) - shift_ns(clock) + min_u64(left_ns, POLL_NS));
		int r = real(semaphore, clock, &kernels);

		if (r == 0 || errno != ETIMEDOUT || left_ns <= POLL_NS)
			return r;
	}
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
