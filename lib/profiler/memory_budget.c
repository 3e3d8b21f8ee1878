/* SPDX-License-Identifier: MIT */
/* Enforces a memory budget by lowering RLIMIT_DATA to a little above the current usage. */
#include "lib/profiler/memory_budget.h"

#include <fcntl.h>

#include "lib/util/clock.h"

/* One lookup gets no more than this, so that one binary cannot use up the budget at once. */
#define MAX_BYTES_AT_ONCE (64 << 20)
#define STATM_DATA_FIELD 5

void memory_budget_init(uint64_t bytes, struct memory_budget *ret)
{
	*ret = (struct memory_budget){ bytes, open("/proc/self/statm", O_RDONLY | O_CLOEXEC) };
	getrlimit(RLIMIT_DATA, &ret->original_limit);
}

void memory_budget_done(struct memory_budget *budget)
{
	closep(&budget->statm_fd);
}

/* Returns the size of what RLIMIT_DATA limits plus the stack, or 0 if it is unknown. */
static uint64_t data_bytes(const struct memory_budget *budget)
{
	char text[160] = "", *rest = text;
	uint64_t pages = 0;

	if (pread(budget->statm_fd, text, sizeof(text) - 1, 0) <= 0)
		return 0;
	for (int i = 0; i <= STATM_DATA_FIELD; i++)
		pages = strtoull(rest, &rest, 10);
	return pages * getpagesize();
}

void memory_budget_enter(struct memory_budget *budget)
{
	struct rlimit limit = budget->original_limit;

	budget->entry_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	budget->entry_bytes = data_bytes(budget);
	if (budget->entry_bytes == 0)
		return;
	limit.rlim_cur = min_u64(limit.rlim_cur, budget->entry_bytes + min_u64(budget->bytes_left,
									       MAX_BYTES_AT_ONCE));
	setrlimit(RLIMIT_DATA, &limit);
}

uint64_t memory_budget_leave(struct memory_budget *budget)
{
	if (budget->entry_bytes > 0) {
		uint64_t kept = saturating_sub(data_bytes(budget), budget->entry_bytes);

		setrlimit(RLIMIT_DATA, &budget->original_limit);
		budget->bytes_left = saturating_sub(budget->bytes_left, kept);
	}
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - budget->entry_ns;
}
