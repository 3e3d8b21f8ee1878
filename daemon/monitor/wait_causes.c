/* SPDX-License-Identifier: MIT */
/*
 * A container's figures include those of the containers in it. So what is a neighbour to a nested
 * container may be its parent's own load, and the same goes for quotas.
 */
#include "daemon/monitor/wait_causes.h"

#include "daemon/monitor/measure_note.h"

static bool is_within(const struct container *container, const struct container *outer)
{
	while (container && container != outer)
		container = container->parent;
	return container;
}

static void add(struct container *row, unsigned figure, const struct engine_wait *wait,
		struct neighbour *neighbour)
{
	struct measurements *measurements = measurements_of(row);

	wait_history_add(&measurements->waits, &measurements->source->timeline, wait->at_ns,
			 (struct wait_item){ { neighbour }, figure, wait->value });
	if (measurements->note)
		measurements->note->waiting[figure] += wait->value;
}

/* The row is a container that includes the victim, or the host. */
static void add_to_row(struct container *row, const struct engine_wait *wait)
{
	bool is_own = is_within(wait->other, container_is_host(row) ? wait->victim : row);

	if (wait->cpu >= 0 && !container_is_host(row))
		placement_log_add(&measurements_of(row)->placement, wait->cpu, wait->at_ns);
	switch (wait->kind) {
	case WAIT_BEHIND:
		if (wait->other && !is_own)
			add(row, CAUSE(NEIGHBOUR), wait, measure_neighbour(wait->other));
		else
			add(row, is_own ? CAUSE(OWN_LOAD) : CAUSE(OUTSIDE_LOAD), wait, NULL);
		break;
	case WAIT_THROTTLED:
		add(row, is_own ? CAUSE(OWN_QUOTA) : CAUSE(ANCESTOR_QUOTA), wait, NULL);
		break;
	case WAIT_OTHER:
		if (wait->detail == WAIT_RUNNING)
			break;
		add(row, wait->detail == WAIT_IDLE ? CAUSE(IDLE_CPU) : CAUSE(UNKNOWN), wait, NULL);
		break;
	case WAIT_ENDED:
		add(row, WAIT_FIGURE_BUCKETS + (wait->detail & WAIT_BUCKET_MASK), wait, NULL);
		if (wait->detail & WAIT_WAS_PREEMPTED)
			add(row, WAIT_FIGURE_PREEMPTED, wait, NULL);
		if (wait->detail & WAIT_LOW_PRIORITY)
			add(row, WAIT_FIGURE_LOW_PRIORITY, wait, NULL);
		break;
	}
}

static void on_wait(void *context, const struct engine_wait *wait)
{
	/* Waits come late, and so may be from before the container's totals started over. */
	for (struct container *row = wait->victim; row; row = row->parent)
		if (wait->at_ns >= measurements_of(row)->history.first->at_ns)
			add_to_row(row, wait);
}

/* The host's row measures contention for CPUs, which a quota is not. */
static void on_host_wait(void *context, const struct engine_wait *wait)
{
	const struct measure_source *source = context;

	if (source->host && wait->kind != WAIT_THROTTLED &&
	    !(wait->kind == WAIT_ENDED && (wait->detail & WAIT_WAS_THROTTLED)))
		add_to_row(source->host, wait);
}

static void hold(void *container)
{
	container_ref(container);
}

static void release(void *container)
{
	container_unref(container);
}

struct engine_wait_listener wait_causes_listener(struct measure_source *source)
{
	return (struct engine_wait_listener){ on_wait, on_host_wait, hold, release, source };
}
