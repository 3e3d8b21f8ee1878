/* SPDX-License-Identifier: MIT */
/* Computes CPI and the cache ratios from a container's counters. */
#pragma once

#include "proto/schema.h"

/* The dividend and the divisor of cpi, of cache_mpki and of cache_miss_ratio. */
#define RATIO_INDEXES 6

/* Sets each ratio, or why it is missing. An index that is no counter's means "not configured". */
void ratios_set(Cgperf__V1__Container *container, const int32_t indexes[RATIO_INDEXES]);
