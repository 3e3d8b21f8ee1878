/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/buffer.h>

#include "daemon/detector/detection.h"

/* A slice ends once it has written this much, so that little is ever queued for a client. */
#define BODY_CHUNK_BYTES (128 << 10)

enum body_format {
	BODY_PROMETHEUS,
	BODY_MESOS,
};

/* One snapshot on its way to being text, which may be compressed. */
struct body;

/* Borrows the snapshot. The detection may be NULL. Returns 0 or -ENOMEM. */
MUST_CHECK int body_new(struct monitor *monitor, const struct detection *detection,
			const Cgperf__V1__Snapshot *snapshot, enum body_format format, bool gzip,
			struct body **ret);
void body_free(struct body *body);

/* Works until the monotonic deadline. Returns 1 once all is written, 0 before, or -ENOMEM. */
MUST_CHECK int body_work(struct body *body, uint64_t deadline_ns);

/* What is written so far, for the caller to drain. A slice may leave it empty. */
struct evbuffer *body_output(const struct body *body);
