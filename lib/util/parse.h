/* SPDX-License-Identifier: MIT */
/* Numbers and durations as text. */
#pragma once

#include "lib/util/util.h"

/* Parses the digits at *cursor and moves past them. Returns 0, -EINVAL or -ERANGE. */
MUST_CHECK int parse_digits(const char **cursor, uint64_t *ret);

/*
 * Parses a number and a unit, such as "250ms", "1.5 s" or "10m". The unit is required, since a
 * bare number could mean anything. Returns 0, -EINVAL or -ERANGE.
 */
MUST_CHECK int parse_duration(const char *text, uint64_t *ret_ns);

/* Text that can be returned by value and used as format_duration(ns).text. */
struct short_text {
	char text[32];
};

/* Formats three significant digits in the largest unit that fits, such as "1.5s". */
struct short_text format_duration(uint64_t ns);
