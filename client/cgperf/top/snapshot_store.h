/* SPDX-License-Identifier: MIT */
#pragma once

#include "cgperf.h"
#include "lib/util/util.h"

/*
 * Snapshots by number, in constant memory. A recording can only be read forwards, and slowly, so
 * what has been read is kept deflated in temporary files, which have no names.
 */
struct snapshot_store {
	int data_fd, index_fd;
	uint64_t n, data_bytes;
};

#define SPOOL_CLOSED ((struct snapshot_store){ -1, -1 })

/* Each returns 0 or a negative errno. */
MUST_CHECK int snapshot_store_open(struct snapshot_store *store);
MUST_CHECK int snapshot_store_add(struct snapshot_store *store, const struct cgperf_reply *reply);
/* The caller frees the reply. */
MUST_CHECK int snapshot_store_get(const struct snapshot_store *store, uint64_t i,
				  struct cgperf_reply **ret);

void snapshot_store_done(struct snapshot_store *store);
