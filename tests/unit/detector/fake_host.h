/* SPDX-License-Identifier: MIT */
/* A simulated host that makes snapshots for a detector, and notes the incidents. */
#pragma once

#include "lib/detector/detector.h"
#include "tests/unit/support.h"

#define MINUTE 60
#define HOUR 3600
#define FAKE_DISKS 2

/* A container, as a test sets it going. */
struct fake_container {
	const char *job, *parent, *tenant;
	double cpus, cpi, mpki;
	double wait, own_quota, ancestor_quota; /* shares of the time */
	double coverage;
	double stall_cpi; /* cycles on memory for each instruction; 0 if those are not counted */
	Cgperf__V1__Placement placement; /* unknown while it has no cores */
	bool uncounted, implausible, quota_unread;
	bool outside; /* it counts only towards the host */
	bool exits;   /* in the next snapshot */

	/* These show only if the host has_stalls. Memory is in MB, and a limit of 0 is none. */
	double io_wait, memory_wait;
	double mb_per_s[FAKE_DISKS], ops_per_s[FAKE_DISKS], mb_per_s_limit; /* on the first disk */
	double memory, cache, growth_per_s, memory_limit, memory_high;
	unsigned full_ancestor;
	bool io_uncounted;
	char *inherited; /* the name of a limit that is its parent's, or NULL */

	char id[48];
	uint64_t since_ns;
	bool listed, gone;
	Cgperf__V1__Container row;
	Cgperf__V1__Usage usage;
	Cgperf__V1__DeviceIo disks[FAKE_DISKS], *disk_list[FAKE_DISKS], limit, *limit_list;
	Cgperf__V1__InheritedLimit inherited_limit, *inherited_list;
	Cgperf__V1__Counter counters[4], *counter_list[4];
};

struct fake_host {
	struct detector *detector;
	uint64_t interval_ns, monotonic_ns, wall_ns;
	const char *cpu_model, *events[3];
	bool omits_idle;
	bool has_stalls;
	bool omits_unneeded; /* fields, as the daemon does */
	bool has_only_sums;  /* and not the fields on devices and ancestors */
	double stall_noise;  /* the most by which a stall is off, as a share of it */
	double noise;	     /* the most by which a CPI is off, as a share */

	struct text reported; /* such as "+web:neighbour:hog -web", since host_expect() */
	Cgperf__V1__Incident *last;
	Cgperf__V1__Incident *refreshed; /* the last figures that came without news */
	unsigned long checksum;		 /* of all messages */
	size_t n_opened, n_closed, n_calls;

	struct fake_container whole, *containers;
	size_t n_containers;
	uint32_t random;
};

/* The events are NULL for cycles and instructions. */
struct fake_host *host_new_with_events(unsigned interval_s, const char *cost, const char *work);
struct fake_host *host_new(unsigned interval_s);
void host_free(struct fake_host *host);
DEFINE_CLEANUP(struct fake_host *, host_free)

/* Its CPI is 1, and its job is named as it is. */
struct fake_container *host_add(struct fake_host *host, const char *id, double cpus, double mpki);

/* Starts its totals over. */
void host_restart(struct fake_host *host, struct fake_container *container);

/* Replaces the detector by one that is given only the last incident, as after a restart. */
void host_replace_detector(struct fake_host *host);

/* Lets one interval pass and shows it to the detector. Returns 0, or the detector's error. */
int host_step(struct fake_host *host);
void host_run(struct fake_host *host, unsigned seconds);

/* Checks what was reported since the last call: + opens, = updates and - closes. */
void host_expect(struct fake_host *host, const char *want);
