/* SPDX-License-Identifier: MIT */
/* Tells the user how complete a profile is, and which options would improve it. */
#pragma once

#include "lib/profiler/profiler.h"
#include "lib/util/strv.h"

/* Appends warnings, and then a line with the samples taken, lost and truncated, and remedies. */
void profiler_report_lines(const struct profiler_stats *stats, struct strv *lines);

/* Returns whether much of the target's CPU time has no samples. */
bool profiler_report_misses_brief_threads(const struct profiler_stats *stats);
