/* SPDX-License-Identifier: MIT */
/*
 * Records every second around the start of an incident. That start is known only afterwards, so the
 * seconds come from the ticks in memory. They divide whole windows of the stored snapshots.
 */
#pragma once

#include "daemon/archive/appender.h"
#include "daemon/monitor/snapshot_message_builder.h"

/* Seconds are wanted for this long on each side of a start. */
#define SECONDS_AROUND_NS (30 * NS_PER_S)

/* This leaves an incident 35 s to be found, and the snapshots their period before and after. */
#define SECONDS_KEPT_NS (85 * NS_PER_S)

/* Set the first two fields, and zero the rest. Times are monotonic. */
struct seconds {
	const struct snapshot_sources *sources;
	struct appender appender;

	uint64_t instants_ns[96]; /* of the last snapshots, oldest first; each is held */
	size_t n_instants;
	uint64_t wanted_from_ns, wanted_to_ns;
	uint64_t recorded_ns; /* where the last second ended; it is held */
};

/* Notes a stored snapshot's instant. */
void seconds_note_snapshot(struct seconds *seconds, uint64_t instant_ns);

/* Notes that an incident began at that time. */
void seconds_note_start(struct seconds *seconds, uint64_t start_ns);

/* Records one second that is wanted, up to the last snapshot. Returns false if there is none. */
bool seconds_step(struct seconds *seconds);

void seconds_done(struct seconds *seconds);
