/* SPDX-License-Identifier: MIT */
#include "client/cgperf/top/spool.h"

#include <zlib.h>

#include "client/cgperf/common/scratch.h"

/* The index has one of these for each snapshot. */
struct extent {
	uint64_t offset, stored_bytes, frame_bytes;
};

int spool_open(struct spool *spool)
{
	*spool = SPOOL_CLOSED;
	return scratch_open(&spool->data_fd) ?: scratch_open(&spool->index_fd);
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

int spool_add(struct spool *spool, const struct cgperf_reply *reply)
{
	size_t frame_bytes;
	const void *frame = cgperf_reply_frame(reply, &frame_bytes);
	uLongf stored_bytes = compressBound(frame_bytes);
	CLEANUP(freep) Bytef *stored = malloc(stored_bytes);
	int r;

	if (!stored || compress2(stored, &stored_bytes, frame, frame_bytes, Z_BEST_SPEED) != Z_OK)
		return -ENOMEM;

	struct extent extent = { spool->data_bytes, stored_bytes, frame_bytes };
	r = write_at(spool->data_fd, stored, stored_bytes, extent.offset) ?:
		    write_at(spool->index_fd, &extent, sizeof(extent), spool->n * sizeof(extent));
	if (r < 0)
		return r;
	spool->data_bytes += stored_bytes;
	spool->n++;
	return 0;
}

int spool_get(const struct spool *spool, uint64_t i, struct cgperf_reply **ret)
{
	CLEANUP(freep) Bytef *stored = NULL, *frame = NULL;
	struct extent extent;
	uLongf frame_bytes;
	int r;

	r = read_at(spool->index_fd, &extent, sizeof(extent), i * sizeof(extent));
	if (r < 0)
		return r;
	frame_bytes = extent.frame_bytes;
	stored = malloc(extent.stored_bytes);
	frame = malloc(frame_bytes);
	if (!stored || !frame)
		return -ENOMEM;

	r = read_at(spool->data_fd, stored, extent.stored_bytes, extent.offset);
	if (r < 0)
		return r;
	if (uncompress(frame, &frame_bytes, stored, extent.stored_bytes) != Z_OK)
		return -EIO;
	return cgperf_reply_from_frame(frame, frame_bytes, ret);
}

void spool_done(struct spool *spool)
{
	closep(&spool->data_fd);
	closep(&spool->index_fd);
}
