/* SPDX-License-Identifier: MIT */
/* A time in the past, as an option takes it. */
#pragma once

#include "client/cgperf/common/cli.h"

/*
 * Parses 03:00, 2026-12-31 03:00, RFC 3339, or 10m for that long ago. A time of day is its latest,
 * and a time without a zone is local. Returns 0, -EINVAL, or -ERANGE for one that is still to come.
 */
MUST_CHECK int time_option_parse(const char *text, uint64_t now_ns, uint64_t *ret_ns);

/* This is a parse() for a cli_option, whose context is a uint64_t. It never sets that to 0. */
int time_option_take(const struct cli *cli, const char *value, void *ret_ns);

/* Checks --since and --until, and completes them if either is given. Returns an exit status. */
int time_option_check_span(const struct cli *cli, uint64_t *since_ns, uint64_t *until_ns);
