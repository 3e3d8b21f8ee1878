/* SPDX-License-Identifier: MIT */
/*
 * Packs containers in one pass. protobuf-c measures each message and then packs it, both through
 * its descriptors, which takes longer than all the rest of a snapshot.
 */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/* The bytes that have been packed. It starts out zeroed. */
struct packer {
	uint8_t *bytes;
	size_t size; /* may be set back to 0 */
	size_t capacity;
};

/* Appends bytes that read as a Snapshot with only that container. */
void packer_add(struct packer *packer, const Cgperf__V1__Container *container);
void packer_done(struct packer *packer);
