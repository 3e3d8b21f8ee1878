/* SPDX-License-Identifier: MIT */
#pragma once

#include <fcntl.h>

#include "lib/util/util.h"

/* A growing buffer for the text of one small file after another. Starts out zeroed. */
struct file_text {
	char *text;
	size_t capacity;
};

/*
 * Reads a whole file, relative to dir_fd, and ends it with a NUL.
 * Returns 0, -EFBIG past 16 MiB, or the error of the open or read.
 */
MUST_CHECK int file_read(int dir_fd, const char *path, struct file_text *buffer);

/*
 * The same for a sysfs or cgroup file, with one system call less: those fill the caller's
 * buffer as far as they can, so a short read is the end.
 */
MUST_CHECK int file_read_attribute(int dir_fd, const char *path, struct file_text *buffer);

/* The same for one that is open, from its start. */
MUST_CHECK int file_reread_attribute(int fd, struct file_text *buffer);

/* Reads a file that holds one decimal number, which may be negative. */
MUST_CHECK int file_read_long(int dir_fd, const char *path, long *ret);

/* Unlike access(), this goes by the capabilities that the process has, even if it is not root. */
bool file_exists(int dir_fd, const char *path);

void file_text_done(struct file_text *buffer);
