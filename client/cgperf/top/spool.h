/* SPDX-License-Identifier: MIT */
#pragma once

#include "cgperf.h"
#include "lib/util/util.h"

/*
 * Snapshots by number, in constant memory. A recording can only be read forwards, and slowly, so
 * what has been read is kept deflated in temporary files, which have no names.
 */
struct spool {
	int data_fd, index_fd;
	uint64_t n, data_bytes;
};

#define SPOOL_CLOSED ((struct spool){ -1, -1 })

/* Each returns 0 or a negative errno. */
MUST_CHECK int spool_open(struct spool *spool);
MUST_CHECK int spool_add(struct spool *spool, const struct cgperf_reply *reply);
/* The caller frees the reply. */
MUST_CHECK int spool_get(const struct spool *spool, uint64_t i, struct cgperf_reply **ret);

void spool_done(struct spool *spool);
