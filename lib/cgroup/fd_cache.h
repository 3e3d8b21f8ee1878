/* SPDX-License-Identifier: MIT */
/* Keeps a cgroup's files open, since opening one costs several times as much as reading it. */
#pragma once

#include "lib/util/file.h"

/* Enough for all files of usage, on any layout. */
#define FD_CACHE_SIZE 24

/* Set n_spare, and zero the rest. */
struct fd_cache {
	size_t *n_spare; /* descriptors that may still be kept; several caches can share it */
	unsigned n;
	struct fd_cache_file {
		const char *name; /* static */
		int hierarchy, fd;
	} files[FD_CACHE_SIZE];
};

void fd_cache_done(struct fd_cache *cache);

/* Reads a file if it is open. One that fails is closed, so that opening it again shows why. */
MUST_CHECK bool fd_cache_reread(struct fd_cache *cache, int hierarchy, const char *name,
				struct file_text *buffer);

/* Does what file_read_attribute() does, and keeps the file open if there is room. */
MUST_CHECK int fd_cache_read(struct fd_cache *cache, int hierarchy, int dir_fd, const char *name,
			     struct file_text *buffer);
