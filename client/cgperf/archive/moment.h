/* SPDX-License-Identifier: MIT */
/* Finds a moment in the stored history. */
#pragma once

#include "client/cgperf/archive/playback.h"

/*
 * Plays to the step whose time holds a moment on the wall clock. The window is then at least so
 * long, if the history reaches back so far. It ends with a second if that is stored,
 * unless it is to be as long as a snapshot's. Returns 0, or an error of the catalog's,
 * which is -ENODATA if nothing is stored of that time.
 */
MUST_CHECK int moment_find(struct playback *playback, uint64_t at_ns, uint64_t window_ns);
