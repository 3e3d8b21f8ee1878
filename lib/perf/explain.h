/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/perf/engine.h"

/* Why an event is not wholly counted, and what to do; NULL if all is well. The text is static. */
const char *explain_event(const struct counted_event *event, const struct event_state *state);

/* The same for an error of engine_track(). */
const char *explain_untracked(int error);
