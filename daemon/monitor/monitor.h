/* SPDX-License-Identifier: MIT */
/*
 * Puts together all that measures: the counting engine, discovery, ticks, the scheduler of
 * snapshots and the health registry. The servers and the detector are built on it.
 */
#pragma once

#include "daemon/monitor/health.h"
#include "daemon/monitor/scheduler.h"

struct monitor;

/* The paths and the measure are borrowed for as long as the monitor, and the rest is copied. */
struct monitor_options {
	const char *root;
	const char *host_root;
	const char *mesos_work_dir;   /* below host_root */
	const char *cost, *work;      /* only for the status; NULL for cycles and instructions */
	const char *state_dir;	      /* NULL to take up and save no totals */
	struct handover_store *store; /* borrowed; or NULL */
	const struct strv *match;
	const struct strv *events;
	const struct cpu_mask *cpus; /* NULL for all */
	enum engine_kind engine;
	uint64_t interval_ns;
	size_t max_descriptors; /* for counters, and files that are kept open */
	bool measures_waits;
	uint32_t budget_ppm; /* see struct engine_options */
};

/*
 * Starts counting and scans the cgroups. Returns 0 once that is done, or a negative errno and why.
 */
MUST_CHECK int monitor_new(struct event_base *base, const struct monitor_options *options,
			   struct problem *why, struct monitor **ret);

/* Saves the totals for the next daemon, and may wait seconds for disk. Send nothing after it. */
void monitor_save(struct monitor *monitor);

/* All queries, snapshots and work items must be freed first. */
void monitor_free(struct monitor *monitor);

/* Applies the settings that a reload can change. Unchanged containers keep their totals. */
void monitor_reconfigure(struct monitor *monitor, const struct strv *match, uint64_t interval_ns);

/* These parts live as long as the monitor. */
struct scheduler *monitor_scheduler(struct monitor *monitor);
struct work_queue *monitor_work_queue(struct monitor *monitor);
struct health *monitor_health(struct monitor *monitor);

/*
 * Brings the monitor's own health conditions up to date. Returns the message of one for which the
 * daemon should be restarted, which is valid until the loop runs again, or NULL.
 */
const char *monitor_check_health(struct monitor *monitor);

/*
 * Fills in an initialised message, except for the fields of the servers and the detector. The
 * message borrows from the arena and the monitor, so pack it before the loop runs again.
 */
void monitor_fill_status(struct monitor *monitor, struct arena *arena, Cgperf__V1__Status *status);

/* Whether this process still has the privileges to go on counting. */
bool monitor_has_access(struct monitor *monitor);

/* Leaves the PMU to other programs, or takes it back. */
void monitor_yield(struct monitor *monitor, bool yields);
