/* SPDX-License-Identifier: MIT */
/* Reads whole small files, such as those of /proc, /sys and cgroups. */
#pragma once

#include <fcntl.h>

#include "lib/util/util.h"

/* A buffer that can be reused for one file after another. It starts out zeroed. */
struct file_text {
	char *text;
	size_t capacity;
};

/*
 * Reads a whole file, relative to dir_fd, and ends it with a NUL.
 * Returns 0, -EFBIG past 16 MiB, -ENOMEM, or the error of the open or read.
 */
MUST_CHECK int file_read(int dir_fd, const char *path, struct file_text *buffer);

/*
 * Reads a sysfs or cgroup file with one system call fewer. Those files fill the caller's buffer as
 * far as they can, so a short read marks the end.
 */
MUST_CHECK int file_read_attribute(int dir_fd, const char *path, struct file_text *buffer);

/* Reads such a file again, from its start, through a descriptor that is open. */
MUST_CHECK int file_reread_attribute(int fd, struct file_text *buffer);

/* Reads a file that holds one decimal number, which may be negative. */
MUST_CHECK int file_read_long(int dir_fd, const char *path, long *ret);

/* Checks that a path exists. Unlike access(), it honours the capabilities of a non-root user. */
bool file_exists(int dir_fd, const char *path);

void file_text_done(struct file_text *buffer);
