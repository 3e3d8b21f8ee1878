/* SPDX-License-Identifier: MIT */
/* Keeps each snapshot in the file as deflated protobuf, and only its place in memory. */
#include "client/cgperf/top/snapshot_store.h"

#include <zlib.h>

#include "lib/util/alloc.h"

struct snapshot_store_extent {
	off_t offset;
	uLongf stored_bytes, packed_bytes;
};

int snapshot_store_add(struct snapshot_store *store, const Cgperf__V1__Snapshot *snapshot)
{
	size_t size = cgperf__v1__snapshot__get_packed_size(snapshot);
	struct snapshot_store_extent extent = { (off_t)store->file_bytes, compressBound(size),
						size };
	CLEANUP(freep) Bytef *packed = xmalloc(size), *stored = xmalloc(extent.stored_bytes);
	ssize_t n;

	cgperf__v1__snapshot__pack(snapshot, packed);
	if (compress2(stored, &extent.stored_bytes, packed, size, Z_BEST_SPEED) != Z_OK)
		alloc_fail();

	/* A regular file takes less than all only when there is no more room. */
	n = write(fileno(store->file), stored, extent.stored_bytes);
	if (n != (ssize_t)extent.stored_bytes)
		return n < 0 ? last_error() : -ENOSPC;

	if (store->n == store->capacity) {
		store->capacity = 2 * store->capacity + 1;
		store->extents = xreallocarray(store->extents, store->capacity, sizeof(extent));
	}
	store->extents[store->n++] = extent;
	store->file_bytes += n;
	return 0;
}

Cgperf__V1__Snapshot *snapshot_store_get(const struct snapshot_store *store, size_t i)
{
	struct snapshot_store_extent extent = store->extents[i];
	CLEANUP(freep)
	Bytef *packed = xmalloc(extent.packed_bytes), *stored = xmalloc(extent.stored_bytes);
	ssize_t n = pread(fileno(store->file), stored, extent.stored_bytes, extent.offset);

	if (n < 0 || uncompress(packed, &extent.packed_bytes, stored, n) != Z_OK)
		return NULL;
	return cgperf__v1__snapshot__unpack(NULL, extent.packed_bytes, packed);
}

void snapshot_store_done(struct snapshot_store *store)
{
	fclosep(&store->file);
	free(store->extents);
}
