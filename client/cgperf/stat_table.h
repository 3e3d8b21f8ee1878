/* SPDX-License-Identifier: MIT */
#pragma once

#include "cgperf.h"
#include "lib/util/util.h"

/*
 * Prints a snapshot's containers, busiest first, with a column for what it holds and fits the
 * terminal, and says why values are missing. Returns 0 or -ENOMEM.
 */
MUST_CHECK int stat_table_print(const struct cgperf_record *snapshot);
