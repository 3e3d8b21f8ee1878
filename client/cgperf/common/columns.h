/* SPDX-License-Identifier: MIT */
/* The columns that the tables of stat and top share, and the cell that a container has in each. */
#pragma once

#include <math.h>

#include "client/cgperf/common/snapshot.h"
#include "client/cgperf/common/text_layout.h"
#include "lib/util/parse.h"

#define COLUMN_TITLE_BYTES 64
#define COLUMN_MAX 64

/* What a column shows. The first three are text, and BYTES to DURATION are fields of Usage. */
enum column_kind {
	COLUMN_NAME,
	COLUMN_ID,
	COLUMN_RUNTIME,
	COLUMN_CPUS,
	COLUMN_CPI,
	COLUMN_MPKI,
	COLUMN_MISS_RATIO,
	COLUMN_WAIT,
	COLUMN_RATE,
	COLUMN_BYTES,
	COLUMN_COUNT,
	COLUMN_DURATION,
	COLUMN_HISTORY, /* only in top, and without cells */
};

struct column {
	char title[COLUMN_TITLE_BYTES];
	enum column_kind kind;
	unsigned priority; /* Where room is short, the highest numbers go first. */

	const char *name;		 /* of a rate's event, or of a field of Usage */
	size_t value_offset, has_offset; /* in Usage */
	bool is_gauge;			 /* The field is a current value, not a total. */
	bool is_rate;			 /* It shows a total's growth for each nanosecond. */
	bool is_shared;	    /* Siblings have the same total, so a group has its members' largest. */
	bool is_alarm;	    /* The priority rises if a container's value is not zero. */
	bool is_only_alarm; /* Otherwise it is not listed. */
	size_t width;	    /* the least it needs; after column_fit(), 0 if it is left out */
};

/* These initialize the part of a column that selects a field of Usage. */
#define COLUMN_TOTAL(field)                                                 \
	.name = #field, .value_offset = offsetof(Cgperf__V1__Usage, field), \
	.has_offset = offsetof(Cgperf__V1__Usage, has_##field)
#define COLUMN_GAUGE(field) COLUMN_TOTAL(field), .is_gauge = true

/* Every column but the events'. For the kinds before COLUMN_RATE, the index is the kind. */
extern const struct column column_table[];

/* Returns a column for an event's rate, which borrows the event's name. */
struct column column_of_event(const char *event);

/* Tells whether any snapshot could have a column with this title, in any letter case. */
bool column_may_exist(const char *title);

static inline bool column_is_text(const struct column *column)
{
	return column->kind <= COLUMN_RUNTIME;
}

/*
 * Lists the columns that a snapshot has something for, the name first. They borrow from it. Where
 * the snapshot has the growth of a total, the column is a rate.
 */
size_t column_list(const Cgperf__V1__Snapshot *snapshot, struct column *ret, size_t capacity);

/*
 * Leaves out columns, and narrows the first, until they fit a width. Returns how many it left out,
 * and the width that is to spare.
 */
size_t column_fit(struct column *list, size_t n, size_t max_width, size_t *ret_spare);

/* A value, or the reason for its absence, or neither if the snapshot was not asked for it. */
struct column_cell {
	double number;		     /* NAN if there is none, and INFINITY for "no limit" */
	const char *text;	     /* in a column of text */
	Cgperf__V1__Missing missing; /* or 0 */
};

/* Returns a container's cell, which borrows from it. For the name, use column_container_title(). */
struct column_cell column_cell_of(const Cgperf__V1__Container *container,
				  const struct column *column);

/* Returns how many levels above a container the limit in a column is set, or 0. */
uint64_t column_inherited(const Cgperf__V1__Container *container, const struct column *column);

/* Returns a cell's number as an integer, or the nearest that there is. */
uint64_t column_whole(double number);

/* Formats a cell, as "-" if it is missing. The result is in the buffer, or is the cell's text. */
const char *column_format(struct column_cell cell, const struct column *column,
			  struct short_text *buffer);

/* These return a container's name, or else its short id. The caller frees it. */
char *column_title(const char *name, const char *id);
char *column_container_title(const Cgperf__V1__Container *container);
