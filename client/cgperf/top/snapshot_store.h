/* SPDX-License-Identifier: MIT */
/* Gives random access to the snapshots of a recording, which can itself only be read forward. */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/* Set the file to an empty one, which the store then owns, and zero the rest. */
struct snapshot_store {
	FILE *file;
	struct snapshot_store_extent *extents;
	size_t n, capacity, file_bytes;
};

/* Appends a copy of a snapshot. Returns 0, or the error of the write. */
MUST_CHECK int snapshot_store_add(struct snapshot_store *store,
				  const Cgperf__V1__Snapshot *snapshot);

/* Returns the i-th snapshot, for snapshot_free(), or NULL if the file cannot be read. */
Cgperf__V1__Snapshot *snapshot_store_get(const struct snapshot_store *store, size_t i);

void snapshot_store_done(struct snapshot_store *store);
