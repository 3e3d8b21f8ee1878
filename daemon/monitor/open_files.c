/* SPDX-License-Identifier: MIT */
/* Gives containers a cache of descriptors, and lists them by when they were last read. */
#include "daemon/monitor/open_files.h"

#include "lib/cgroup/usage.h"
#include "lib/util/clock.h"

/* Each file holds a page of the kernel's memory, and most descriptors are needed for counters. */
#define MAX_CONTAINERS 512
#define DESCRIPTOR_SHARE 16
#define CLOSE_AFTER_NS (30 * NS_PER_S)

struct open_files_entry {
	struct usage_fd_cache cache; /* first, so that the container's pointer leads here */
	struct container *container;
	uint64_t read_ns;
	struct open_files_entry *prev, *next;
};

size_t open_files_descriptors(size_t available)
{
	return min_u64(available / DESCRIPTOR_SHARE / USAGE_FD_CACHE_SIZE, MAX_CONTAINERS) *
	       USAGE_FD_CACHE_SIZE;
}

void open_files_keep(struct open_files *files, struct container *container, uint64_t now_ns)
{
	struct open_files_entry *entry = (struct open_files_entry *)container->ref.fd_cache;

	if (entry) {
		DL_DELETE(files->entries, entry);
	} else if (container->node && files->n < files->max_descriptors / USAGE_FD_CACHE_SIZE) {
		entry = xcalloc(1, sizeof(*entry));
		entry->container = container;
		container->ref.fd_cache = &entry->cache;
		files->n++;
	} else {
		return;
	}
	entry->read_ns = now_ns;
	DL_APPEND(files->entries, entry);
}

void open_files_close(struct open_files *files, struct container *container)
{
	struct open_files_entry *entry =
		(struct open_files_entry *)TAKE_PTR(container->ref.fd_cache);

	if (!entry)
		return;
	usage_fd_cache_done(&entry->cache);
	DL_DELETE(files->entries, entry);
	files->n--;
	free(entry);
}

void open_files_expire(struct open_files *files, uint64_t now_ns)
{
	while (files->entries && files->entries->read_ns + CLOSE_AFTER_NS < now_ns)
		open_files_close(files, files->entries->container);
}
