/* SPDX-License-Identifier: MIT */
/*
 * Describes the processor to the unwinder. Registers have their DWARF numbers: FP is the frame
 * pointer, SP the stack pointer, and RA the column that holds the return address.
 */
#pragma once

#include <elf.h>

#include "lib/util/util.h"

#if defined(__x86_64__)

#define ARCH_MACHINE EM_X86_64
#define ARCH_RELATIVE_RELOCATION R_X86_64_RELATIVE
#define ARCH_N_REGISTERS 17
#define ARCH_REG_FP 6
#define ARCH_REG_SP 7
#define ARCH_REG_RA 16
#define ARCH_REG_PC 16
#define ARCH_PC_MASK UINT64_MAX
#define ARCH_FRAME_RECORD_ENDS_FRAME true
#define ARCH_CALL_USES_STACK true

/* perf's order is ax, bx, cx, dx, si, di, bp, sp, ip, and then r8 to r15. */
#define ARCH_SAMPLED_REGISTERS UINT64_C(0xff01ff)
static inline unsigned arch_dwarf_register(unsigned sampled)
{
	static const uint8_t first[] = { 0, 3, 2, 1, 4, 5, 6, 7, ARCH_REG_PC };

	return sampled < ARRAY_SIZE(first) ? first[sampled] : sampled - 1;
}

#else

#if defined(__aarch64__)
#define ARCH_MACHINE EM_AARCH64
#else
#define ARCH_MACHINE EM_NONE /* only frame pointers work */
#endif
#define ARCH_RELATIVE_RELOCATION R_AARCH64_RELATIVE
#define ARCH_N_REGISTERS 33
#define ARCH_REG_FP 29
#define ARCH_REG_RA 30
#define ARCH_REG_SP 31
#define ARCH_REG_PC 32
#define ARCH_PC_MASK (BIT(48) - 1)	   /* the other bits hold a pointer's signature */
#define ARCH_FRAME_RECORD_ENDS_FRAME false /* locals may lie above it */
#define ARCH_CALL_USES_STACK false	   /* it leaves the return address in RA */

#define ARCH_SAMPLED_REGISTERS (BIT(ARCH_N_REGISTERS) - 1)
static inline unsigned arch_dwarf_register(unsigned sampled)
{
	return sampled;
}

#endif
