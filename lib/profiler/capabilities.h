/* SPDX-License-Identifier: MIT */
/* Says which capabilities a profile lacks, all at once. */
#pragma once

#include <linux/capability.h>

#include "lib/util/problem.h"

/* Sets of capabilities, by what they allow. */
#define CAPABILITIES_TO_SAMPLE BIT(CAP_PERFMON)
#define CAPABILITIES_TO_NAME_KERNEL BIT(CAP_SYSLOG)
#define CAPABILITIES_TO_OPEN (BIT(CAP_SYS_PTRACE) | BIT(CAP_DAC_READ_SEARCH))
#define CAPABILITIES_TO_OPEN_DELETED BIT(CAP_SYS_ADMIN)

/* Returns those of a set that this process does not have. */
uint64_t capabilities_missing(uint64_t wanted);

/* Gives advice such as "run as root, or add CAP_PERFMON and CAP_SYSLOG". The set is not empty. */
struct problem capabilities_remedy(uint64_t missing);
