/* SPDX-License-Identifier: MIT */
/* A monitor over folders and simulated counters, whose timers fire only when a test says so. */
#pragma once

#include "daemon/monitor/monitor.h"
#include "tests/unit/fake_kernel.h"

#define WEB "/docker/" ID

struct monitor_fixture {
	/* A test may change these before start(). */
	const char *folders[CONTROLLER_COUNT];
	struct strv events, match;
	struct monitor_options options;

	struct event_base *base;
	struct monitor *monitor;
	struct discovery *discovery;
	struct ticker *ticker;
	struct measure_source *source;
	size_t n_batches;
	struct strv warnings; /* as logged */

	Cgperf__V1__SnapshotRequest request; /* for snapshot() */
	struct snapshot_message *snapshot;
	struct arena arena;
};

extern struct monitor_fixture f;

#define monitor_test(test) cmocka_unit_test_setup_teardown(test, monitor_set_up, monitor_tear_down)
int monitor_set_up(void **state);
int monitor_tear_down(void **state);

void make_cgroup(const char *folder);

/* Starts a monitor, in place of any that was running. */
void start(void);

/* Runs the loop for one turn, or until the work queue is empty. */
void run_turn(void);
void run_until_idle(void);

/* Lets a second pass, and takes a tick. What that makes due is left on the work queue. */
void tick(void);

/* These take a snapshot. The result is valid until the next. */
const Cgperf__V1__Snapshot *snapshot(void);
const Cgperf__V1__Container *look_at(const char *cgroup);

/* Returns NULL if the snapshot lacks it. */
const Cgperf__V1__Container *find_container(const Cgperf__V1__Snapshot *all, const char *cgroup);

Cgperf__V1__Status status(void);
