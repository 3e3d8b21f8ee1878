/* SPDX-License-Identifier: MIT */
/*
 * One container's waiting, as a list of segments of time. Totals at two instants would not give a
 * window's shares, since neighbours come and go. So ticks, batches and subscribers each hold the
 * segment that starts at their instant, and a segment that nobody holds joins the one before it.
 */
#pragma once

#include "daemon/monitor/timeline.h"
#include "daemon/monitor/wait_sum.h"

#define WAIT_TOTALS_NEIGHBOURS 8

struct wait_segment;

/* What has been added since the history started. */
struct wait_totals {
	uint64_t figures[WAIT_FIGURES];

	/* Those that have lately cost the most. A neighbour is NULL where there is room. */
	struct wait_neighbour_total {
		struct neighbour *neighbour;
		uint64_t total_ns;  /* since it came to be among them */
		uint64_t recent_ns; /* what keeps it there */
	} neighbours[WAIT_TOTALS_NEIGHBOURS];
};

/* Starts out zeroed, and has to be started. */
struct wait_history {
	bool has_grown;		       /* since the last tick */
	unsigned n_ticks;	       /* at which it had */
	struct wait_segment *segments; /* oldest first; the last one grows */
	struct wait_segment *start;    /* from which totals run */
	struct wait_totals *totals;    /* NULL before the first wait */
};

/* Starts the totals, or starts them over. */
void wait_history_restart(struct wait_history *history);

/* No segment may be held any more. */
void wait_history_done(struct wait_history *history);

void wait_history_add(struct wait_history *history, struct wait_item item);

/* Lets a window start at this tick, which the timeline has yet to get. */
void wait_history_note_tick(struct wait_history *history, const struct timeline *timeline,
			    uint64_t tick_ns);

/* Forgets the ticks that the timeline no longer has, or with NULL all of them. */
void wait_history_trim(struct wait_history *history, const struct timeline *timeline);

/*
 * These hold and return the segment that starts now, or at a tick. Before the first, it is `start`.
 */
struct wait_segment *wait_history_hold_now(struct wait_history *history);
struct wait_segment *wait_history_hold_tick(struct wait_history *history, uint64_t tick_ns);

/* These take NULL as well. */
struct wait_segment *wait_history_hold(struct wait_segment *segment);
void wait_history_release(struct wait_history *history, struct wait_segment *segment);

/* Whether anything was added since a segment started. */
bool wait_history_has_grown_since(const struct wait_segment *segment);

/*
 * Sums up the time from the start of one segment to that of another, or with NULL to the present.
 * Returns the total at the end of that time.
 */
uint64_t wait_history_sum(const struct wait_segment *from, const struct wait_segment *to,
			  struct wait_sum *ret);
