/* SPDX-License-Identifier: MIT */
/* What the kernel publishes about events: PMUs with their terms and aliases, and tracepoints. */
#pragma once

#include "lib/util/strv.h"

/* In all of these, root is the folder that holds /sys, or "". Names ignore letter case. */

struct event_sysfs_pmu {
	char folder[512]; /* if this is empty, it has no terms or aliases */
	uint32_t type;
	enum {
		EVENT_SYSFS_OTHER,
		EVENT_SYSFS_CORE,
		EVENT_SYSFS_CORE_KIND, /* of one among several kinds of core */
		EVENT_SYSFS_UNCORE,
	} kind;
};

/*
 * Finds the first PMU whose name fits a glob, and that has the alias unless that is NULL. Returns
 * whether there is one.
 */
bool event_sysfs_find_pmu(const char *root, const char *glob, const char *alias,
			  struct event_sysfs_pmu *ret);

/* Returns the terms that an alias stands for, such as "event=0x3c", or NULL. The caller frees it.
 */
char *event_sysfs_alias(const struct event_sysfs_pmu *pmu, const char *alias);

/*
 * Puts a value in the bits that the PMU has for a term. Returns 0, -ENOENT if it has no such term,
 * -ERANGE if the value does not fit, or -EOPNOTSUPP if the bits are not in these three words.
 */
MUST_CHECK int event_sysfs_set_term(const struct event_sysfs_pmu *pmu, const char *term,
				    uint64_t value, uint64_t config[3]);

/* Lists the terms and aliases of a PMU for a message, or with NULL the PMUs. The caller frees it.
 */
char *event_sysfs_choices(const char *root, const struct event_sysfs_pmu *pmu);

/*
 * Adds the tracepoints that fit a glob such as "sched:sched_process_*" to names, unless that is
 * NULL. Returns the id of the last, -ENOENT if none fits, or -ENODEV if tracefs cannot be read.
 */
long event_sysfs_tracepoints(const char *root, const char *glob, struct strv *names);
