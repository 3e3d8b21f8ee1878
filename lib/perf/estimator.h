/* SPDX-License-Identifier: MIT */
/*
 * Estimates what each slot counted in the slices that were skipped to keep the budget (see
 * budget.bpf.h). A round takes note of the CPUs that were synced, adds every slot in use, and
 * finishes.
 */
#pragma once

#include "lib/perf/charge_loader.h"
#include "lib/perf/events.h"

/* What to add to a slot's timed events. */
struct estimate {
	struct estimate *next;
	uint32_t slot;
	uint64_t skipped_ns;
	double *values; /* one for each event */
};

/* Borrows both. */
struct estimator *estimator_new(const struct charge_loader *loader,
				const struct event_list *events);
void estimator_free(struct estimator *estimator);

void estimator_note_sync(struct estimator *estimator, int cpu);

/* Returns whether a CPU that was synced since the last round has skipped anything. */
bool estimator_is_due(const struct estimator *estimator);

void estimator_add(struct estimator *estimator, uint32_t index);

/* Returns a list that is valid until the next call of any function here. */
const struct estimate *estimator_finish(struct estimator *estimator);

/* Prepares a slot for another cgroup. No CPU may be charging it. */
void estimator_forget(struct estimator *estimator, uint32_t slot);
