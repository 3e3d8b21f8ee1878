/* SPDX-License-Identifier: MIT */
/* Lists what one or more containers waited for a CPU behind, and puts each cause in words. */
#pragma once

#include "lib/util/parse.h"
#include "proto/schema.h"

/* Starts out zeroed. The items borrow their strings from the runqueues that were added. */
struct shares {
	Cgperf__V1__Share *items;
	size_t n;
	uint64_t sum_ns;
	bool of_host; /* The caller sets this. */
};

/* Adds a runqueue's shares, if there is one. Those of its jobs are taken off its unknown share. */
void shares_add(struct shares *shares, const Cgperf__V1__Runqueue *runqueue);

/* Joins the shares that have the same cause and neighbour, and puts the largest first. */
void shares_sort(struct shares *shares);

void shares_done(struct shares *shares);

/* Returns the lead, and then the name or else the id as one word that is shortened to the width. */
char *shares_name(const char *lead, const char *name, const char *id, size_t width);

/*
 * Returns words that follow "waited", such as "behind web", for the caller to free. A neighbour's
 * name is shortened if they would be wider than the width.
 */
char *shares_describe(const struct shares *shares, size_t i, size_t width);

/* Formats a part of the sum, as "81%" or "<1%". */
struct short_text shares_percent(const struct shares *shares, uint64_t part_ns);
