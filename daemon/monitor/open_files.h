/* SPDX-License-Identifier: MIT */
/* Keeps open the files of containers that are read again and again. */
#pragma once

#include "daemon/discovery/container.h"

/* Set n_spare, and zero the rest. */
struct open_files {
	size_t n_spare; /* descriptors */
	struct open_files_entry *entries;
	uint64_t expiry_ns; /* none is due to be closed before; monotonic */
};

/* Returns how many of the available descriptors are for this. */
size_t open_files_descriptors(size_t available);

/* Says that a live container is about to be read, and will likely be again before a time. */
void open_files_keep(struct open_files *files, struct container *container, uint64_t until_ns);

/* These close a container's files, and those of all whose time is up. */
void open_files_close(struct open_files *files, struct container *container);
void open_files_expire(struct open_files *files, uint64_t now_ns);
