/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/parse.h"

/* Numbers and reasons, for people. Numbers get three significant digits. */

struct short_text words_decimal(double value);
/* In powers of 1,000: "1.23M". */
struct short_text words_count(double value);
/* In powers of 1,024: "1.23Gi". */
struct short_text words_bytes(uint64_t bytes);

enum zone {
	ZONE_LOCAL,
	ZONE_UTC
};

/* An instant of the wall clock, as "YYYY-MM-DD hh:mm:ss". */
struct short_text words_time(uint64_t time_ns, enum zone zone);

/* A name of the schema's enum Missing, as a phrase. */
const char *words_missing(const char *reason);
