/* SPDX-License-Identifier: MIT */
/* Tries the segments that may hold a moment. After the clock was set back, there can be several. */
#include "client/cgperf/archive/moment.h"

#include "client/cgperf/common/human.h"

/* A moment of which nothing is stored, or not yet, gets a snapshot that is so near. */
#define NEAR_NS (12 * NS_PER_S)

/* Where a search found nothing, these are the nearest times that are stored, or 0. */
struct moment_hole {
	uint64_t before_ns, after_ns;
};

static uint64_t host_since_ns(const struct playback *playback)
{
	CLEANUP(arena_done) struct arena arena = {};

	return snapshot_host(playback_snapshot(playback, &arena))->since_ns;
}

/* Returns 1 if it has found the moment, 0 if not, or an error. */
static int play_to(struct playback *playback, size_t segment, uint64_t at_ns, uint64_t window_ns,
		   struct moment_hole *hole)
{
	const struct window *window = &playback->window;
	int r;

	playback_done(playback);
	playback->segment = segment;
	while ((r = playback_step(playback)) > 0 && window->time_ns < at_ns) {
		hole->before_ns = max_u64(hole->before_ns, window->time_ns);
		if (playback->n_steps == 1 || window->time_ns + window_ns + playback->step_ns / 20 <
						      at_ns + playback->step_ns)
			playback_restart_window(playback);
	}
	if (r <= 0)
		return r;
	hole->after_ns = min_u64(hole->after_ns - 1, window->time_ns - 1) + 1;
	return window->time_ns - at_ns <= max_u64(playback->step_ns, NEAR_NS) &&
	       host_since_ns(playback) <= at_ns;
}

static int search(struct playback *playback, uint64_t at_ns, uint64_t window_ns,
		  struct moment_hole *hole)
{
	const struct catalog_list *list = &playback->catalog->lists[SEGMENT_KIND(SNAPSHOTS)];
	uint64_t start_ns = saturating_sub(at_ns, window_ns);
	bool has_tried = false;
	int r = 0;

	for (size_t i = list->n; r == 0 && i-- > 0;) {
		uint64_t began_ns = list->items[i]->time_ns;
		bool may_hold = began_ns < start_ns + NEAR_NS &&
				began_ns + SEGMENT_MAX_SPAN_NS + NEAR_NS >= start_ns;

		if (has_tried ? may_hold : began_ns < start_ns || i == 0) {
			r = play_to(playback, i, at_ns, window_ns, hole);
			has_tried = true;
		}
	}
	return r;
}

static void describe_hole(struct problem *out, uint64_t at_ns, const struct moment_hole *hole)
{
	problem_format(out, "nothing is stored of %s", human_time(at_ns, localtime_r).text);
	if (hole->before_ns)
		problem_format(out, "%s; the last snapshot before is of %s", out->text,
			       human_time(hole->before_ns, localtime_r).text);
	if (hole->after_ns)
		problem_format(out, "%s; the first snapshot after is of %s", out->text,
			       human_time(hole->after_ns, localtime_r).text);
}

int moment_find(struct playback *playback, uint64_t at_ns, uint64_t window_ns)
{
	struct catalog *catalog = playback->catalog;
	struct moment_hole hole = {};
	uint64_t nearest_ns;
	int r;

	playback->has_seconds = window_ns < SEGMENT_PERIOD_NS;
	r = search(playback, at_ns, window_ns, &hole);
	nearest_ns = at_ns - hole.before_ns <= NEAR_NS ? hole.before_ns :
		     hole.after_ns - at_ns <= NEAR_NS  ? hole.after_ns :
							 0;
	if (r == 0 && nearest_ns) {
		r = search(playback, nearest_ns, window_ns, &(struct moment_hole){});
		if (r > 0 && hole.after_ns && !catalog->damage.text[0])
			describe_hole(&catalog->damage, at_ns, &hole);
	}
	if (r == 0) {
		describe_hole(&catalog->failure, at_ns, &hole);
		return -ENODATA;
	}
	window_drop_replaced(&playback->window);
	return r < 0 ? r : 0;
}
