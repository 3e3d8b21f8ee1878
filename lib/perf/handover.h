/* SPDX-License-Identifier: MIT */
/*
 * The memory and the descriptors with which another process can go on counting, however this one
 * ends. Somebody else holds copies of the descriptors, and the memory is a file among them.
 *
 * Every function takes NULL for a handover, and then keeps nothing.
 */
#pragma once

#include "lib/util/problem.h"
#include "lib/util/strv.h"

/* What holds the copies. */
struct handover_store {
	/* Stores a copy under a free name, or with -1 removes it. Returns 0 or a negative errno. */
	int (*put)(const char *name, int fd);
	struct strv names; /* of all that it holds */
	int *fds;	   /* as they were passed at the start, until they are taken */
	size_t n_fds;
};

struct handover {
	struct handover_store *store;
	struct handover_header *header; /* the start of the memory */
	size_t used_bytes;
	bool is_taken_up; /* from an earlier process */
};

/* Adds memory to a fingerprint. */
uint64_t handover_mix(uint64_t fingerprint, const void *memory, size_t size);

/*
 * Takes up what is in the store if it is whole and has this fingerprint. Otherwise it empties the
 * store, says why unless that was empty, and starts anew. Returns NULL if it cannot. A change
 * has begun, which the caller ends once it is set up.
 */
struct handover *handover_new(struct handover_store *store, uint64_t fingerprint,
			      struct problem *why);

/* Leaves the store as it is. */
void handover_free(struct handover *handover);

/* Closes and removes all that is in a store, which may be NULL. */
void handover_empty_store(struct handover_store *store);

static inline bool handover_is_taken_up(const struct handover *handover)
{
	return handover && handover->is_taken_up;
}

/* Returns zeroed memory, or what the same call of the earlier process returned, as it was left. */
void *handover_alloc(struct handover *handover, size_t n, size_t size);
void handover_release(const struct handover *handover, void *memory);

/* Borrows the descriptor, and does nothing for a negative one. */
void handover_keep_fd(struct handover *handover, const char *name, int fd);
void handover_forget_fd(struct handover *handover, const char *name);

/* Returns a descriptor that the earlier process kept, or -1. The caller owns it. */
int handover_take_fd(struct handover *handover, const char *name);

/* The memory is of no use to another process while a change is under way. Changes can nest. */
struct handover *handover_begin_change(struct handover *handover);
void handover_end_change(struct handover **handover);

/* Makes the rest of the block a change. */
#define HANDOVER_CHANGE(kept)                                                              \
	__attribute__((cleanup(handover_end_change), unused)) struct handover *changing_ = \
		handover_begin_change(kept)
