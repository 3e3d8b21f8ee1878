/* SPDX-License-Identifier: MIT */
/*
 * A container's row in a record. What seldom changes is its layout, which is stored once. The rest
 * is a list of numbers, each stored as the change since the container's last row.
 *
 * A layout's first row also has its window, negated unless that is the container's whole life.
 *
 * Rows hold totals, and whoever reads them derives deltas and ratios. The lists here are the
 * format.
 */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

#define ROW_MAX_COUNTERS 32
#define ROW_MAX_DEVICES 8
#define ROW_MAX_NUMBERS (2 * ROW_MAX_COUNTERS + 4 * ROW_MAX_DEVICES + 32)

/* A row's shares are weights that add up to about this. */
#define ROW_WHOLE_WEIGHT 250
#define ROW_MAX_SHARES 24

/* A counter's delta stands for its coverage, in this many parts. */
#define ROW_WHOLE_COVERAGE 65536

enum row_precision {
	ROW_EXACT,
	ROW_TOTAL,  /* Its change is rounded, and the next row makes up for that. */
	ROW_WINDOW, /* It is rounded, and is no sum of earlier values. */
};

struct row_number {
	uint64_t *value;
	enum row_precision precision;
};

/* What the writer and the reader both remember of a number. It starts out zeroed. */
struct row_memory {
	uint64_t value, code;
};

/*
 * Whether no file was read for a row. Its container then has the usage of the last that had more.
 */
static inline bool row_is_light(const Cgperf__V1__Container *message)
{
	const Cgperf__V1__Usage *usage = message->usage;

	return !usage || (!usage->has_cpu_user_ns && !usage->has_tasks && usage->n_missing == 0);
}

/* Lists the numbers in a message, present or not. Returns how many, or -E2BIG. */
int row_list_numbers(Cgperf__V1__Container *message, struct row_number ret[ROW_MAX_NUMBERS]);

/* Returns the code for a new value, which is 0 if that has not changed. */
int64_t row_encode(const struct row_memory *memory, enum row_precision precision, uint64_t value);

/* Moves the memory on by a code. */
void row_decode(struct row_memory *memory, enum row_precision precision, int64_t code);

/* A layout's first row is exact, so that rounding never carries over from another. */
static inline enum row_precision row_precision_in(const struct row_number *number, bool is_first)
{
	return is_first && number->precision == ROW_TOTAL ? ROW_EXACT : number->precision;
}
