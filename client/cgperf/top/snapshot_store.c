/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/snapshot_store.h"

#include <zlib.h>

#include "client/cgperf/common/tempfile.h"

/* The index has one of these for each snapshot. */
struct extent {
	uint64_t offset, stored_bytes, frame_bytes;
};

int snapshot_store_open(struct snapshot_store *store)
{
	*store = SPOOL_CLOSED;
	return tempfile_open(&store->data_fd) ?: tempfile_open(&store->index_fd);
}

/* A regular file takes less than all only when there is no more room. */
static int write_at(int fd, const void *data, size_t size, uint64_t offset)
{
	ssize_t n = pwrite(fd, data, size, (off_t)offset);

	return n < 0 ? last_error() : (size_t)n < size ? -ENOSPC : 0;
}

static int read_at(int fd, void *data, size_t size, uint64_t offset)
{
	ssize_t n = pread(fd, data, size, (off_t)offset);

	return n < 0 ? last_error() : (size_t)n < size ? -EIO : 0;
}

int snapshot_store_add(struct snapshot_store *store, const struct cgperf_reply *reply)
{
	size_t frame_bytes;
	const void *frame = cgperf_reply_frame(reply, &frame_bytes);
	uLongf stored_bytes = compressBound(frame_bytes);
	CLEANUP(freep) Bytef *stored = malloc(stored_bytes);
	int r;

	if (!stored || compress2(stored, &stored_bytes, frame, frame_bytes, Z_BEST_SPEED) != Z_OK)
		return -ENOMEM;

	struct extent extent = { store->data_bytes, stored_bytes, frame_bytes };
	r = write_at(store->data_fd, stored, stored_bytes, extent.offset) ?:
		    write_at(store->index_fd, &extent, sizeof(extent), store->n * sizeof(extent));
	if (r < 0)
		return r;
	store->data_bytes += stored_bytes;
	store->n++;
	return 0;
}

int snapshot_store_get(const struct snapshot_store *store, uint64_t i, struct cgperf_reply **ret)
{
	CLEANUP(freep) Bytef *stored = NULL, *frame = NULL;
	struct extent extent;
	uLongf frame_bytes;
	int r;

	r = read_at(store->index_fd, &extent, sizeof(extent), i * sizeof(extent));
	if (r < 0)
		return r;
	frame_bytes = extent.frame_bytes;
	stored = malloc(extent.stored_bytes);
	frame = malloc(frame_bytes);
	if (!stored || !frame)
		return -ENOMEM;

	r = read_at(store->data_fd, stored, extent.stored_bytes, extent.offset);
	if (r < 0)
		return r;
	if (uncompress(frame, &frame_bytes, stored, extent.stored_bytes) != Z_OK)
		return -EIO;
	return cgperf_reply_from_frame(frame, frame_bytes, ret);
}

void snapshot_store_done(struct snapshot_store *store)
{
	closep(&store->data_fd);
	closep(&store->index_fd);
}
