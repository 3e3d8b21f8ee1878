/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/select.h"

struct monitor;

/* Where a subscriber's windows have got to, so that each next one starts where the last ended. */
struct cursor {
	struct monitor *monitor;
	struct cursor *prev, *next;
	void (*on_due)(void *context);
	void *context;

	uint64_t interval_ns; /* 0 for the monitor's */
	uint64_t at_ns;	      /* the instant of the last snapshot; 0 before the first */
	uint64_t due_from_ns; /* the last tick that called for one, or the first snapshot */
	uint64_t n_due;	      /* such ticks since the last snapshot */

	struct mark *marks;   /* for each container that was sent, its totals then */
	uint64_t exit_serial; /* exits up to this one have been dealt with */
	uint64_t round;
};

/* on_due() is called at each tick that calls for a snapshot. It must not free any cursor. */
void cursor_init(struct cursor *cursor, struct monitor *monitor, uint64_t interval_ns,
		 void (*on_due)(void *context), void *context);
void cursor_done(struct cursor *cursor);

/* For the monitor: a tick is in the history. */
void cursors_note_tick(struct monitor *monitor, uint64_t tick_ns);
/* Whether some subscriber has yet to be told of an exit. */
bool cursors_await(const struct monitor *monitor, const struct container *exited);

/* The rest is for a batch, in this order. Until cursor_move(), it can be given up at no loss. */

/*
 * Adds the containers that were sent and have exited, up to that serial, but were not selected:
 * the table may have forgotten them. Gives how many others it has forgotten.
 * Returns 0, or an error of selection_append().
 */
MUST_CHECK int cursor_add_exits(struct cursor *cursor, uint64_t exit_serial,
				struct selection *selection, uint64_t *ret_forgotten);

/* Takes a snapshot as made. Returns how many before it were due, and never made. */
uint64_t cursor_move(struct cursor *cursor, uint64_t at_ns, uint64_t exit_serial);

/* Whether a container was never sent, or some tick since has found that it ran. */
bool cursor_has_news(const struct cursor *cursor, const struct container *container);

/* Where a container's next window starts. */
void cursor_start(const struct cursor *cursor, const struct container *container,
		  struct sample *ret);

/* Notes that a window was sent. Returns 0 or -ENOMEM. */
MUST_CHECK int cursor_mark(struct cursor *cursor, struct container *container,
			   uint64_t since_wall_ns, const struct sample *end);

/* Notes that a container's last window was sent. */
void cursor_unmark(struct cursor *cursor, const struct container *container);
