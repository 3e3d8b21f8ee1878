/* SPDX-License-Identifier: MIT */
/* Sets of CPUs, and what the kernel says about the CPUs' PMUs and model. */
#pragma once

#include "lib/util/util.h"

#define MAX_CPUS 8192  /* the most that Linux can be configured for */
#define CPU_MAX_PMUS 8 /* one for each kind of core */
#define CPU_PMUS_FOLDER "/sys/bus/event_source/devices"

struct cpu_mask {
	uint64_t bits[MAX_CPUS / 64];
};

#define CPU_MASK_FOREACH(cpu, mask) \
	for (int cpu = cpu_mask_next(mask, 0); (cpu) >= 0; (cpu) = cpu_mask_next(mask, (cpu) + 1))

static inline bool cpu_mask_has(const struct cpu_mask *mask, int cpu)
{
	return mask->bits[cpu / 64] & BIT(cpu % 64);
}

static inline void cpu_mask_add(struct cpu_mask *mask, int cpu)
{
	mask->bits[cpu / 64] |= BIT(cpu % 64);
}

/* Returns the first CPU at or after from, or -1. */
int cpu_mask_next(const struct cpu_mask *mask, int from);

/* Parses a list such as "0-1,4,6-7", which may be empty. Returns 0, -EINVAL or -ERANGE. */
MUST_CHECK int cpu_mask_parse(const char *text, struct cpu_mask *ret);

/* Formats a mask as such a list. The caller frees it. */
char *cpu_mask_format(const struct cpu_mask *mask);

/* Reads /sys/devices/system/cpu/`which`, such as "online". */
MUST_CHECK int cpu_mask_read(const char *which, struct cpu_mask *ret);

/* Does the same through a descriptor, which it opens if that is negative. The caller closes it. */
MUST_CHECK int cpu_mask_reread(const char *which, int *fd, struct cpu_mask *ret);

/* The PMUs of the CPU cores, where they differ by kind of core. */
struct cpu_pmus {
	struct cpu_pmu {
		uint32_t type; /* for perf_event_attr */
		struct cpu_mask cpus;
	} items[CPU_MAX_PMUS];
	size_t n;	   /* 0 or 1 where all cores are alike */
	bool any;	   /* false on a machine with no hardware counters */
	bool mediated;	   /* KVM hands the PMU to its guests, unless some event counts in guests */
	bool has_watchdog; /* the NMI watchdog holds a counter */
};

/* Reads a folder such as CPU_PMUS_FOLDER, and skips any PMU that cannot be read. */
void cpu_pmus_read(const char *folder, struct cpu_pmus *ret);

/* How long some CPUs have been busy since the boot, without their guests' time. */
struct cpu_busy {
	uint64_t user_ns, kernel_ns;
};

/* Reads it from a file such as /proc/stat. It is 0 if that cannot be read. */
struct cpu_busy cpu_busy_read(const char *path, const struct cpu_mask *cpus);

/* Finds the model in the text of /proc/cpuinfo. The caller frees it. Returns 0 or -ENODATA. */
MUST_CHECK int cpu_model_parse(const char *cpuinfo, char **ret);

/* Does the same for the vendor, family and model in hexadecimal, as in "AuthenticAMD-19-11". */
MUST_CHECK int cpu_id_parse(const char *cpuinfo, char **ret);
