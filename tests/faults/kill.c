/* SPDX-License-Identifier: MIT */
/* Kills the daemon at a moment that the test chooses. Moments are counted in allocations. */
#include <signal.h>

#include "lib/util/util.h"
#include "tests/faults/control.h"

/* AddressSanitizer's function is used if it is there, so that it still finds leaks. */
#define DECLARE_REAL(name)                                                                  \
	__typeof__(name) asan_##name __asm__("__interceptor_" #name) __attribute__((weak)); \
	__typeof__(name) libc_##name __asm__("__libc_" #name)
#define REAL(name) (asan_##name ?: libc_##name)

DECLARE_REAL(malloc);
DECLARE_REAL(calloc);

static void count_allocation(void)
{
	if (fault_control && ++fault_control->allocations == fault_control->fatal_allocation)
		kill(getpid(), SIGKILL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
INTERPOSE void *malloc(size_t size)
{
	count_allocation();
	return REAL(malloc)(size);
}

INTERPOSE void *calloc(size_t n, size_t size)
{
	count_allocation();
	return REAL(calloc)(n, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
