/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/health.h"
#include "daemon/monitor/work_queue.h"
#include "lib/perf/engine.h"
#include "lib/util/clock.h"

/* How long one piece of work may keep the event loop. */
#define SLICE_NS NS_PER_MS

struct event_base;

/* Keeps the table of containers and their history, on an event loop. */
struct monitor;

/* Everything is copied. */
struct monitor_options {
	const char *root;
	const char *host_root;
	const char *mesos_work_dir; /* below host_root */
	const struct strv *match;
	const struct strv *events;
	const struct cpu_mask *cpus; /* NULL for all */
	enum engine_kind engine;
	uint64_t interval_ns;
	size_t max_descriptors; /* for counters, and files that are kept open */
};

/* Returns 0 once the first scan is done, or a negative errno and why. */
MUST_CHECK int monitor_new(struct event_base *base, const struct monitor_options *options,
			   struct problem *why, struct monitor **ret);
/* All batches must be freed first. */
void monitor_free(struct monitor *monitor);

/* Containers that stay what they were keep their totals. Returns 0, or -ENOMEM with no change. */
MUST_CHECK int monitor_reconfigure(struct monitor *monitor, const struct strv *match,
				   uint64_t interval_ns);

/* Both live as long as the monitor. */
struct health *monitor_health(struct monitor *monitor);
struct work_queue *monitor_work_queue(struct monitor *monitor);

/* Returns a ticket for all changes that the cgroup tree has had so far. */
uint64_t monitor_poll(struct monitor *monitor);

/* Follows changes until the ticket is served, which gives true, or until the monotonic deadline. */
bool monitor_discover(struct monitor *monitor, uint64_t ticket, uint64_t deadline_ns);

/* Whether this process still has the privileges to go on counting. */
bool monitor_has_access(struct monitor *monitor);
