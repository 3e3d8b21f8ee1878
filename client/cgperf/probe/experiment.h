/* SPDX-License-Identifier: MIT */
/* Holds the suspects back in turn, and measures the victim. An int is an exit status. */
#pragma once

#include "client/cgperf/probe/probe.h"

/* Checks, before anybody is held, that the victim is at work and that its measure is counted. */
int experiment_check(const struct probe *probe);

/* Returns how many rounds the experiment has. Each suspect is held once in each. */
uint64_t experiment_rounds(const struct probe *probe);
uint64_t experiment_round_ns(const struct probe *probe);

/* Gives each suspect that has a freezer an estimate, or the reason why it has none. */
int experiment_run(struct probe *probe);
