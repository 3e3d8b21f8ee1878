/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/parse.h"

/* Numbers and reasons, for people. Numbers get three significant digits. */

struct short_text words_decimal(double value);
/* In powers of 1,000: "1.23M". */
struct short_text words_count(double value);
/* In powers of 1,024: "1.23Gi". */
struct short_text words_bytes(uint64_t bytes);

/* A name of the schema's enum Missing, as a phrase. */
const char *words_missing(const char *reason);
