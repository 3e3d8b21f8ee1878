/* SPDX-License-Identifier: MIT */
/* The source that plays a recording, and reads ahead so that the user can seek in it. */
#include <sys/stat.h>

#include "client/cgperf/archive/selectors.h"
#include "client/cgperf/common/tempfile.h"
#include "client/cgperf/recording/reader.h"
#include "client/cgperf/top/replay_timeline.h"
#include "client/cgperf/top/source.h"

/* Reading ahead for this long between two checks of the keyboard causes no noticeable lag. */
#define READ_AHEAD_NS (50 * NS_PER_MS)
/* A recording plays at its own pace, unless that would show a snapshot for longer than this. */
#define MAX_FRAME_NS NS_PER_S

struct replay_source {
	struct source source;
	struct recording_reader *reader; /* NULL once all is read */
	const Cgperf__V1__SnapshotRequest *request;
	struct replay_timeline timeline;

	uint64_t shown, wanted; /* positions from 1; the wanted one may not have been read yet */
	uint64_t interval_ns, shown_ns;

	uint64_t n_damaged;
	struct problem first_fault; /* the first damaged line, or else a misspelt field */
	struct problem early_end;   /* why the rest cannot be read, or else the last cut */
};

static void read_one(struct replay_source *replay)
{
	CLEANUP(arena_done) struct arena arena = {};
	Cgperf__V1__Snapshot *snapshot;
	struct problem why;
	int r = recording_next_snapshot(replay->reader, &why, &snapshot);

	if (replay->n_damaged == 0 && why.text[0] && (r > 0 || r == -EBADMSG))
		replay->first_fault = why;
	replay->n_damaged += r == -EBADMSG;
	if (r == -ENODATA)
		replay->early_end = why;
	if (r == -EBADMSG || r == -ENODATA)
		return;
	if (r > 0 && replay->request->n_selectors > 0)
		snapshot = selectors_apply(replay->request, snapshot, &arena);
	if (r > 0) {
		r = replay_timeline_add(&replay->timeline, snapshot);
		if (r == 0)
			return;
		problem_format(&why, "cannot keep more of the recording in %s: %s; set TMPDIR",
			       tempfile_folder(), strerror(-r));
	}
	if (r < 0)
		replay->early_end = why;
	recording_close(TAKE_PTR(replay->reader));
}

static void set_warning(struct replay_source *replay)
{
	struct problem *warning = &replay->source.status.warning;

	*warning = replay->first_fault;
	if (replay->n_damaged > 1)
		problem_format(warning, "%s (%ju damaged lines in all)", warning->text,
			       (uintmax_t)replay->n_damaged);
	problem_format(warning, "%s%s%s", warning->text,
		       warning->text[0] && replay->early_end.text[0] ? "; " : "",
		       replay->early_end.text);
}

/* Except for a short step forward, this rebuilds the model from as much as its history holds. */
static bool show(struct replay_source *replay, struct model *model, uint64_t position)
{
	struct source_status *status = &replay->source.status;

	if (position < replay->shown || position - replay->shown > MODEL_HISTORY) {
		model_clear(model);
		replay->shown = saturating_sub(position, MODEL_HISTORY);
	}
	while (replay->shown < position) {
		Cgperf__V1__Snapshot *snapshot =
			replay_timeline_snapshot(&replay->timeline, ++replay->shown);

		if (!snapshot)
			return problem_set(&status->warning, false,
					   "cannot read a temporary file in %s", tempfile_folder());
		model_add(model, snapshot, 0);
	}

	status->no_incidents.text[0] = '\0';
	if (!replay_timeline_seek_incidents(&replay->timeline, position))
		problem_format(&status->no_incidents,
			       "The recording has too many incidents for top; use cgperf analyze.");
	return true;
}

static uint64_t next_frame_ns(const struct replay_source *replay, const struct model *model)
{
	uint64_t own_ns = min_u64(model_summary(model)->span_ns ?: MAX_FRAME_NS, MAX_FRAME_NS);

	return replay->source.status.paused ? SOURCE_NEVER :
					      replay->shown_ns + (replay->interval_ns ?: own_ns);
}

static bool update(struct source *source, struct model *model, uint64_t now_ns)
{
	struct replay_source *replay = CONTAINER_OF(source, struct replay_source, source);
	const char *state = "seeking";

	while (replay->reader && monotonic_ns() - now_ns < READ_AHEAD_NS)
		read_one(replay);
	set_warning(replay);

	if (replay->wanted == replay->shown && now_ns >= next_frame_ns(replay, model))
		replay->wanted++;
	if (!replay->reader && replay->wanted >= replay->timeline.n) {
		replay->wanted = replay->timeline.n;
		source->status.paused = true;
	}
	if (replay->wanted <= replay->timeline.n && replay->wanted != replay->shown) {
		if (!show(replay, model, replay->wanted))
			return false;
		replay->shown_ns = now_ns;
	}
	if (replay->wanted == replay->shown)
		state = source->status.paused ? "paused" : "playing";

	source->due_ns = replay->reader ? now_ns : next_frame_ns(replay, model);
	snprintf(source->status.state, sizeof(source->status.state), "%s %ju/%ju%s", state,
		 (uintmax_t)replay->shown, (uintmax_t)replay->timeline.n,
		 replay->reader ? "+" : "");
	return true;
}

static void seek(struct source *source, long by)
{
	struct replay_source *replay = CONTAINER_OF(source, struct replay_source, source);
	uint64_t from = min_u64(replay->wanted, replay->timeline.n);

	replay->wanted = by < 0 ? max_u64(saturating_sub(from, -by), 1) : from + by;
	source->status.paused = true;
}

static void replay_free(struct source *source)
{
	struct replay_source *replay = CONTAINER_OF(source, struct replay_source, source);

	recording_close(replay->reader);
	replay_timeline_done(&replay->timeline);
	free(replay);
}

int source_open_replay(const struct cli *cli, const char *path, uint64_t interval_ns,
		       struct source **ret)
{
	struct replay_source *replay = xmalloc(sizeof(*replay));
	CLEANUP(source_freep) struct source *source = &replay->source;
	const char *warning = source->status.warning.text;
	struct problem why;
	struct stat file;

	*replay = (struct replay_source){
		.source = { update, seek, replay_free, .fd = -1 },
		.request = &cli->query->request,
		.wanted = 1,
		.interval_ns = interval_ns,
	};
	cli_add_selectors(cli);
	source->status.is_recording = source->status.paused = true;
	source->status.incidents = &replay->timeline.log;
	snprintf(source->status.name, sizeof(source->status.name), "%s", basename(path));

	/* A pipe that stalls would block the keyboard. */
	if (streq(path, "-") || (stat(path, &file) == 0 && !S_ISREG(file.st_mode)))
		return cli_fail("%s is not a regular file, which --replay needs", path);
	if (recording_open(path, &why, &replay->reader) < 0)
		return cli_fail("%s", why.text);
	replay->timeline.file = tempfile_open();
	if (!replay->timeline.file)
		return cli_fail("cannot make a temporary file in %s: %m; set TMPDIR",
				tempfile_folder());

	while (replay->reader && replay->timeline.n == 0)
		read_one(replay);
	set_warning(replay);
	if (replay->timeline.n == 0)
		return cli_fail("%s has no snapshot to show%s%s", path, *warning ? ": " : "",
				warning);

	*ret = TAKE_PTR(source);
	return EXIT_SUCCESS;
}
