/* SPDX-License-Identifier: MIT */
/* Messages for users about what the engine cannot count. Every text is static. */
#pragma once

#include "lib/perf/engine.h"

/* Says why an event is not fully counted, and what to do. Returns NULL if all is well. */
const char *explain_event(const struct counted_event *event,
			  const struct engine_event_state *state);

/* Does the same for an error of engine_track(). */
const char *explain_untracked(int error);
