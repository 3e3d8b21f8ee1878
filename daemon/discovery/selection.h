/* SPDX-License-Identifier: MIT */
/* Finds the containers that selectors name, as cgperf(1) describes. */
#pragma once

#include "daemon/discovery/container_table.h"
#include "lib/util/selector.h"

/* A set of containers. Set the first three fields, and zero the rest. */
struct selection {
	struct container_table *table;
	bool with_exited;
	uint64_t exited_after; /* an exit serial; earlier exits are not selected */

	struct container_array selected;

	/* The rest is private. */
	uint64_t stamp;
	struct container_array candidates; /* the table as it was when first scanned */
	struct selector selector;	   /* the one that is being added */
	struct container_array matches;	   /* what it has matched so far */
	size_t next; /* the candidate at which a suspended glob goes on; else 0 */
};

/* Adds every container to an empty selection. */
void selection_add_all(struct selection *selection);

/*
 * Adds what one selector selects. Returns 0, -ENOENT if that is nothing, or -ENOTUNIQ for a prefix
 * of several ids. A glob may return -EAGAIN at the monotonic deadline; call again with the same
 * one.
 */
MUST_CHECK int selection_add(struct selection *selection, const char *selector,
			     uint64_t deadline_ns);

void selection_done(struct selection *selection);
