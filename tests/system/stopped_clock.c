/* SPDX-License-Identifier: MIT */
/*
 * Preloaded, this lets a test stop and move the monotonic clock. The file that STOPPED_CLOCK names
 * holds the time in nanoseconds, or 0 while the clock runs.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const uint64_t *stopped_ns;

__attribute__((constructor)) static void map_file(void)
{
	const char *path = getenv("STOPPED_CLOCK");
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	stopped_ns = mmap(NULL, sizeof(*stopped_ns), PROT_READ, MAP_SHARED, fd, 0);
	if (fd < 0 || stopped_ns == MAP_FAILED)
		abort();
	close(fd);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *ret)
{
	uint64_t now_ns = stopped_ns ? __atomic_load_n(stopped_ns, __ATOMIC_RELAXED) : 0;

	if (!now_ns || (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE))
		return (int)syscall(SYS_clock_gettime, clock, ret);
	*ret = (struct timespec){ (time_t)(now_ns / 1000000000), (long)(now_ns % 1000000000) };
	return 0;
}
