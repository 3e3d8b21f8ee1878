/* SPDX-License-Identifier: MIT */
/* Runs the detector over a recording and prints its incidents. Faults go to standard error. */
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

/* Analyses all that can be read. Returns an exit status, and whether there was any snapshot. */
int analysis_run(struct recording_reader *reader, const struct analysis_options *options,
		 bool *ret_has_result);
