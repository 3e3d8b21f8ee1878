/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/problem.h"
#include "proto/schema.h"

struct fleet;

/* Turns snapshots into incidents. It does no I/O and reads no clock. */
struct detector;

/* The fields of Usage that it reads, up to a NULL. */
extern const char *const detector_usage_fields[];

struct detector_options {
	const char *cost, *work; /* events, which are copied; NULL for cycles and instructions */

	/* The incident is valid during the call. */
	void (*on_incident)(const Cgperf__V1__Incident *incident, void *context);
	void *context;
};

/* Returns 0 or -ENOMEM. */
MUST_CHECK int detector_new(const struct detector_options *options, struct detector **ret);
void detector_free(struct detector *detector);
DEFINE_CLEANUP(struct detector *, detector_free)

/*
 * Borrows the next snapshot until detector_work() has returned other than 0. A container that
 * has not run since it was last in one may be left out, which changes no incident.
 * Returns 0, -ENODATA if the snapshot has no time, or -EINVAL if it is no later than the last.
 */
MUST_CHECK int detector_begin(struct detector *detector, const Cgperf__V1__Snapshot *snapshot);

/* Does a small piece of work. Returns 1 once the snapshot is dealt with, else 0, or -ENOMEM. */
MUST_CHECK int detector_work(struct detector *detector);

/* Borrows the fleet's norms, or NULL, until the next call. Those of another measure go unused. */
void detector_use_fleet(struct detector *detector, const struct fleet *fleet);

/* The norms learned so far, as versioned text that the caller frees. Returns 0 or -ENOMEM. */
MUST_CHECK int detector_save(const struct detector *detector, char **ret);

/*
 * Takes all of what detector_save() gave, or nothing. Returns 0, or why and -EBADMSG if it is
 * damaged, -EPROTONOSUPPORT if it is of a later version, or -ENOMEM.
 */
MUST_CHECK int detector_load(struct detector *detector, const char *text, size_t size,
			     struct problem *why);
