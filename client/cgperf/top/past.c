/* SPDX-License-Identifier: MIT */
/* The source that plays the stored history. It can read only forward, and so replays to go back. */
#include "client/cgperf/archive/moment.h"
#include "client/cgperf/archive/past_incidents.h"
#include "client/cgperf/archive/selectors.h"
#include "client/cgperf/top/source.h"

/* No key goes further, but for those that go to an end. */
#define MAX_DISTANCE 100000

struct past_source {
	struct source source;
	const Cgperf__V1__SnapshotRequest *request;
	struct catalog catalog;
	struct playback playback; /* its last step is the one that is shown */
	struct past_incidents stored;
	struct incident_log incidents;

	long distance; /* that is yet to be gone */
	bool is_shown;
	uint64_t interval_ns, shown_ns;
};

static void add_step(struct past_source *past, struct model *model)
{
	CLEANUP(arena_done) struct arena arena = {};
	const Cgperf__V1__Snapshot *snapshot =
		selectors_apply(past->request, playback_snapshot(&past->playback, &arena), &arena);

	model_add_copy(model, snapshot);
}

/*
 * Takes so many steps, and shows the model the last of them. Returns 1, 0 at the end, or an error.
 */
static int play(struct past_source *past, struct model *model, size_t n)
{
	int r = 1;

	while (r > 0 && n-- > 0) {
		playback_restart_window(&past->playback);
		r = playback_step(&past->playback);

		/* The first window of a playback is each container's whole life. */
		if (r > 0 && n < MODEL_HISTORY && (past->playback.n_steps > 1 || n == 0))
			add_step(past, model);
	}
	return r;
}

static void rewind_to(struct past_source *past, size_t segment)
{
	playback_done(&past->playback);
	past->playback.segment = segment;
}

/* Shows the step so far before one in a segment, or before the last of all if that is not found. */
static int go_back(struct past_source *past, struct model *model, size_t segment, uint64_t from_ns,
		   size_t distance)
{
	struct playback *playback = &past->playback;
	size_t first = segment, n = 0;
	int r = 0;

	for (size_t back = 1; r >= 0 && n <= distance + MODEL_HISTORY && (first > 0 || back == 1);
	     back *= 2) {
		rewind_to(past, first = saturating_sub(segment, back));
		do
			playback_restart_window(playback);
		while ((r = playback_step(playback)) > 0 &&
		       (playback->segment < segment || playback->window.monotonic_ns != from_ns));
		n = playback->n_steps;
	}
	if (r < 0)
		return r;
	model_clear(model);
	rewind_to(past, first);
	return play(past, model, max_u64(saturating_sub(n, distance), 1));
}

static int move(struct past_source *past, struct model *model, long distance)
{
	const struct playback *playback = &past->playback;

	if (distance > MAX_DISTANCE)
		return go_back(past, model, past->catalog.lists[SEGMENT_KIND(SNAPSHOTS)].n - 1, 0,
			       0);
	if (distance > 0)
		return play(past, model, distance);
	if (distance >= -MAX_DISTANCE)
		return go_back(past, model, playback->segment, playback->window.monotonic_ns,
			       -distance);
	model_clear(model);
	rewind_to(past, 0);
	return play(past, model, 1);
}

static bool update(struct source *source, struct model *model, uint64_t now_ns)
{
	struct past_source *past = CONTAINER_OF(source, struct past_source, source);
	struct source_status *status = &source->status;
	uint64_t frame_ns = past->interval_ns ?: NS_PER_S;

	if (!status->paused && past->distance == 0 && now_ns >= past->shown_ns + frame_ns)
		past->distance = 1;
	if (past->distance != 0 || !TAKE(past->is_shown, true)) {
		int r = move(past, model, TAKE(past->distance, 0));

		status->warning = r < 0 ? past->catalog.failure : past->catalog.damage;
		if (r < 0)
			return false;
		status->paused |= r == 0;
		past->shown_ns = now_ns;
		past_incidents_replay(&past->stored, past->playback.window.time_ns,
				      &past->incidents);
	}
	source->due_ns = status->paused ? SOURCE_NEVER : past->shown_ns + frame_ns;
	snprintf(status->state, sizeof(status->state), status->paused ? "paused" : "playing");
	return true;
}

static void seek(struct source *source, long by)
{
	struct past_source *past = CONTAINER_OF(source, struct past_source, source);

	past->distance = labs(by) > MAX_DISTANCE ? by : past->distance + by;
	source->status.paused = true;
}

static void past_free(struct source *source)
{
	struct past_source *past = CONTAINER_OF(source, struct past_source, source);

	incident_log_done(&past->incidents);
	past_incidents_done(&past->stored);
	playback_done(&past->playback);
	catalog_done(&past->catalog);
	free(past);
}

int source_open_past(const struct cli *cli, uint64_t at_ns, uint64_t interval_ns,
		     struct source **ret)
{
	struct past_source *past = xmalloc(sizeof(*past));
	CLEANUP(source_freep) struct source *source = &past->source;
	int r;

	cli_add_selectors(cli);
	*past = (struct past_source){
		.source = { update, seek, past_free, .fd = -1, .status.name = "History" },
		.request = &cli->query->request,
		.playback.catalog = &past->catalog,
		.interval_ns = interval_ns,
	};
	source->status.is_recording = source->status.paused = true;
	source->status.incidents = &past->incidents;

	r = catalog_init(&past->catalog, cli->socket)	   ?:
		    moment_find(&past->playback, at_ns, 0) ?:
		    past_incidents_read(&past->stored, &past->catalog);
	if (r < 0)
		return catalog_report(&past->catalog, r);
	*ret = TAKE_PTR(source);
	return EXIT_SUCCESS;
}
