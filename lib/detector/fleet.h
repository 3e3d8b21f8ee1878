/* SPDX-License-Identifier: MIT */
/* The fleet's norms: each job's CPI across all hosts, by CPU model. */
#pragma once

#include "lib/util/problem.h"

#define FLEET_MAX_MIB 16

struct fleet;

struct fleet_norm {
	double mean, deviation;
};

/*
 * Parses a table in CSV, as docs/scheduler.md describes it, whole or not at all. The text need not
 * end with a NUL. Returns 0, or why and -EBADMSG or -E2BIG. If a line is at fault, why names it.
 */
MUST_CHECK int fleet_parse(const char *text, size_t size, struct problem *why, struct fleet **ret);
void fleet_free(struct fleet *fleet);
DEFINE_CLEANUP(struct fleet *, fleet_free)

/* Returns what the norms are of, as "COST/WORK". It is CPI unless the file says otherwise. */
const char *fleet_measure(const struct fleet *fleet);

bool fleet_has_cpu_model(const struct fleet *fleet, const char *cpu_model);

/* Takes the strings as a snapshot has them. Returns NULL if there is no such norm, or no fleet. */
const struct fleet_norm *fleet_find(const struct fleet *fleet, const char *job,
				    const char *cpu_model);
