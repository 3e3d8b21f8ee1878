/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/file.h"

#define MAX_HELD_FILES 4

/*
 * A few files of one cgroup that are kept open, since opening one costs several times as much as
 * reading it. Starts out zeroed.
 */
struct held_files {
	unsigned n;
	struct held_file {
		const char *name; /* borrowed */
		int hierarchy;
		int fd;
	} files[MAX_HELD_FILES];
};

/* Reads a file if it is held. One that fails is closed, to be opened anew and tell why. */
bool held_files_read(struct held_files *held, int hierarchy, const char *name,
		     struct file_text *buffer);

/* Opens a file in dir_fd and holds it, if there is room. */
void held_files_add(struct held_files *held, int hierarchy, int dir_fd, const char *name);

void held_files_done(struct held_files *held);
