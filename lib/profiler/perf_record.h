/* SPDX-License-Identifier: MIT */
/* Decodes the records that the kernel writes to a perf ring buffer. */
#pragma once

#include <linux/perf_event.h>

#include "lib/profiler/binaries.h"

#define PERF_RECORD_BASIC_FIELDS                                                    \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_PERIOD | \
	 PERF_SAMPLE_CALLCHAIN)
#define PERF_RECORD_STACK_FIELDS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* Part of a call chain that the kernel collected, with the innermost address first. */
struct perf_record_chain {
	const uint64_t *addresses;
	size_t n;
};

struct perf_record_sample {
	uint64_t event_id, period, cgroup_id;
	bool in_user_mode;
	struct perf_record_chain kernel, user;

	/* These come with PERF_RECORD_STACK_FIELDS. */
	unsigned abi; /* PERF_SAMPLE_REGS_ABI_NONE for a kernel thread */
	struct cfi_state state;
	bool copy_is_full; /* the stack may continue beyond the copy */
};

/* A decoded record. Its pointers lead into the raw record. */
struct perf_record {
	uint32_t type; /* PERF_RECORD_... */
	uint32_t pid, tid, cpu;
	uint64_t time_ns;
	union {
		struct perf_record_sample sample;
		struct binary_region region;
		struct {
			uint32_t pid, tid;
		} parent;
		struct {
			const char *name;
			bool exec;
		} comm;
		uint64_t n_lost;
	};
};

/*
 * Fills in all but the time and the CPU. sample_type is PERF_RECORD_BASIC_FIELDS, with or without
 * PERF_RECORD_STACK_FIELDS and PERF_SAMPLE_CGROUP.
 */
void perf_record_decode(const struct perf_event_header *header, uint64_t sample_type,
			struct perf_record *ret);
