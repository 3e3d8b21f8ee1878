/* SPDX-License-Identifier: MIT */
/* Writes the metrics for Prometheus to a stream. */
#pragma once

#include "daemon/server/http/job_totals.h"
#include "lib/detector/incident_log.h"
#include "lib/util/clock.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Only this many open incidents get series of their own, which bounds the cardinality. */
#define PROMETHEUS_MAX_INCIDENTS 100

/*
 * Only this many containers get a series for each neighbour, of which each has at most 8. They are
 * those that were discovered first, so that a container that has such series keeps them.
 */
#define PROMETHEUS_MAX_VICTIMS 1000
/* A pair gets its series once it has this much waiting, which most brief neighbours never cause. */
#define PROMETHEUS_MIN_PAIR_NS (100 * NS_PER_MS)

/* How much of a snapshot has been written. Starts out zeroed. */
struct prometheus_cursor {
	size_t metric;
	size_t subject; /* 0 is the host, and the containers follow */
	bool has_header;
};

/* Writes the daemon's own metrics. */
void prometheus_write_status(const Cgperf__V1__Status *status, bool is_healthy, FILE *out);

/* Writes the counts of all incidents, and the details of the open ones. */
void prometheus_write_incidents(const struct incident_log *incident_log, FILE *out);

/* Writes the totals of jobs. The status says which events there are, and what is measured. */
void prometheus_write_jobs(const struct job_totals_row *rows, const Cgperf__V1__Status *status,
			   FILE *out);

/* Writes one metric of one container, or of the host. Returns true after the last. */
bool prometheus_write_snapshot(const Cgperf__V1__Snapshot *snapshot,
			       struct prometheus_cursor *cursor, FILE *out);
