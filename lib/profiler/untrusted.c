/* SPDX-License-Identifier: MIT */
/* Opens a path with O_PATH first, and reopens it for reading only if it is a regular file. */
#include "lib/profiler/untrusted.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

/* The kernel gives up on a path with ".." if anything at all is renamed or mounted meanwhile. */
#define MAX_TRIES 8

static int reopen(int path_fd, struct stat *ret)
{
	char link[32];
	int fd;

	if (path_fd < 0 || fstat(path_fd, ret) < 0)
		return last_error();
	if (!S_ISREG(ret->st_mode))
		return -EINVAL;

	/* Without O_NONBLOCK this would wait for the holder of a lease. */
	snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
	fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? last_error() : fd;
}

int untrusted_open(int root_fd, const char *path, struct stat *ret)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	CLEANUP(closep) int fd = -1;
	int tries = 0;

	do
		fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < MAX_TRIES);
	return reopen(fd, ret);
}

int untrusted_open_link(const char *link, struct stat *ret)
{
	CLEANUP(closep) int fd = open(link, O_PATH | O_CLOEXEC);

	return reopen(fd, ret);
}
