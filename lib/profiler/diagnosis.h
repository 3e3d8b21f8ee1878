/* SPDX-License-Identifier: MIT */
/* Counts what is wrong with a profile's stacks, by what would mend it. */
#pragma once

#include "lib/profiler/perf_sampler.h"
#include "lib/profiler/unwind.h"

/* How a stack ends. Causes that differ in their remedy are apart. */
enum diagnosis_end {
	END_COMPLETE,
	END_UNOPENED, /* in a binary that could not be opened */
	END_IN_JAVA,  /* whose compiled code keeps no frame pointers by default */
	END_SMALL_COPY,
	END_LARGE_STACK,
	END_LARGE_STACK_OF_RUNTIME,
	END_MISSING_PAGE,
	END_CHAIN_LIMIT,
	END_FRAME_LIMIT,
	END_NEEDS_DWARF,
	END_NO_FRAME_POINTER,
	END_NO_RULES,
	END_UNEXPLAINED,
	N_ENDS,
};

/* All counts are of samples. It starts out zeroed. */
struct diagnosis {
	uint64_t ends[N_ENDS];
	struct diagnosis_language {
		uint64_t samples; /* that ran its code */
		uint64_t unnamed; /* those that a perf map would give more names */
		bool lacks_tmp;	  /* some of those had nowhere to write one */
	} languages[N_LANGUAGES];
	uint64_t unopened;     /* with code whose binary or perf map could not be opened */
	uint64_t capabilities; /* the set that would open those */
};

/* Counts the samples of a trace whose sites have their frames. Returns whether it is complete. */
bool diagnosis_add(struct diagnosis *diagnosis, const struct perf_sampler_info *info,
		   const struct unwind_trace *trace, uint64_t n_samples);
