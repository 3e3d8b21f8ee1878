/* SPDX-License-Identifier: MIT */
/* Whole files in and out. These block, so they are for errands. They return 0 or -errno. */
#pragma once

#include <sys/stat.h>

#include "lib/util/util.h"

struct contents {
	char *text; /* has a NUL after its size, and may have more */
	size_t size;
};

void contents_done(struct contents *contents);

/* Gives -EFBIG past the limit, and -EBADFD for a pipe, device or folder, which it leaves shut. */
MUST_CHECK int disk_read(int dir_fd, const char *path, size_t max_bytes, struct contents *ret);

/* An error of disk_read(), in words. */
const char *disk_error(int error);

/*
 * Leaves the old text or the new under the name, whenever the process or the machine may die. The
 * caller keeps other writers away.
 */
MUST_CHECK int disk_replace(int dir_fd, const char *name, const char *text);
