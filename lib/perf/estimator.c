/* SPDX-License-Identifier: MIT */
/* Multiplies each slot's skipped time by the rates of its samples, within what the host counted. */
#include "lib/perf/estimator.h"

#include "lib/util/alloc.h"

/* A rate from very few samples is biased, so this many count again in the next round. */
#define KEPT_SAMPLES 16
/*
 * Estimates that are too high in one round are cut, so those that are too low in another would
 * leave a loss. What was cut is therefore owed, and this part of it stays so for each further
 * round.
 */
#define KEPT_DEBT 0.9

struct estimator_slot {
	struct estimate estimate;
	double n, weighted_ns; /* sums of its recent samples */
	double *weighted, *owed;
	double memory[]; /* for these two and the estimate's values, each with one for every event
			  */
};

struct estimator {
	const struct charge_loader *loader;
	const struct event_list *events;
	bool is_due;
	struct estimate *estimates;
	double unclaimed[MAX_EVENTS]; /* what the CPUs counted but charged to nobody */
	double claimed[MAX_EVENTS];   /* the sum of the estimates */
	double owed[MAX_EVENTS];      /* and of their slots' debts */
	struct estimator_slot *slots[CHARGE_SLOTS];
};

/* Empties a sum to which CPUs may be adding. */
static uint64_t take(__u64 *sum)
{
	return __atomic_load_n(sum, __ATOMIC_RELAXED) ?
		       __atomic_exchange_n(sum, 0, __ATOMIC_RELAXED) :
		       0;
}

struct estimator *estimator_new(const struct charge_loader *loader, const struct event_list *events)
{
	struct estimator *estimator = xcalloc(1, sizeof(*estimator));

	estimator->loader = loader;
	estimator->events = events;
	return estimator;
}

void estimator_free(struct estimator *estimator)
{
	for (size_t slot = 0; estimator && slot < CHARGE_SLOTS; slot++)
		free(estimator->slots[slot]);
	free(estimator);
}

void estimator_note_sync(struct estimator *estimator, int cpu)
{
	struct charge_budget *budget = &estimator->loader->cpus[cpu].budget;

	if (!take(&budget->has_unclaimed))
		return;
	estimator->is_due = true;
	for (size_t i = 0; i < estimator->events->n; i++)
		estimator->unclaimed[i] += (double)take(&budget->unclaimed[i]);
}

bool estimator_is_due(const struct estimator *estimator)
{
	return estimator->is_due;
}

static struct estimator_slot *take_samples(struct estimator *estimator, uint32_t index)
{
	struct charge_samples *shared = charge_loader_samples(estimator->loader, index);
	struct estimator_slot *slot = estimator->slots[index];
	size_t n_events = estimator->events->n;
	double kept;

	if (!slot) {
		slot = xcalloc(1, sizeof(*slot) + 3 * n_events * sizeof(double));
		slot->estimate = (struct estimate){ .slot = index, .values = slot->memory };
		slot->weighted = slot->memory + n_events;
		slot->owed = slot->weighted + n_events;
		estimator->slots[index] = slot;
	}
	kept = slot->n > KEPT_SAMPLES ? KEPT_SAMPLES / slot->n : 1;
	slot->n = slot->n * kept + (double)take(&shared->n);
	slot->weighted_ns = slot->weighted_ns * kept + (double)take(&shared->weighted_ns);
	for (size_t i = 0; i < n_events; i++)
		slot->weighted[i] = slot->weighted[i] * kept + (double)take(&shared->weighted[i]);
	return slot;
}

/* Until a slot has a sample, all that was measured of it has to serve. */
static double rate_of(const struct estimator_slot *slot, size_t event,
		      struct counter_reading measured)
{
	if (slot->weighted_ns > 0)
		return slot->weighted[event] / slot->weighted_ns;
	return measured.enabled_ns ? (double)measured.value / (double)measured.enabled_ns : 0;
}

static struct counter_reading measured_of(const struct estimator *estimator, uint32_t index,
					  size_t event)
{
	return charge_loader_reading(
		&charge_loader_slot(estimator->loader, index)->counters[event]);
}

void estimator_add(struct estimator *estimator, uint32_t index)
{
	uint64_t skipped_ns = take(&charge_loader_samples(estimator->loader, index)->skipped_ns);
	struct estimator_slot *slot;

	if (skipped_ns == 0)
		return;
	slot = take_samples(estimator, index);
	slot->estimate.skipped_ns = skipped_ns;
	slot->estimate.next = TAKE(estimator->estimates, &slot->estimate);
	for (size_t i = 0; i < estimator->events->n; i++) {
		slot->estimate.values[i] =
			(double)skipped_ns * rate_of(slot, i, measured_of(estimator, index, i));
		estimator->claimed[i] += slot->estimate.values[i];
		estimator->owed[i] += slot->owed[i];
	}
}

/*
 * Pays claims from the unclaimed counts, and gives the part of each event's that they suffice for.
 * That is the same for all events of a group, so that CPI stays as it was sampled.
 */
static void pay(struct estimator *estimator, const double *claims, double *ret_parts)
{
	const struct counted_event *items = estimator->events->items;
	double *unclaimed = estimator->unclaimed;
	size_t n_events = estimator->events->n;

	for (size_t event = 0; event < n_events; event++) {
		ret_parts[event] = 1;
		for (size_t i = 0; i < n_events; i++)
			if (items[i].group == items[event].group && claims[i] > 0 &&
			    claims[i] * ret_parts[event] > unclaimed[i])
				ret_parts[event] = unclaimed[i] > 0 ? unclaimed[i] / claims[i] : 0;
	}
	for (size_t i = 0; i < n_events; i++)
		unclaimed[i] -= claims[i] * ret_parts[i];
}

const struct estimate *estimator_finish(struct estimator *estimator)
{
	double parts[MAX_EVENTS], debt_parts[MAX_EVENTS];

	pay(estimator, estimator->claimed, parts);
	pay(estimator, estimator->owed, debt_parts);
	for (struct estimate *each = estimator->estimates; each; each = each->next)
		for (size_t i = 0; i < estimator->events->n; i++) {
			struct counter_reading measured = measured_of(estimator, each->slot, i);
			double *value = &each->values[i],
			       *owed = &estimator->slots[each->slot]->owed[i];
			double paid = *value * parts[i] + *owed * debt_parts[i];

			*owed = (*owed + *value - paid) * KEPT_DEBT;
			/* The samples were multiplexed like all else that was measured. */
			*value = measured.running_ns ? paid * ((double)measured.enabled_ns /
							       (double)measured.running_ns) :
						       paid;
		}

	for (size_t i = 0; i < estimator->events->n; i++)
		estimator->unclaimed[i] = estimator->claimed[i] = estimator->owed[i] = 0;
	estimator->is_due = false;
	return TAKE_PTR(estimator->estimates);
}

void estimator_forget(struct estimator *estimator, uint32_t slot)
{
	free(TAKE_PTR(estimator->slots[slot]));
	if (estimator->loader->samples)
		memset(charge_loader_samples(estimator->loader, slot), 0,
		       estimator->loader->samples_bytes);
}
