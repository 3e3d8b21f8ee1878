/* SPDX-License-Identifier: MIT */
/* Steps from a frame to its caller, by DWARF call frame information (CFI) or by frame pointer. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/profiler/arch.h"
#include "lib/util/arena.h"

/* The registers and the stack of a sampled thread. Each step changes them to the caller's. */
struct cfi_state {
	uint64_t registers[ARCH_N_REGISTERS];
	const uint8_t *stack; /* a copy, which starts at stack_address */
	uint64_t stack_address;
	size_t stack_bytes;
	bool interrupted;   /* the PC is the next instruction to run, not a return address */
	bool stack_guessed; /* the stack pointer may be too low */
};

/* The rules that recover the caller's registers at one instruction. */
struct cfi_rules;

/*
 * Decodes the rules for an address into the arena. Returns NULL if there are no valid ones, or if
 * an allocation fails, so it is safe under a memory budget.
 */
const struct cfi_rules *cfi_rules_at(Dwarf_CFI *cfi, uint64_t address, struct arena *arena);

/* Returns whether the frame pointer leads to the caller there. Without rules, that is assumed. */
bool cfi_keeps_frame_pointer(const struct cfi_rules *rules);

/*
 * Each steps to the caller and returns 1. Otherwise it returns 0 in the outermost frame, -ERANGE if
 * the step needs more of the stack than was copied, or -EINVAL.
 */
MUST_CHECK int cfi_step(struct cfi_state *state, const struct cfi_rules *rules);
MUST_CHECK int cfi_follow_frame_pointer(struct cfi_state *state);
/* For a function that has saved no register, and has moved the stack pointer by frame_bytes. */
MUST_CHECK int cfi_return(struct cfi_state *state, size_t frame_bytes);
