/* SPDX-License-Identifier: MIT */
/* Prints what a probe will do, and what it has found. */
#pragma once

#include "client/cgperf/probe/probe.h"

/* Says on standard error whom it will hold and for how long, and whom it leaves alone. */
void output_plan(const struct probe *probe);

/* These print the results on standard output. */
void output_table(const struct probe *probe);
void output_json(const struct probe *probe);
