/* SPDX-License-Identifier: MIT */
/* Hands out a memfd piece by piece, and keeps count of the stored descriptors in it. */
#include "lib/perf/handover.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "lib/util/alloc.h"
#include "lib/util/prefetch.h"

#define MEMORY_NAME "memory"

/* Only the pages in use take memory. This has room for the most events on 2,048 CPUs. */
#define MEMORY_BYTES (512 << 20)

#define FNV_PRIME UINT64_C(0x100000001b3)

/* The first member stays where it is in every version. */
struct handover_header {
	uint64_t fingerprint;
	uint64_t changes; /* that are under way, or have failed */
	uint64_t n_stored;
};

uint64_t handover_mix(uint64_t fingerprint, const void *memory, size_t size)
{
	for (size_t i = 0; i < size; i++)
		fingerprint = (fingerprint ^ ((const uint8_t *)memory)[i]) * FNV_PRIME;
	return fingerprint;
}

/* A kill stops the thread between two instructions, so only the compiler could reorder stores. */
struct handover *handover_begin_change(struct handover *handover)
{
	if (handover)
		handover->header->changes++;
	atomic_signal_fence(memory_order_seq_cst);
	return handover;
}

void handover_end_change(struct handover **handover)
{
	atomic_signal_fence(memory_order_seq_cst);
	if (*handover)
		(*handover)->header->changes--;
}

void handover_keep_fd(struct handover *handover, const char *name, int fd)
{
	if (!handover || fd < 0)
		return;
	strv_add(&handover->store->names, name);
	handover->header->n_stored++;
	handover->header->changes += handover->store->put(name, fd) < 0;
}

void handover_forget_fd(struct handover *handover, const char *name)
{
	struct strv *names = handover ? &handover->store->names : NULL;

	for (size_t i = 0; names && i < names->n; i++)
		if (streq(names->items[i], name)) {
			free(TAKE(names->items[i], names->items[names->n - 1]));
			names->items[--names->n] = NULL;
			handover->header->n_stored--;
			handover->header->changes += handover->store->put(name, -1) < 0;
			return;
		}
}

/* All are taken before any is forgotten, so the names are still in the order of the descriptors. */
int handover_take_fd(struct handover *handover, const char *name)
{
	struct handover_store *store = handover ? handover->store : NULL;

	for (size_t i = 0; store && i < store->n_fds && i < store->names.n; i++)
		if (streq(store->names.items[i], name))
			return TAKE_FD(store->fds[i]);
	return -1;
}

void handover_empty_store(struct handover_store *store)
{
	if (!store)
		return;
	while (store->n_fds > 0)
		closep(&store->fds[--store->n_fds]);
	for (size_t i = 0; i < store->names.n; i++)
		store->put(store->names.items[i], -1);
	strv_done(&store->names);
}

static struct handover_header *map_memory(int fd)
{
	void *memory = lseek(fd, 0, SEEK_END) != MEMORY_BYTES ?
			       MAP_FAILED :
			       mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* Returns NULL, or why it is of no use. */
static const char *take_up(struct handover *handover, uint64_t fingerprint)
{
	CLEANUP(closep) int fd = handover_take_fd(handover, MEMORY_NAME);
	const struct handover_header *header = handover->header = map_memory(fd);

	if (!header || header->fingerprint != fingerprint)
		return "it is for another program, or for other events or settings";
	if (header->changes > 0)
		return "the last daemon ended in the middle of a change";
	if (header->n_stored != handover->store->n_fds)
		return "some descriptors are missing; raise FileDescriptorStoreMax=";
	return NULL;
}

static void unmap_memory(struct handover *handover)
{
	if (handover->header)
		munmap(TAKE_PTR(handover->header), MEMORY_BYTES);
}

struct handover *handover_new(struct handover_store *store, uint64_t fingerprint,
			      struct problem *why)
{
	CLEANUP(freep) struct handover *handover = xmalloc(sizeof(*handover));
	CLEANUP(closep) int fd = -1;
	const char *reason;

	*handover = (struct handover){ store, .used_bytes = CACHE_LINE_BYTES };
	if (!store)
		return NULL;
	reason = take_up(handover, fingerprint);
	handover->is_taken_up = !reason;
	if (!reason)
		return handover_begin_change(TAKE_PTR(handover));
	if (store->n_fds > 0)
		problem_format(why, "%s", reason);
	unmap_memory(handover);
	handover_empty_store(store);

	fd = memfd_create("cgperfd", MFD_CLOEXEC);
	if (fd < 0 || ftruncate(fd, MEMORY_BYTES) < 0 || !(handover->header = map_memory(fd)))
		return NULL;
	handover_begin_change(handover)->header->fingerprint = fingerprint;
	handover_keep_fd(handover, MEMORY_NAME, fd);
	return TAKE_PTR(handover);
}

void handover_free(struct handover *handover)
{
	if (handover)
		unmap_memory(handover);
	free(handover);
}

void *handover_alloc(struct handover *handover, size_t n, size_t size)
{
	size_t bytes = (n * size / CACHE_LINE_BYTES + 1) * CACHE_LINE_BYTES;

	if (handover && bytes <= MEMORY_BYTES - handover->used_bytes) {
		handover->used_bytes += bytes;
		return (char *)handover->header + handover->used_bytes - bytes;
	}
	handover_begin_change(handover); /* It never ends, since this memory will be lost. */
	return xcalloc(n, size);
}

void handover_release(const struct handover *handover, void *memory)
{
	if (!handover || (uintptr_t)memory - (uintptr_t)handover->header >= MEMORY_BYTES)
		free(memory);
}
