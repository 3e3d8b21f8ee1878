/* SPDX-License-Identifier: MIT */
/* Messages for users about what the engine cannot count. Every text is static. */
#pragma once

#include "lib/perf/engine.h"

#define EXPLAIN_SILENT "0 so far on a busy host, so it is either rare or filtered by a hypervisor"
#define EXPLAIN_NO_GUESTS \
	"KVM has enable_mediated_pmu set, and could start no guest while an event counted in guests"

/* Says why an event is not fully counted, and what to do. Returns NULL if all is well. */
const char *explain_event(const struct counted_event *event,
			  const struct engine_event_state *state);

/* Does the same for an error of engine_track(). */
const char *explain_untracked(int error);
