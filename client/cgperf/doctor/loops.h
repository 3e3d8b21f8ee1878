/* SPDX-License-Identifier: MIT */
/* Loops whose work is known, for the self-test. */
#pragma once

#include <sys/types.h>

#include "lib/util/util.h"

enum loop_kind {
	LOOP_ADDITIONS, /* each depends on the last, and so takes one cycle */
	LOOP_CACHED,	/* loads that miss the core's own caches, and hit the last level */
	LOOP_FLUSHED,	/* loads of lines that were just flushed from every cache */
	LOOP_FAULTS,
	LOOP_TURNS,    /* additions, in turns with a partner that does three times as many */
	LOOP_SWITCHES, /* turns with no work in them */
	LOOP_COUNT,
};

enum loop_unit {
	UNIT_INSTRUCTION,
	UNIT_ADDITION,
	UNIT_LOAD,
	UNIT_FAULT,
	UNIT_SWITCH,
	UNIT_NS, /* of CPU time */
	UNIT_COUNT,
};

/* What this process did in a loop. */
struct loop_work {
	uint64_t units[UNIT_COUNT];
	uint64_t load_ns;	  /* the CPU time of the loads alone */
	uint64_t fastest_step_ns; /* in CPU time */
};

/* In a step of LOOP_SWITCHES, this process gives up the CPU this many times. */
#define LOOP_SWITCHES_PER_STEP 100

struct loops {
	char *memory;
	size_t bytes;
	void *cached, *flushed; /* where each chain of pointers goes on */
	pid_t partner;
	int partner_fd;
};

/*
 * Lays out cached_bytes for LOOP_CACHED, and starts the partner, which inherits the CPU affinity.
 * Returns 0 or a negative errno. loops_done() must follow either, and accepts a zeroed struct.
 */
MUST_CHECK int loops_init(struct loops *loops, size_t cached_bytes);
void loops_done(struct loops *loops);

/* Returns whether this architecture has the loop. */
bool loops_have(enum loop_kind kind);

/* Runs a loop until it has used cpu_ns or has lasted wall_ns, and at least for one short step. */
struct loop_work loops_run(struct loops *loops, enum loop_kind kind, uint64_t cpu_ns,
			   uint64_t wall_ns);
