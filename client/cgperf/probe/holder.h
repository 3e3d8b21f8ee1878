/* SPDX-License-Identifier: MIT */
/*
 * The process that freezes suspects for one spell at a time. It thaws them on its own clock, so it
 * does not matter whether the command is killed, stopped or kept waiting meanwhile.
 */
#pragma once

#include "client/cgperf/probe/probe.h"
#include "lib/util/clock.h"

/* Most caches refill in less, and it leaves 40 ms for a late thaw within the promised 100. */
#define HOLDER_SPELL_NS (60 * NS_PER_MS)

/* Those who are held in a spell. The list ends with NULL. */
struct holder_spell {
	struct freezer *freezers[PROBE_MAX_SUSPECTS + 1];
};

struct holder {
	int fd;
	struct holder_spell present; /* empty between spells */
};

/*
 * Starts the process, which can use the freezers that exist by now, and moves it to the cgroup
 * `home`. These functions return 0 or a negative errno, which is -EPIPE if the process has failed.
 */
MUST_CHECK int holder_start(struct holder *holder, const struct freezer_host *host,
			    const char *home);

/* Begins a spell, and gives the time at which it began. */
MUST_CHECK int holder_begin(struct holder *holder, const struct holder_spell *spell,
			    uint64_t *ret_ns);
/* Waits for the end of the spell, and gives its time. */
MUST_CHECK int holder_await_end(struct holder *holder, uint64_t *ret_ns);

/* Ends the process. If that has failed in the middle of a spell, this thaws the suspects. */
void holder_stop(struct holder *holder);
