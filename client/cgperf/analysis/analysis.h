/* SPDX-License-Identifier: MIT */
/* Runs the detector over a recording and prints its incidents. Faults and progress go to stderr. */
#pragma once

#include "client/cgperf/analysis/charts.h"
#include "client/cgperf/recording/reader.h"
#include "lib/detector/fleet.h"

struct analysis_options {
	const char *cost, *work; /* events, or NULL for cycles and instructions by their roles */
	struct fleet *fleet;	 /* or NULL */
	const char *fleet_path;
	struct charts *charts; /* also gets each snapshot and incident, unless NULL */
	bool json, quiet;      /* how to print incidents, or not to */
};

/* Analyses all that can be read. Returns an exit status. */
int analysis_run(struct recording_reader *reader, const struct analysis_options *options);
