/* SPDX-License-Identifier: MIT */
/* Takes a list of events apart. */
#pragma once

#include "lib/util/problem.h"
#include "lib/util/strv.h"

/* One item of a list: an event, or a group in braces. It starts out zeroed. */
struct event_split {
	struct strv events; /* each with the group's modifiers added */
	bool is_group;
};

/*
 * Takes the next item from a list such as "{cycles,instructions}:u, cpu/event=0x3c,umask=0/", and
 * moves *cursor past it. Returns 1, 0 at the end of the list, or -EINVAL and why.
 */
MUST_CHECK int event_split_next(const char **cursor, struct problem *why, struct event_split *item);

void event_split_done(struct event_split *item);
