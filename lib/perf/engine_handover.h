/* SPDX-License-Identifier: MIT */
/* Lets the host's part of an engine outlast the process. Without a store, these do nothing. */
#pragma once

#include "lib/perf/backend.h"

/* Opens the handover for a backend. Its change lasts until engine_new() ends. */
void engine_handover_open(struct engine *engine, const struct backend_ops *ops);
void engine_handover_close(struct engine *engine);

/* Call these when a CPU's counters have been opened, and before they are closed for good. */
void engine_handover_keep_cpu(const struct backend *backend, int cpu);
void engine_handover_forget_cpu(const struct backend *backend, int cpu);

/* Call it after each sync. */
void engine_handover_update(const struct engine *engine);

/*
 * Takes up what the last process has left. The first sync then deals with the CPUs that have come
 * or gone, and takes a yielded PMU back.
 */
void engine_handover_take_up(struct engine *engine);
