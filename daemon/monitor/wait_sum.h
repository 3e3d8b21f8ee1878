/* SPDX-License-Identifier: MIT */
/* Adds up pieces of a container's waiting, in bounded memory. */
#pragma once

#include "daemon/monitor/neighbour.h"
#include "lib/perf/waits.h"
#include "proto/schema.h"

/* A window names its largest neighbours. The rest count for their jobs, or else for no name. */
#define WAIT_SUM_NEIGHBOURS 32
#define WAIT_SUM_JOBS 8

/* What is added up. The first numbers are those of Incident.Cause, and are times. */
enum wait_figure {
	WAIT_FIGURE_CAUSES = CAUSE(IDLE_CPU) + 1,
	WAIT_FIGURE_PREEMPTED = WAIT_FIGURE_CAUSES, /* from here on, numbers of waits */
	WAIT_FIGURE_LOW_PRIORITY,
	WAIT_FIGURE_BUCKETS,
	WAIT_FIGURES = WAIT_FIGURE_BUCKETS + WAIT_BUCKET_UNKNOWN + 1,
};

/*
 * A piece of waiting. With the cause NEIGHBOUR it has one, unless that is forgotten. With UNKNOWN,
 * a neighbour stands for its job.
 */
struct wait_item {
	union {
		struct neighbour *neighbour;
		uint64_t at_ns; /* see wait_history.c */
	};
	uint8_t figure;
	uint64_t value;
} __attribute__((packed));

/* It borrows its neighbours. Start it with wait_sum_init(), and add to one at a time. */
struct wait_sum {
	uint64_t total_ns;
	uint64_t figures[WAIT_FIGURES]; /* without what the two arrays hold */
	size_t n_neighbours, n_jobs, n_used;
	uint8_t used[WAIT_FIGURES]; /* the figures that are not 0 */
	struct wait_item neighbours[16 * WAIT_SUM_NEIGHBOURS], jobs[2 * WAIT_SUM_JOBS];
};

static inline void wait_sum_init(struct wait_sum *sum)
{
	memset(sum, 0, offsetof(struct wait_sum, used));
}

void wait_sum_add(struct wait_sum *sum, const struct wait_item *items, size_t n);

/* Cuts the neighbours and the jobs down to the largest, and sorts them with those first. */
void wait_sum_trim(struct wait_sum *sum);

/*
 * Writes the sum as items, no more of them than were added, and leaves it empty. Returns how many.
 */
size_t wait_sum_take(struct wait_sum *sum, struct wait_item *ret);
