/* SPDX-License-Identifier: MIT */
/* A workload is all that the detector keeps of a container that has been busy lately. */
#pragma once

#include "lib/detector/cusum.h"
#include "lib/detector/phases.h"
#include "lib/detector/series.h"
#include "lib/util/tenant_quota.h"

/* What a container is called. All but the id may be NULL. */
struct identity {
	char *id, *name, *job, *cgroup, *parent, *tenant;
	uint64_t cgroup_id;
};

/* The state of one kind of harm. */
struct workload_signal {
	struct workload *workload;
	enum harm harm;

	/* The workload as a victim. */
	struct cusum cusum;
	struct baseline norm; /* by which the latest window was judged: its own, or the fleet's */
	bool from_fleet;
	struct incident *incident;	     /* NULL unless one is open */
	uint64_t measured_ns;		     /* the end of its latest trusted window */
	uint64_t attributed_ns;		     /* when a cause was last looked for */
	struct workload_signal *prev, *next; /* while that is due */
	bool is_own_phase; /* nobody is to blame for the present run, as far as is known */

	/* The workload as a neighbour: its activity of the kind that does this harm. */
	float peak;
	uint64_t onset_ns; /* when that last rose far above its peak */
};

/* Where a workload ran, as in the message of that name. It is zeroed if that is unknown. */
struct placement {
	uint64_t cores, caches, nodes;
};

struct workload {
	struct identity who;
	struct workload_entry *entry; /* NULL once the container has exited */
	struct tenant_quota_entry quota;
	struct workload *prev, *next;

	uint64_t busy_ns, ran_ns, sampled_ns; /* the end of the latest such window */
	uint64_t turn_ns;		      /* when it last had its turn at attribution */
	uint64_t accused_ns;	/* when an open incident last had it as a suspect, or 0 */
	uint64_t started_ns;	/* that of its first, after its latest start with no incident */
	struct metrics metrics; /* of the window that ended at ran_ns */
	int full_ancestor;	/* Usage.memory_full_ancestor, or -1 if no row has had it lately */
	float cache_bytes;	/* when a row last had it */
	float usual_traffic;	/* a fading mean, which stands still while it is starved */
	struct placement placements[2]; /* in this period, and in this and the one before */
	struct refaults {
		float peak_bytes, low_traffic; /* both fade towards the present, but for refaults */
		bool goes_on; /* it has lost much memory to reclaim, and has read more ever since */
		bool stands_in; /* the rise in its stalls on a disk is its signal for memory */
	} refaults;
	struct phases phases;		  /* unless its job has them */
	bool has_phases;		  /* it has been in one that is far from its baseline */
	uint64_t own_phase_ns;		  /* the end of the latest slow one */
	struct phases_histogram slowdown; /* the latest, until it is learned or dropped */
	struct workload_signal signals[N_HARMS];
	struct series_set series;
};

static inline bool workload_has_incident(const struct workload *workload)
{
	for (enum harm harm = 0; harm < N_HARMS; harm++)
		if (workload->signals[harm].incident)
			return true;
	return false;
}

static inline bool workload_is_in_known_phase(const struct workload *workload, enum harm harm)
{
	return harm == HARM_EFFICIENCY && workload->slowdown.known_ns &&
	       workload->slowdown.novel_windows < PHASE_NOVEL_WINDOWS;
}

/* Returns the activity that does this harm, as far as it is measured on the workload. */
static inline enum activity workload_activity_for(const struct workload *workload, enum harm harm)
{
	enum activity activity = harm_rules[harm].activity;

	return activity == ACTIVITY_MISSES && !(workload->metrics.misses > 0) ? ACTIVITY_CPUS :
										activity;
}

/* Returns how long the latest run has lasted, less what known phases account for. */
static inline uint64_t workload_degraded_ns(const struct workload_signal *signal)
{
	if (signal->harm == HARM_EFFICIENCY)
		return signal->workload->slowdown.novel_ns;
	return signal->cusum.run.end_ns - signal->cusum.run.start_ns;
}
