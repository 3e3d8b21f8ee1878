/* SPDX-License-Identifier: MIT */
/* Plays all segments that may overlap the span, and passes over the steps that do not. */
#include "client/cgperf/archive/span.h"

int span_open(struct span *span, const char *socket)
{
	const struct catalog_list *list = &span->catalog.lists[SEGMENT_KIND(SNAPSHOTS)];
	int r = catalog_init(&span->catalog, socket);
	size_t first = 0;

	while (first < list->n &&
	       list->items[first]->time_ns + SEGMENT_MAX_SPAN_NS + NS_PER_S < span->since_ns)
		first++;
	for (size_t i = 0; i < list->n; i++)
		if (list->items[i]->time_ns < span->until_ns)
			span->last_segment = i + 1;

	/* The segment before has the totals at which the first window starts. */
	span->playback =
		(struct playback){ &span->catalog, saturating_sub(first, 1),
				   span->interval_ns && span->interval_ns < SEGMENT_PERIOD_NS };
	return r;
}

static bool is_within(const struct span *span)
{
	const struct playback *playback = &span->playback;

	return playback->window.time_ns > span->since_ns &&
	       playback->window.time_ns - playback->step_ns + SNAPSHOT_CLOCK_SLACK_NS <
		       span->until_ns;
}

int span_next(struct span *span, Cgperf__V1__Snapshot **ret)
{
	struct playback *playback = &span->playback;
	int r;

	arena_done(&span->arena);
	playback_restart_window(playback);
	span->length_ns = 0;
	while ((r = playback_step(playback)) > 0) {
		if (span->length_ns == 0 && playback->segment > span->last_segment) {
			r = 0;
			break;
		}
		if (span->length_ns == 0 && !is_within(span)) {
			playback_restart_window(playback);
			continue;
		}
		span->length_ns += playback->step_ns;
		if (span->length_ns + playback->step_ns / 2 >= span->interval_ns ||
		    !playback->step_ns || playback->window.time_ns >= span->until_ns)
			break;
	}
	if (r == 0 && span->length_ns == 0 && !span->has_any)
		return problem_set(&span->catalog.failure, -ENODATA,
				   "nothing is stored of that time; cgperf status says what is");
	if (r < 0 || (r == 0 && span->length_ns == 0))
		return r;
	span->has_any = true;
	*ret = playback_snapshot(playback, &span->arena);
	return 1;
}

void span_done(struct span *span)
{
	arena_done(&span->arena);
	playback_done(&span->playback);
	catalog_done(&span->catalog);
}
