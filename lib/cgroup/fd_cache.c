/* SPDX-License-Identifier: MIT */
/* Looks a file up in a short array. A read from its start makes the kernel write it anew. */
#include "lib/cgroup/fd_cache.h"

#include <fcntl.h>

static void drop(struct fd_cache *cache, struct fd_cache_file *file)
{
	close(file->fd);
	*file = cache->files[--cache->n];
	++*cache->n_spare;
}

void fd_cache_done(struct fd_cache *cache)
{
	while (cache->n > 0)
		drop(cache, cache->files);
}

bool fd_cache_reread(struct fd_cache *cache, int hierarchy, const char *name,
		     struct file_text *buffer)
{
	for (struct fd_cache_file *file = cache->files; file < cache->files + cache->n; file++) {
		if (file->hierarchy != hierarchy || !streq(file->name, name))
			continue;
		if (file_reread_attribute(file->fd, buffer) == 0)
			return true;
		drop(cache, file);
		break;
	}
	return false;
}

int fd_cache_read(struct fd_cache *cache, int hierarchy, int dir_fd, const char *name,
		  struct file_text *buffer)
{
	CLEANUP(closep) int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	int r = fd < 0 ? last_error() : file_reread_attribute(fd, buffer);

	if (r == 0 && *cache->n_spare > 0 && cache->n < FD_CACHE_SIZE) {
		cache->files[cache->n++] = (struct fd_cache_file){ name, hierarchy, TAKE_FD(fd) };
		--*cache->n_spare;
	}
	return r;
}
