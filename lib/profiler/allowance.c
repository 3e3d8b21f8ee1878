/* SPDX-License-Identifier: MIT */
#include "lib/profiler/allowance.h"

#include <fcntl.h>

#include "lib/util/clock.h"

#define MAX_BYTES_AT_ONCE (64 << 20)
#define STATM_DATA_FIELD 5

void allowance_init(uint64_t bytes, struct allowance *ret)
{
	*ret = (struct allowance){ bytes, -1 };
	if (getrlimit(RLIMIT_DATA, &ret->usual) == 0)
		ret->statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
}

void allowance_done(struct allowance *allowance)
{
	closep(&allowance->statm_fd);
}

/* What RLIMIT_DATA limits, and the stack. 0 if unknown. */
static uint64_t data_bytes(const struct allowance *allowance)
{
	char text[160] = "", *rest = text;
	uint64_t pages = 0;

	if (pread(allowance->statm_fd, text, sizeof(text) - 1, 0) <= 0)
		return 0;
	for (int i = 0; i <= STATM_DATA_FIELD; i++)
		pages = strtoull(rest, &rest, 10);
	return pages * getpagesize();
}

void allowance_enter(struct allowance *allowance)
{
	struct rlimit limit = allowance->usual;

	allowance->entry_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	allowance->entry_bytes = data_bytes(allowance);
	if (allowance->entry_bytes == 0)
		return;
	limit.rlim_cur =
		min_u64(limit.rlim_cur,
			allowance->entry_bytes + min_u64(allowance->bytes_left, MAX_BYTES_AT_ONCE));
	setrlimit(RLIMIT_DATA, &limit);
}

uint64_t allowance_leave(struct allowance *allowance)
{
	if (allowance->entry_bytes > 0) {
		uint64_t kept = saturating_sub(data_bytes(allowance), allowance->entry_bytes);

		setrlimit(RLIMIT_DATA, &allowance->usual);
		allowance->bytes_left = saturating_sub(allowance->bytes_left, kept);
	}
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - allowance->entry_ns;
}
