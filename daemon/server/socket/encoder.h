/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/buffer.h>

#include "lib/util/util.h"
#include "proto/pack.h"

DEFINE_CLEANUP(struct evbuffer *, evbuffer_free)

/* Appends a response as one frame. Returns 0 or -ENOMEM. */
MUST_CHECK int encode_response(const Cgperf__V1__Response *response, struct evbuffer *out);

/* Appends the last response to a request, which may be NULL if it could not be read. */
MUST_CHECK int encode_error(const Cgperf__V1__Request *request, Cgperf__V1__Error__Code code,
			    const char *text, struct evbuffer *out);

/* The last response to a request, as yet without a body. */
Cgperf__V1__Response response_to(const Cgperf__V1__Request *request);

/* Packs a snapshot, which may be large, in slices. Starts out zeroed. */
struct snapshot_encoder {
	struct packer latest;	 /* containers, while they are few */
	struct evbuffer *packed; /* and those before them */
	size_t next;		 /* of the snapshot's own containers */
};

/* Takes a snapshot_encoder and a container that the snapshot will lack. Returns 0 or -ENOMEM. */
MUST_CHECK int encode_container(void *encoder, const Cgperf__V1__Container *container);

/*
 * Works until the monotonic deadline, and appends the frame only once it is whole.
 * Returns 1 then, 0 if there is more to do, or -ENOMEM.
 */
MUST_CHECK int encode_snapshot(struct snapshot_encoder *encoder, const Cgperf__V1__Request *request,
			       const Cgperf__V1__Snapshot *snapshot, uint64_t deadline_ns,
			       struct evbuffer *out);
void snapshot_encoder_done(struct snapshot_encoder *encoder);
