/* SPDX-License-Identifier: MIT */
/* Chooses whom a probe is about. Both functions return an exit status, and report a failure. */
#pragma once

#include "client/cgperf/probe/probe.h"

/* Sets the snapshot of the host, and the victim. */
int subjects_find_victim(struct probe *probe, const char *selector);

/*
 * Adds the suspects that the selectors match; or else those of the victim's open incidents, and
 * unless one of those is about efficiency, its busiest neighbours. Each gets a freezer, or the
 * reason why it is to be left alone.
 */
int subjects_find_suspects(struct probe *probe, char *const *selectors, size_t n);
