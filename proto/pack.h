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

/*
 * Appends bytes that read as a Snapshot with only that container, or a Compact with that identity.
 */
void packer_add(struct packer *packer, const Cgperf__V1__Container *container);
void packer_done(struct packer *packer);

/* Makes room for that many bytes, where packer_reserve() has found none. */
void packer_grow(struct packer *packer, size_t size);

/* Returns room for that many bytes at the end. The caller adds what it writes to the size. */
static inline uint8_t *packer_reserve(struct packer *packer, size_t size)
{
	if (packer->capacity - packer->size <= size)
		packer_grow(packer, size);
	return packer->bytes + packer->size;
}
