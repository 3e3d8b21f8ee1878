/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/state.h"

/* Reads all counters into the history. Does nothing while the previous tick is unfinished. */
void tick_begin(struct monitor *monitor);

/* Adds CPU time, until the monotonic deadline. Returns true once no tick is unfinished. */
bool tick_work(struct monitor *monitor, uint64_t deadline_ns);

/* Returns how many of the available descriptors it may use, to keep busy containers' files open. */
size_t tick_claim_descriptors(struct monitor *monitor, size_t available);
