/* SPDX-License-Identifier: MIT */
/* What cgperf why answers, made from snapshots and incidents. It does no I/O and reads no clock. */
#pragma once

#include "client/cgperf/common/snapshot.h"
#include "client/cgperf/why/disk_traffic.h"
#include "lib/detector/incident_log.h"
#include "lib/util/strv.h"

/* A container with a smaller loss is as well off as any. */
#define REPORT_MIN_LOSS 0.03

/* The host or a container. */
struct report_subject {
	const Cgperf__V1__Container *container;
	Cgperf__V1__Growth sample; /* what its totals grew by in sample_ns */
	double loss;		   /* the largest of its CPU loss and its two stalls, or NAN */
	Cgperf__V1__Incident__Harm harm;      /* which of the three that is */
	const Cgperf__V1__Incident *incident; /* its open one with the largest slowdown, or NULL */
	bool is_suspect;		      /* in an open incident */
};

/* The caller sets the first fields, which are borrowed, and zeroes the rest. */
struct report {
	const Cgperf__V1__Snapshot *snapshot;
	const Cgperf__V1__Snapshot *earlier;	       /* where the sample begins, or NULL */
	const Cgperf__V1__Snapshot *all_earlier, *all; /* with every container's I/O, or NULL */
	const struct incident_log *incidents;
	const char *no_incidents;    /* why they are not known, or NULL */
	const char *runqueue_reason; /* as in Status */
	uint64_t asked_ns;	     /* the window that was asked for */
	bool has_selector, earlier_is_stored;

	uint64_t sample_ns;
	struct report_subject host;
	struct report_subject
		*subjects; /* the snapshot's containers, worst off first, and a zeroed one */
	size_t n_subjects;
	bool is_pod;		     /* the selector chose several containers, all of one pod */
	struct disk_traffic traffic; /* on the main subject's disk, if that stalls */
};

/* Fills in the rest. */
void report_make(struct report *report);
void report_done(struct report *report);

/* Returns the container that a selector chose, the first of a pod, or else the host. */
const struct report_subject *report_main_subject(const struct report *report);

/* Tells whether the main subject, or any of the containers, stalled enough to be worth a look. */
bool report_has_stalls(const struct report *report);

/* Tells whether an incident is open, and has that subject as its victim. */
bool report_is_about(const Cgperf__V1__Incident *incident, const struct report_subject *subject);

/*
 * Returns the lines of one screen. Without a limit on the width, which is then 0, names stay whole
 * and sentences are still broken.
 */
struct strv report_text(const struct report *report, size_t width);

/* Returns one line, which the caller frees. */
char *report_json(const struct report *report);
