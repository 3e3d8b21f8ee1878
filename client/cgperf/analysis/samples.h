/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/*
 * The few totals that a chart needs, of every container at every snapshot. Who the suspects are is
 * only known later and a pipe cannot be read twice, so they wait in a temporary file.
 */

#define SAMPLE_ABSENT UINT64_MAX

enum total {
	TOTAL_COST,
	TOTAL_WORK,
	TOTAL_CPU_NS,
	TOTAL_WAIT_NS,
	TOTAL_COUNT
};

struct sample {
	uint64_t key; /* of the container */
	uint64_t time_ns, instant_ns, since_ns;
	uint64_t totals[TOTAL_COUNT];
};

/* Stands for a container's id, or for the host if that is NULL. */
uint64_t sample_key(const char *id);

/* Appends a snapshot's samples to the file. Returns 0 or a negative errno. */
MUST_CHECK int samples_write(FILE *file, const Cgperf__V1__Snapshot *snapshot, const char *cost,
			     const char *work);

/* The clock that durations are taken from. */
uint64_t snapshot_instant_ns(const Cgperf__V1__Snapshot *snapshot);

/* NULL unless the container has a total of that event. */
const Cgperf__V1__Counter *counter_named(const Cgperf__V1__Container *container, const char *event);
