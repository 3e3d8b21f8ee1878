/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/table.h"
#include "lib/util/arena.h"

/* How far a glob has got. */
struct scan {
	struct container **rest; /* with references from the next on; NULL unless suspended */
	size_t n, next;
	bool has_matched;
	bool is_raw; /* the selector is being taken as the kernel spells names */
};

/* A set of containers, with a reference to each. Starts out zeroed but for the first five. */
struct selection {
	const struct table *table;
	bool with_exited;
	size_t limit; /* on its size; 0 for none */

	uint64_t exited_after; /* a serial; earlier exits are not selected */
	uint64_t deadline_ns;  /* monotonic; 0 for none */

	struct container **items;
	size_t n;

	size_t capacity;
	struct member *members;
	struct arena arena;
	struct scan scan;
};

/* Adds one that is not in it yet. Returns 0, -E2BIG past its limit, or -ENOMEM. */
MUST_CHECK int selection_append(struct selection *selection, struct container *container);

/* Adds all to an empty selection. Returns the same. */
MUST_CHECK int selection_add_all(struct selection *selection);

/*
 * Adds what a selector selects, as cgperf(1) describes. Returns 0, -ENOENT if that is nothing,
 * -ENOTUNIQ for a prefix of several ids, -E2BIG past the limit, or -ENOMEM. At the deadline it may
 * give -EAGAIN, and must then be called again with the same selector.
 */
MUST_CHECK int selection_add(struct selection *selection, const char *selector);

void selection_done(struct selection *selection);

/*
 * Keep the table's index of live containers by name; both accept any container. One that cannot
 * be listed for lack of memory is still found by every other kind of selector.
 */
void selection_list_name(struct table *table, struct container *container);
void selection_unlist_name(struct table *table, struct container *container);

/* Whether a whole cgroup path fits a glob, in which `*` stops at a slash and `\` is plain. */
bool path_fits_glob(const char *path, const char *glob);
