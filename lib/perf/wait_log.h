/* SPDX-License-Identifier: MIT */
/*
 * Takes the waiting out of the CPUs' tables, and keeps it until somebody needs it. Delivering the
 * waits of many ticks together fetches each container's memory once, and not at every tick.
 */
#pragma once

#include "lib/perf/charge_loader.h"
#include "lib/perf/engine.h"

struct wait_log;

/* Borrows the loader and the listener. */
struct wait_log *wait_log_new(const struct charge_loader *loader,
			      const struct engine_wait_listener *listener, int n_cpus,
			      struct handover *handover);
void wait_log_free(struct wait_log *log);

/*
 * Says whom a slot stands for at the next delivery: the data of its nearest counted slot, or NULL,
 * and the index of its outermost counted one, or CHARGE_NO_SLOT.
 */
void wait_log_set_slot(struct wait_log *log, uint32_t index, void *data, uint32_t outermost);

/* Takes and empties one of a CPU's tables, which that CPU must not be filling. */
void wait_log_drain(struct wait_log *log, int cpu, unsigned which, uint64_t at_ns);

/* Takes what is new in the table that a CPU is filling. */
void wait_log_take_in_place(struct wait_log *log, int cpu, uint64_t at_ns);

/* Gives the listener what has been taken; with only_if_full, only if that is much. */
void wait_log_deliver(struct wait_log *log, bool only_if_full);
