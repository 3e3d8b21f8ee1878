/* SPDX-License-Identifier: MIT */
/* What the tables of stat and top have in common: columns, cells, and why a value is missing. */
#pragma once

#include <math.h>

#include "cgperf.h"
#include "client/cgperf/common/grid.h"
#include "lib/util/parse.h"
#include "lib/util/problem.h"

enum form {
	FORM_NAME, /* has no cell; see container_title() */
	FORM_ID,
	FORM_TEXT,
	FORM_DECIMAL,
	FORM_PERCENT,
	FORM_RATE, /* of the event that the column names */
	FORM_BYTES,
	FORM_COUNT,
	FORM_DURATION,
};

struct column {
	char title[64];
	enum form form;
	unsigned priority; /* as in struct grid_column */
	const char *field;

	/* For a ratio of two counters: a word in the name of each, and a factor. */
	const char *dividend, *divisor;
	double factor;

	bool is_alarm; /* rises in priority where a container's value is not zero */
};

/* The column of a field such as "cpi", which must have one. */
const struct column *column_of_field(const char *field);
/* A column for any field of Usage, given as "usage.NAME", which it borrows. */
struct column column_of_usage(const char *field);
/* A column for an event's rate. Borrows the name. */
struct column column_of_event(const char *event);

/* Whether some snapshot could have a column with this title, in either case. */
bool column_may_exist(const char *title);

static inline bool column_is_text(const struct column *column)
{
	return column->form <= FORM_TEXT;
}

/* Lists the columns that a snapshot has something for, the name first. They borrow from it. */
size_t column_list(const struct cgperf_record *snapshot, struct column *ret, size_t capacity);

/* A value, or the reason for its absence, or neither if the snapshot was not asked for it. */
struct column_cell {
	double number;	     /* NAN if there is none, and INFINITY for "no limit" */
	const char *text;    /* in a column of text */
	const char *missing; /* a name of the schema's enum Missing */
};

/* Borrows from the container, which may be NULL. */
struct column_cell column_cell_of(const struct cgperf_record *container,
				  const struct column *column);

/* For people: "-" if it is missing. The result is in the buffer, or lives as long as the cell. */
const char *column_format(struct column_cell cell, enum form form, struct short_text *buffer);

/* What a row is called, with no mark of its state. The caller frees it; NULL if out of memory. */
char *container_title(const struct cgperf_record *container);
bool container_has_exited(const struct cgperf_record *container);

/* Whether its rates cover all the time since counting began, as a subscription's first do. */
bool snapshot_is_whole_life(const struct cgperf_record *snapshot);

/* What stands below a table. Starts out zeroed, and borrows what it is given. */
struct footnotes {
	struct note {
		const char *reason;
		const char *last_subject;
		struct problem subjects;
	} items[16];
	size_t n;
	bool partial, estimated, nested;
};

/* Notes that the subject lacks a value, unless reason is NULL. Give one subject after another. */
void footnotes_add_missing(struct footnotes *notes, const char *subject, const char *reason);
/* Notes what a reader should know about a container's figures. */
void footnotes_add_caveats(struct footnotes *notes, const struct cgperf_record *container);

/* Each appends sentences: "CPI, MPKI: idle during the window", or the caveats. 0 or -ENOMEM. */
MUST_CHECK int notes_list_missing(const struct footnotes *notes, struct strv *sentences);
MUST_CHECK int notes_list_caveats(const struct footnotes *notes, struct strv *sentences);
