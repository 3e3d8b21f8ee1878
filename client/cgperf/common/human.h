/* SPDX-License-Identifier: MIT */
/* Formats numbers, times and reasons for people. Numbers get three significant digits. */
#pragma once

#include <time.h>

#include "lib/util/parse.h"
#include "lib/util/problem.h"
#include "proto/schema.h"

struct short_text human_decimal(double value);
/* Uses powers of 1,000, as in "1.23M". */
struct short_text human_count(double value);
/* Uses powers of 1,024, as in "1.23Gi". */
struct short_text human_bytes(uint64_t bytes);

/* Formats a wall-clock time as "YYYY-MM-DD hh:mm:ss". The converter is localtime_r or gmtime_r. */
struct short_text human_time(uint64_t time_ns, struct tm *convert(const time_t *, struct tm *));

/* Says what time a snapshot covers, for a heading. */
struct problem human_window(const Cgperf__V1__Snapshot *snapshot);

/* Returns a phrase that says why a value is missing. */
const char *human_missing(Cgperf__V1__Missing reason);

/* Returns the ending of a noun that follows the number. */
static inline const char *human_plural(uint64_t n)
{
	return n == 1 ? "" : "s";
}
