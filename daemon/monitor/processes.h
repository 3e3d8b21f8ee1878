/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/derive.h"

/* The trees of processes that one batch asks for, each of which becomes a Container message. */
struct processes;

/* Borrows the pids, which may repeat. Returns 0 or -ENOMEM. */
MUST_CHECK int processes_new(const uint32_t *pids, size_t n_pids, usage_fields fields,
			     bool wants_counters, struct processes **ret);
void processes_free(struct processes *processes);

/*
 * Works until the monotonic deadline. Appends a message for each tree to the snapshot's containers,
 * or its pid to the unmatched; both lists have room, and memory comes from the deriver's arena.
 * Returns 1 once all are there, 0 if there is more to do, or a negative errno.
 */
MUST_CHECK int processes_work(struct processes *processes, const struct deriver *deriver,
			      uint64_t deadline_ns, Cgperf__V1__Snapshot *snapshot);
