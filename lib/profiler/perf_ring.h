/* SPDX-License-Identifier: MIT */
/* Reads one CPU's perf ring buffer. */
#pragma once

#include <linux/perf_event.h>

#include "lib/util/util.h"

/* A record's size is a 16-bit number. */
#define PERF_RING_MAX_RECORD_BYTES 65536

/* Every event that writes to the buffer must set sample_id_all, with the pid, time and id. */
struct perf_ring {
	int fd; /* readable when a quarter is full; events join with PERF_EVENT_IOC_SET_OUTPUT */
	int cpu;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
};

/*
 * Maps a buffer whose size is a power of two. Returns 0, -ENOBUFS if that much memory cannot be
 * locked, or another negative errno.
 */
MUST_CHECK int perf_ring_init(int cpu, size_t size, struct perf_ring *ret);
void perf_ring_done(struct perf_ring *ring);

/* Returns the time of the oldest record, or UINT64_MAX if there is none. */
uint64_t perf_ring_next_time(const struct perf_ring *ring);

/*
 * Returns the oldest record, which is valid until perf_ring_advance() discards it. A record that
 * wraps around the end of the buffer is copied to `spare`.
 */
const struct perf_event_header *perf_ring_peek(const struct perf_ring *ring,
					       uint64_t spare[PERF_RING_MAX_RECORD_BYTES / 8]);
void perf_ring_advance(struct perf_ring *ring);
