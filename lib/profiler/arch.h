/* SPDX-License-Identifier: MIT */
#pragma once

#include <elf.h>

#include "lib/util/util.h"

/*
 * What unwinding must know of the processor. Registers go by their DWARF numbers, and REG_RETURN
 * is the column in which call frame information keeps the return address.
 */
#if defined(__x86_64__)

#define ARCH_MACHINE EM_X86_64
#define N_REGISTERS 17
#define REG_FRAME 6
#define REG_STACK 7
#define REG_RETURN 16
#define REG_PC 16
#define CODE_ADDRESS_MASK UINT64_MAX
#define FRAME_RECORD_ENDS_FRAME true

/* perf's order is ax, bx, cx, dx, si, di, bp, sp, ip, and then r8 to r15. */
#define SAMPLED_REGISTERS UINT64_C(0xff01ff)
static inline unsigned dwarf_register(unsigned sampled)
{
	static const uint8_t first[] = { 0, 3, 2, 1, 4, 5, 6, 7, REG_PC };

	return sampled < ARRAY_SIZE(first) ? first[sampled] : sampled - 1;
}

#else

#if defined(__aarch64__)
#define ARCH_MACHINE EM_AARCH64
#else
#define ARCH_MACHINE EM_NONE /* only frame pointers work */
#endif
#define N_REGISTERS 33
#define REG_FRAME 29
#define REG_RETURN 30
#define REG_STACK 31
#define REG_PC 32
#define CODE_ADDRESS_MASK (BIT(48) - 1) /* pointer authentication signs in the rest */
#define FRAME_RECORD_ENDS_FRAME false	/* locals may lie above it */

#define SAMPLED_REGISTERS (BIT(N_REGISTERS) - 1)
static inline unsigned dwarf_register(unsigned sampled)
{
	return sampled;
}

#endif
