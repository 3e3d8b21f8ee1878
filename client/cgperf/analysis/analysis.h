/* SPDX-License-Identifier: MIT */
#pragma once

#include "client/cgperf/recording/reader.h"
#include "lib/detector/fleet.h"

/* Runs the detector over a recording. It tells standard error of its progress, and of faults. */
struct analysis_options {
	const char *cost, *work;   /* events */
	const struct fleet *fleet; /* or NULL */

	/* Each borrows the message, and returns an exit status; a failure ends the analysis. */
	int (*on_snapshot)(const Cgperf__V1__Snapshot *snapshot, void *context);
	int (*on_incident)(const Cgperf__V1__Incident *incident, void *context);
	void *context;
};

struct analysis_totals {
	uint64_t n_snapshots, span_ns;
	uint64_t n_incidents, n_closed;
};

/* Analyses all that can be read. Returns an exit status, and the totals even after a failure. */
int analysis_run(struct recording_reader *reader, const struct analysis_options *options,
		 struct analysis_totals *ret);
