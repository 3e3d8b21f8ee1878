/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Takes the place of the C library's function of that name, for the shared libraries too. */
#define STANDS_IN __attribute__((visibility("default")))

#define MAX_POINTS 16384

enum fate {
	SPARE,
	FAIL_ONCE,  /* at the next new point; then SPARE */
	FAIL_STUCK, /* the same, but then FAIL_ALL */
	FAIL_ALL,
};

/*
 * The file that $FAULT_PANEL names, which a test maps too; see tests/system/faulty.py. A point is a
 * call stack that allocates. It is new until it has failed.
 */
struct panel {
	_Atomic int64_t wall_shift_ns;
	_Atomic int64_t monotonic_shift_ns;

	_Atomic int64_t allocations;
	_Atomic int64_t fatal_allocation; /* brings SIGKILL; counted from 1 */
	_Atomic int64_t fate;
	_Atomic int64_t n_points;
	_Atomic uint64_t points[MAX_POINTS]; /* a hash table, in which 0 is free */
};

/* NULL until just before main(). */
extern struct panel *panel;
