/* SPDX-License-Identifier: MIT */
/* The structs behind libcgperf's opaque types. */
#pragma once

#include "cgperf.h"
#include "lib/util/util.h"
#include "proto/schema.h"

struct cgperf_query {
	Cgperf__V1__SnapshotRequest request; /* owns its selectors and its pids */
	Cgperf__V1__SnapshotRequest__Field fields[32];
};

/* A longer response is refused before any memory is allocated for it. */
#define RESPONSE_MAX_BYTES (512 << 20)

struct cgperf_reply {
	uint8_t *frame;
	size_t size;
	Cgperf__V1__Response *response;
};

DEFINE_CLEANUP(struct cgperf *, cgperf_close)
DEFINE_CLEANUP(struct cgperf_reply *, cgperf_reply_free)

/* Unpacks a frame, and owns it even on failure. Returns 0, -EPROTO or -ENOMEM. */
MUST_CHECK int reply_new(uint8_t *frame, size_t size, struct cgperf_reply **ret);

/* Packs the frame anew, after a change to the response. Returns 0 or -ENOMEM. */
MUST_CHECK int reply_repack(struct cgperf_reply *reply);

/* Asks for a segment of the stored history or, with NULL, for their list. It is not exported. */
MUST_CHECK int connection_ask_history(struct cgperf *client, const Cgperf__V1__Segment *segment,
				      struct cgperf_reply **ret);

/* A record is a protobuf-c message under another name. */
static inline const struct cgperf_record *record_of(const ProtobufCMessage *message)
{
	return (const struct cgperf_record *)message;
}
