/* SPDX-License-Identifier: MIT */
/* Applies a request to a snapshot that has everything, as the daemon does to live containers. */
#pragma once

#include "lib/util/arena.h"
#include "proto/schema.h"

/*
 * Returns a snapshot with the containers and fields that were asked for, and with the selectors
 * that chose nothing. It borrows from the other.
 */
Cgperf__V1__Snapshot *selectors_apply(const Cgperf__V1__SnapshotRequest *request,
				      const Cgperf__V1__Snapshot *all, struct arena *arena);
