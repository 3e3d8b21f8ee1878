/* SPDX-License-Identifier: MIT */
/* The table of a snapshot's containers. */
#pragma once

#include "lib/util/problem.h"
#include "lib/util/strv.h"
#include "proto/schema.h"

/* Starts out zeroed. */
struct cli_table_style {
	const char *first_title; /* or NULL for CONTAINER */
	const char *sorted_by;	 /* the title of the column that they are in order of; or NULL */
	struct strv notes;	 /* to print below it */
};

/* Prints the columns that fit, by default the busiest row first, and explains missing values. */
void cli_table_print(const Cgperf__V1__Snapshot *snapshot, const struct cli_table_style *style);

/* Returns the titles of the columns that would show a total's growth, with commas between. */
struct problem cli_table_rates(const Cgperf__V1__Snapshot *snapshot,
			       const struct cli_table_style *style);
