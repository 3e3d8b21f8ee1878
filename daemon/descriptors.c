/* SPDX-License-Identifier: MIT */
#include "daemon/descriptors.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/resource.h>

uint64_t descriptors_raise_limit(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }) == 0)
		return limit.rlim_max;
	return limit.rlim_cur;
}

int spares_take(struct spares *spares, size_t n, struct problem *why)
{
	assert(n <= ARRAY_SIZE(spares->fds));
	while (spares->n < n) {
		int fd = open("/", O_PATH | O_CLOEXEC);

		if (fd < 0)
			return problem_set(why, last_error(),
					   "%m; raise LimitNOFILE= or ulimit -n");
		spares->fds[spares->n++] = fd;
	}
	return 0;
}

void spares_release(struct spares *spares, size_t n)
{
	while (spares->n > n)
		close(spares->fds[--spares->n]);
}
