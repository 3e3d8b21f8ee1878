/* SPDX-License-Identifier: MIT */
/* The numbers in the rows of a Compact message; see cgperf-protocol(7). */
#pragma once

/* A row begins with these flags, and above them, how many members before it have no row. */
enum compact_flag {
	COMPACT_IDENTITY = 1, /* the number stands for another container, or that has other names */
	COMPACT_WINDOW = 2,   /* its window follows */
	COMPACT_STARTS = 4,   /* the totals at its start follow, since they are not the last sent */
	COMPACT_DELTAS = 8,   /* the deltas follow, since some are not 0 */
	COMPACT_DETAILS = 16, /* its other fields follow, since they have changed */
	COMPACT_NO_COUNTERS = 32, /* it takes nothing from Compact.idle but the window */
};
#define COMPACT_FLAG_BITS 6

/* A field of the details is its number, shifted, with one of these, and then a value. */
enum compact_kind {
	COMPACT_INTEGER,
	COMPACT_DOUBLE,	 /* as its 64 bits */
	COMPACT_STRING,	 /* as its index in the connection's table */
	COMPACT_MESSAGE, /* as its fields, and then COMPACT_END */
};
#define COMPACT_KIND_BITS 2
#define COMPACT_END 0
