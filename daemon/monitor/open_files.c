/* SPDX-License-Identifier: MIT */
/* Gives containers a cache of descriptors, each for a time. */
#include "daemon/monitor/open_files.h"

#include "lib/cgroup/fd_cache.h"

/* Each file holds a page of the kernel's memory, and most descriptors are needed for counters. */
#define MAX_DESCRIPTORS 4096
#define DESCRIPTOR_SHARE 16

struct open_files_entry {
	struct fd_cache cache; /* first, so that the container's pointer leads here */
	struct container *container;
	uint64_t until_ns;
	struct open_files_entry *prev, *next;
};

size_t open_files_descriptors(size_t available)
{
	return min_u64(available / DESCRIPTOR_SHARE, MAX_DESCRIPTORS);
}

void open_files_keep(struct open_files *files, struct container *container, uint64_t until_ns)
{
	struct open_files_entry *entry = (struct open_files_entry *)container->ref.fd_cache;

	if (!entry && container->node && files->n_spare > 0) {
		entry = xcalloc(1, sizeof(*entry));
		entry->cache.n_spare = &files->n_spare;
		entry->container = container;
		container->ref.fd_cache = &entry->cache;
		DL_APPEND(files->entries, entry);
		files->expiry_ns = min_u64(files->expiry_ns, until_ns);
	}
	if (entry)
		entry->until_ns = max_u64(entry->until_ns, until_ns);
}

void open_files_close(struct open_files *files, struct container *container)
{
	struct open_files_entry *entry =
		(struct open_files_entry *)TAKE_PTR(container->ref.fd_cache);

	if (!entry)
		return;
	fd_cache_done(&entry->cache);
	DL_DELETE(files->entries, entry);
	free(entry);
}

void open_files_expire(struct open_files *files, uint64_t now_ns)
{
	struct open_files_entry *entry, *next;

	if (now_ns < files->expiry_ns)
		return;
	files->expiry_ns = UINT64_MAX;
	DL_FOREACH_SAFE (files->entries, entry, next) {
		if (entry->until_ns <= now_ns)
			open_files_close(files, entry->container);
		else
			files->expiry_ns = min_u64(files->expiry_ns, entry->until_ns);
	}
}
