/* SPDX-License-Identifier: MIT */
/* Clocks that are ahead of the kernel's, or behind them, by as much as the test says. */
#include <dlfcn.h>
#include <pthread.h>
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

/* The kernel knows nothing of a shift, so this wakes now and then, as it may, to look at it. */
INTERPOSE int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock,
				     clockid_t clock, const struct timespec *deadline)
{
	__typeof__(pthread_cond_clockwait) *real = dlsym(RTLD_NEXT, __func__);
	uint64_t left_ns = saturating_sub(ns_of(deadline), clock_ns(clock));
	struct timespec kernels =
		timespec_of(clock_ns(clock) - shift_ns(clock) + min_u64(left_ns, POLL_NS));
	int r = real(condition, lock, clock, &kernels);

	return r == ETIMEDOUT && left_ns > POLL_NS ? 0 : r;
}

INTERPOSE int pthread_clockjoin_np(pthread_t thread, void **ret, clockid_t clock,
				   const struct timespec *deadline)
{
	__typeof__(pthread_clockjoin_np) *real = dlsym(RTLD_NEXT, __func__);
	struct timespec kernels = timespec_of(ns_of(deadline) - shift_ns(clock));

	return real(thread, ret, clock, &kernels);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
