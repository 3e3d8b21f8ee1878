/* SPDX-License-Identifier: MIT */
#include <sys/stat.h>

#include "client/cgperf/common/tempfile.h"
#include "client/cgperf/recording/reader.h"
#include "client/cgperf/top/incident_history.h"
#include "client/cgperf/top/snapshot_store.h"
#include "client/cgperf/top/source.h"
#include "lib/util/clock.h"

/* How long to read ahead between two looks at the keyboard. */
#define READ_AHEAD_NS (50 * NS_PER_MS)
/* A recording plays at its own pace, but no slower than this. */
#define MAX_PACE_NS NS_PER_S

struct replay {
	struct source source;
	struct recording_reader *reader; /* NULL once all is read */
	struct snapshot_store store;
	struct incident_history history;

	/* These count from 1. What is wanted may not have been read yet. */
	uint64_t shown, wanted;
	uint64_t interval_ns, shown_ns;

	uint64_t n_damaged;
	struct problem first_damage, ending, remark;
};

static void read_one(struct replay *replay)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	struct problem why = {};
	int r = recording_next(replay->reader, &why, &reply);
	const char *remark = recording_take_remark(replay->reader);

	if (remark)
		problem_format(&replay->remark, "%s", remark);
	if (r == -EBADMSG) {
		if (replay->n_damaged++ == 0)
			replay->first_damage = why;
		return;
	}
	if (r > 0) {
		r = snapshot_store_add(&replay->store, reply);
		if (r == 0) {
			incident_history_add(&replay->history, cgperf_reply_record(reply));
			return;
		}
		problem_format(&why, "cannot keep more of the recording in %s: %s; set TMPDIR",
			       tempfile_folder(), strerror(-r));
	}
	if (r < 0)
		replay->ending = why;
	recording_close(TAKE_PTR(replay->reader));
}

static void describe_trouble(struct replay *replay)
{
	struct problem *trouble = &replay->source.trouble;

	*trouble = replay->n_damaged > 0 ? replay->first_damage : replay->remark;
	if (replay->n_damaged > 1)
		problem_format(trouble, "%s (%ju damaged lines in all)", trouble->text,
			       (uintmax_t)replay->n_damaged);
	problem_format(trouble, "%s%s%s", trouble->text,
		       trouble->text[0] && replay->ending.text[0] ? "; " : "", replay->ending.text);
}

/* Any way but a short step forwards, the model is made anew from as much as history shows. */
static int show(struct replay *replay, struct model *model, uint64_t position)
{
	if (position < replay->shown || position - replay->shown > MODEL_HISTORY) {
		model_done(model);
		replay->shown = saturating_sub(position, MODEL_HISTORY);
	}
	while (replay->shown < position) {
		struct cgperf_reply *reply;
		int r = snapshot_store_get(&replay->store, replay->shown++, &reply);

		if (r == 0)
			r = model_add(model, reply);
		if (r < 0)
			return r;
	}

	replay->source.no_incidents.text[0] = '\0';
	if (!incident_history_knows(&replay->history, position))
		problem_format(&replay->source.no_incidents,
			       "The recording has too many incidents for top; use cgperf analyze.");
	return incident_history_seek(&replay->history, position);
}

static uint64_t next_frame_ns(const struct replay *replay, const struct model *model)
{
	uint64_t own_ns = min_u64(model->span_ns ?: MAX_PACE_NS, MAX_PACE_NS);

	return replay->source.paused ? SOURCE_NEVER :
				       replay->shown_ns + (replay->interval_ns ?: own_ns);
}

static int work(struct source *source, struct model *model, uint64_t now_ns)
{
	struct replay *replay = (struct replay *)source;
	const char *verb = "playing";
	int r = 0;

	while (replay->reader && monotonic_ns() - now_ns < READ_AHEAD_NS)
		read_one(replay);
	describe_trouble(replay);

	if (replay->wanted == replay->shown && now_ns >= next_frame_ns(replay, model))
		replay->wanted++;
	if (!replay->reader && replay->wanted >= replay->store.n) {
		replay->wanted = replay->store.n;
		source->paused = true;
	}

	if (replay->wanted > replay->store.n) {
		verb = "seeking";
	} else if (replay->wanted != replay->shown) {
		r = show(replay, model, replay->wanted);
		replay->shown_ns = now_ns;
	}

	source->due_ns = replay->reader ? now_ns : next_frame_ns(replay, model);
	snprintf(source->state, sizeof(source->state), "%s %ju/%ju%s",
		 source->paused && replay->wanted == replay->shown ? "paused" : verb,
		 (uintmax_t)replay->shown, (uintmax_t)replay->store.n, replay->reader ? "+" : "");
	return r;
}

static void seek(struct source *source, long by)
{
	struct replay *replay = (struct replay *)source;
	uint64_t from = min_u64(replay->wanted, replay->store.n);

	replay->wanted = by < 0 ? max_u64(saturating_sub(from, -by), 1) : from + by;
	source->paused = true;
}

static void replay_free(struct source *source)
{
	struct replay *replay = (struct replay *)source;

	recording_close(replay->reader);
	incident_history_done(&replay->history);
	snapshot_store_done(&replay->store);
	free(replay);
}

int source_open_replay(const char *path, uint64_t interval_ns, struct source **ret)
{
	struct replay *replay = malloc(sizeof(*replay));
	CLEANUP(source_freep) struct source *source = (struct source *)replay;
	struct problem why;
	struct stat status;
	int r;

	if (!replay)
		return cli_fail("out of memory");
	*replay = (struct replay){
		.source = { work, seek, replay_free, .fd = -1, .paused = true },
		.store = SPOOL_CLOSED,
		.wanted = 1,
		.interval_ns = interval_ns,
	};
	source->incidents = &replay->history.incident_log;
	snprintf(source->name, sizeof(source->name), "%s", basename(path));

	/* A pipe that stalls would leave the keyboard dead. */
	if (streq(path, "-") || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
		return cli_fail("%s is not a regular file, which --replay needs", path);
	if (recording_open(path, &why, &replay->reader) < 0)
		return cli_fail("%s", why.text);
	r = snapshot_store_open(&replay->store);
	if (r < 0)
		return cli_fail("cannot make a temporary file in %s: %s; set TMPDIR",
				tempfile_folder(), strerror(-r));

	while (replay->reader && replay->store.n == 0)
		read_one(replay);
	describe_trouble(replay);
	if (replay->store.n == 0)
		return cli_fail("%s has no snapshot to show%s%s", path,
				source->trouble.text[0] ? ": " : "", source->trouble.text);

	*ret = TAKE_PTR(source);
	return EXIT_SUCCESS;
}
