/* SPDX-License-Identifier: MIT */
/* Turns the Compact messages of one writer back into containers. It never aborts. */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/* Starts out zeroed. */
struct compact_decoder {
	struct compact_known *known; /* by number */
	size_t n_known;
	char **strings;
	size_t n_strings;
	uint32_t *members;
	size_t n_members;
};

/* Leaves it zeroed. */
void compact_decoder_done(struct compact_decoder *decoder);

/*
 * Gives the frame that a response with a snapshot and a Compact stands for, which the caller frees.
 * Returns 0, -ENOMEM, or -EPROTO for a malformed message or a frame of more than max_bytes. After
 * an error, only a first message can follow.
 */
MUST_CHECK int compact_decoder_expand(struct compact_decoder *decoder,
				      const Cgperf__V1__Response *response, size_t max_bytes,
				      uint8_t **ret, size_t *ret_size);
