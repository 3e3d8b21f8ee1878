/* SPDX-License-Identifier: MIT */
/* Every number in Usage as a column, for a row's details and for the sums of a group. */
#pragma once

#include "client/cgperf/common/columns.h"

struct usage_fields_row {
	struct column column;
	const char *heading; /* starts a new section */
	bool not_for_groups; /* A sum would mean nothing. */
};

/* Ends with an empty row. */
extern const struct usage_fields_row usage_fields_table[];
