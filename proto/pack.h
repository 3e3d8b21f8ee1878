/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/*
 * Packs containers in one pass. protobuf-c measures each message and then packs it, both by its
 * descriptors, which takes longer than all the rest of a snapshot. Starts out zeroed.
 */
struct packer {
	uint8_t *bytes;
	size_t size; /* may be set back to 0 */
	size_t capacity;
};

/* Appends what reads as a Snapshot of just that container. Returns 0 or -ENOMEM. */
MUST_CHECK int packer_add(struct packer *packer, const Cgperf__V1__Container *container);
void packer_done(struct packer *packer);
