/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/profiler.h"
#include "lib/util/strv.h"

/*
 * Puts into words how a recording went. The last line gives the samples taken, lost and truncated,
 * and what would help. Returns 0 or -ENOMEM.
 */
MUST_CHECK int profiler_report_lines(const struct perf_sampler_options *sampling,
				     const struct perf_sampler_info *info,
				     const struct profiler_stats *stats, uint64_t duration_ns,
				     struct strv *lines);

/* Whether much of the target's CPU time has no samples. */
bool profiler_report_misses_brief_threads(const struct profiler_stats *stats);
