/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/recorder.h"
#include "lib/util/strv.h"

/*
 * Puts into words how a recording went. The last line gives the samples taken, lost and truncated,
 * and what would help. Returns 0 or -ENOMEM.
 */
MUST_CHECK int report_lines(const struct sampling *sampling, const struct sampler_facts *facts,
			    const struct engine_totals *totals, uint64_t duration_ns,
			    struct strv *lines);

/* Whether much of the target's CPU time has no samples. */
bool report_misses_brief_threads(const struct engine_totals *totals);
