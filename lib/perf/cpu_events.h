/* SPDX-License-Identifier: MIT */
/* The events for the last level of cache and for memory stalls, by model of CPU. */
#pragma once

#include "lib/util/util.h"

struct cpu_event {
	uint64_t code;	     /* raw; or 0 where the model has none, or the generic event is right */
	const char *meaning; /* what it counts, for a person */
	const char *alias;   /* if not NULL, the code is valid only on a PMU that lists this */
};

struct cpu_events {
	const char *name; /* NULL for a model that is not in the table */
	const char *ids;  /* a regular expression for what cpu_id_parse() gives */
	const char *generic_references, *generic_misses; /* what the kernel's events count there */
	struct cpu_event references, misses, stalls;
	bool generic_is_last_level;
};

/*
 * Gives the events of the machine whose /proc and /sys are below root, which is "" for this one.
 * There is no raw code unless all cores are of one model that is in the table, and can count it.
 */
struct cpu_events cpu_events_find(const char *root);
