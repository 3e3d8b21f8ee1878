/* SPDX-License-Identifier: MIT */
/* Turns what a view lists back into a snapshot, so that stat can print it in any format. */
#pragma once

#include "client/cgperf/top/view.h"
#include "lib/util/arena.h"

/*
 * Returns the model's latest snapshot with the view's rows as its containers, in their order. A pod
 * or a job becomes a container that has `members`. The result borrows from the model.
 */
Cgperf__V1__Snapshot *listing_snapshot(const struct model *model, const struct view *view,
				       struct arena *arena);
