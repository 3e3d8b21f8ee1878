/* SPDX-License-Identifier: MIT */
#pragma once

#include <elfutils/libdw.h>

#include "lib/profiler/arch.h"
#include "lib/util/arena.h"

/* A thread as a sample caught it, which is then taken back from one caller to the next. */
struct cfi_state {
	uint64_t registers[ARCH_N_REGISTERS];
	const uint8_t *stack; /* a copy, which starts at stack_address */
	uint64_t stack_address;
	size_t stack_bytes;
	bool interrupted; /* ARCH_REG_PC is an instruction that was about to run, no return address
			   */
	bool stack_guessed; /* ARCH_REG_SP may be too low */
};

/* How to get from one instruction's frame to its caller's. */
struct cfi_rules;

/* Has libdw work out the rules for an address in a file. NULL if it has none that make sense. */
const struct cfi_rules *cfi_rules_at(Dwarf_CFI *cfi, uint64_t address, struct arena *arena);

/*
 * Each steps to the caller and returns 1, or else 0 in the outermost frame, -ERANGE if that takes
 * more of the stack than was copied, or -EINVAL.
 */
MUST_CHECK int cfi_step(struct cfi_state *state, const struct cfi_rules *rules);
MUST_CHECK int cfi_follow_frame_pointer(struct cfi_state *state);
