/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/parse.h"

/* Numbers and reasons, for people. Numbers get three significant digits. */

struct short_text human_decimal(double value);
/* In powers of 1,000: "1.23M". */
struct short_text human_count(double value);
/* In powers of 1,024: "1.23Gi". */
struct short_text human_bytes(uint64_t bytes);

enum human_zone {
	HUMAN_LOCAL,
	HUMAN_UTC
};

/* An instant of the wall clock, as "YYYY-MM-DD hh:mm:ss". */
struct short_text human_time(uint64_t time_ns, enum human_zone zone);

/* A name of the schema's enum Missing, as a phrase. */
const char *human_missing(const char *reason);
