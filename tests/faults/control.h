/* SPDX-License-Identifier: MIT */
/* The shared memory through which a system test injects faults into tests/cgperfd-faulty. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Replaces the C library's function of the same name, for the shared libraries too. */
#define INTERPOSE __attribute__((visibility("default")))

/* The content of the file that $FAULT_CONTROL names. tests/system/fault_rig.py maps it too. */
struct fault_control {
	_Atomic int64_t wall_shift_ns;
	_Atomic int64_t monotonic_shift_ns;
	_Atomic int64_t allocations;
	_Atomic int64_t fatal_allocation; /* brings SIGKILL; counted from 1 */
};

/* This is NULL until just before main(). */
extern struct fault_control *fault_control;
