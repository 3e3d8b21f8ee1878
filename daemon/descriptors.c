/* SPDX-License-Identifier: MIT */
/* Raises the limit on open files, and keeps the reserve of descriptors. */
#include "daemon/descriptors.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/resource.h>

uint64_t descriptor_limit_raise(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }) == 0)
		return limit.rlim_max;
	return limit.rlim_cur;
}

int descriptor_reserve_grow(struct descriptor_reserve *reserve, size_t n, struct problem *why)
{
	assert(n <= ARRAY_SIZE(reserve->fds));
	while (reserve->n < n) {
		int fd = open("/", O_PATH | O_CLOEXEC);

		if (fd < 0)
			return problem_set(why, last_error(),
					   "%m; raise LimitNOFILE= or ulimit -n");
		reserve->fds[reserve->n++] = fd;
	}
	return 0;
}

void descriptor_reserve_shrink(struct descriptor_reserve *reserve, size_t n)
{
	while (reserve->n > n)
		close(reserve->fds[--reserve->n]);
}
