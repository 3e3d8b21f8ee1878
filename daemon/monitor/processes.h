/* SPDX-License-Identifier: MIT */
/* Reads the trees of processes that a request asks for, and makes a Container message of each. */
#pragma once

#include "daemon/monitor/derive.h"

struct processes;

/* Copies the pids, which may repeat. */
struct processes *processes_new(const uint32_t *pids, size_t n_pids, usage_fields fields,
				bool wants_counters);
void processes_free(struct processes *processes);

/*
 * Works until the monotonic deadline, and returns whether all trees are done. It appends a message
 * for each tree to the snapshot's containers, or its pid to the unmatched; both lists must have
 * room.
 */
MUST_CHECK bool processes_work(struct processes *processes, const struct deriver *deriver,
			       struct arena *arena, uint64_t deadline_ns,
			       Cgperf__V1__Snapshot *snapshot);
