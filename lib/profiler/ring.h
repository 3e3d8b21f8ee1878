/* SPDX-License-Identifier: MIT */
#pragma once

#include <linux/perf_event.h>

#include "lib/util/util.h"

/* A record's size is a 16-bit number. */
#define MAX_RECORD_BYTES 65536

/* One CPU's buffer. Events that write to it have sample_id_all, with pid, time and id. */
struct ring {
	int fd; /* readable when a quarter is full; events join with PERF_EVENT_IOC_SET_OUTPUT */
	int cpu;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
};

/* size is a power of two. Returns 0, -ENOBUFS if that much cannot be locked, or another error. */
MUST_CHECK int ring_init(int cpu, size_t size, struct ring *ret);
void ring_done(struct ring *ring);

/* The time of the oldest record, or UINT64_MAX if there is none. */
uint64_t ring_next_time(const struct ring *ring);

/* The oldest record, valid until ring_advance(). One that wraps around is put together in spare. */
const struct perf_event_header *ring_peek(const struct ring *ring,
					  uint64_t spare[MAX_RECORD_BYTES / 8]);
void ring_advance(struct ring *ring);
