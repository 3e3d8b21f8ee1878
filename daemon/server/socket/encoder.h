/* SPDX-License-Identifier: MIT */
/* Packs responses, each with its length in front, into a connection's output. */
#pragma once

#include <event2/buffer.h>

#include "proto/compact_encoder.h"

DEFINE_CLEANUP(struct evbuffer *, evbuffer_free)

/* Returns the last response to a request, as yet without a body. The request may be NULL. */
Cgperf__V1__Response socket_encoder_response_to(const Cgperf__V1__Request *request);

/* Appends a response as one frame. */
void socket_encoder_put_response(const Cgperf__V1__Response *response, struct evbuffer *out);

/* Appends an error as the last response to a request, which is NULL if it could not be read. */
void socket_encoder_put_error(const Cgperf__V1__Request *request, Cgperf__V1__Error__Code code,
			      const char *text, struct evbuffer *out);

/* Packs a snapshot's containers as they are made. Starts out zeroed. */
struct socket_encoder {
	struct packer latest;		 /* the last few containers */
	struct evbuffer *packed;	 /* and those before them */
	struct compact_encoder *compact; /* is borrowed, and gets them instead; or NULL */
};

void socket_encoder_add_container(struct socket_encoder *encoder,
				  const Cgperf__V1__Container *container);

/*
 * Appends the response that has the snapshot and the containers that were added. The encoder is
 * then ready for the next.
 */
void socket_encoder_put_snapshot(struct socket_encoder *encoder, const Cgperf__V1__Request *request,
				 const Cgperf__V1__Snapshot *snapshot, struct evbuffer *out);

void socket_encoder_done(struct socket_encoder *encoder);
