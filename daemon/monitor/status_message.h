/* SPDX-License-Identifier: MIT */
/* Builds the Status message from the parts of the monitor. */
#pragma once

#include "daemon/monitor/health.h"
#include "daemon/monitor/overhead.h"
#include "daemon/monitor/snapshot_batch.h"

/* Fills in what these parts know. The message borrows from them, and from the arena. */
void status_message_fill(const struct snapshot_sources *sources, const struct overhead *overhead,
			 struct health *health, struct arena *arena, Cgperf__V1__Status *status);
