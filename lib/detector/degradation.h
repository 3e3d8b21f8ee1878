/* SPDX-License-Identifier: MIT */
/* Tests each signal, and decides when its incident opens, changes its cause and closes. */
#pragma once

#include "lib/detector/incident.h"
#include "lib/detector/job_norms.h"

/* Everything is borrowed. */
struct degradation_context {
	const struct metrics_window *window;
	const struct workload_table *workloads;
	struct job_norms *job_norms;
	const struct fleet *fleet; /* or NULL */
	const struct announcer *announcer;
};

/*
 * Tests the latest window, whether or not the workload ran in it, and closes an incident that is
 * over. Returns true and the baseline if a degradation is due for attribution.
 */
bool degradation_test(const struct degradation_context *context, struct workload *workload,
		      enum harm harm, struct baseline *ret);

/* Opens or updates an incident, if the verdict calls for that. */
void degradation_apply_verdict(const struct degradation_context *context, struct workload *workload,
			       enum harm harm, const struct verdict *verdict);

/* Gives the present figures of the open incident, if there is one and the window was judged. */
void degradation_refresh(const struct degradation_context *context, struct workload *workload,
			 enum harm harm);

/* Closes the open incident, if there is one. */
void degradation_close_incident(const struct degradation_context *context,
				struct workload_signal *signal);
