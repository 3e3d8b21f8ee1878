/* SPDX-License-Identifier: MIT */
/* cgperf doctor --self-test: says whether this host's counts can be trusted. */
#pragma once

#include "lib/perf/engine.h"
#include "proto/schema.h"

/*
 * Counts with the options, which come from the daemon's status unless that is NULL, and prints a
 * report. Returns an exit status.
 */
int self_test_run(const struct engine_options *options, const Cgperf__V1__Status *daemon);
