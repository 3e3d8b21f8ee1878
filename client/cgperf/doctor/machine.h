/* SPDX-License-Identifier: MIT */
/* The facts about this machine that a report on its counters needs. */
#pragma once

#include "lib/util/util.h"

/* Each of these returns a line of text, which the caller frees. */
char *machine_cpu(int cpu);
char *machine_caches(int cpu);
char *machine_pmus(void);
char *machine_hypervisor(void);
char *machine_kernel(void);

/* Returns the size of a CPU's cache for data at a level, or 0 if that is not known. */
size_t machine_cache_bytes(int cpu, int level);
