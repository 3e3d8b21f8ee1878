/* SPDX-License-Identifier: MIT */
/* Reads one record ahead in each kind of segment, and takes a second wherever one goes on. */
#include "client/cgperf/archive/playback.h"

#include "lib/util/hash.h"

/* Seconds are recorded up to this long after their time. */
#define SECONDS_LATE_NS (120 * NS_PER_S)

struct playback_decoder {
	struct decoder decoder;
	struct playback_decoder *next;
};

static void retire_decoder(struct playback *playback, struct playback_stream *stream)
{
	if (stream->decoder)
		LL_PREPEND(playback->retired, stream->decoder);
	stream->decoder = NULL;
	stream->record = NULL;
	segment_reader_done(&stream->reader);
}

static void free_unused_decoders(struct playback *playback)
{
	for (struct playback_decoder **link = &playback->retired; *link;)
		if (window_borrows_from(&playback->window, &(*link)->decoder)) {
			link = &(*link)->next;
		} else {
			decoder_done(&(*link)->decoder);
			free(TAKE(*link, (*link)->next));
		}
}

void playback_done(struct playback *playback)
{
	window_done(&playback->window);
	retire_decoder(playback, &playback->snapshots);
	retire_decoder(playback, &playback->seconds);
	free_unused_decoders(playback);
	*playback =
		(struct playback){ playback->catalog, playback->segment, playback->has_seconds };
}

static const struct catalog_list *list_of(const struct playback *playback,
					  const struct playback_stream *stream)
{
	return &playback->catalog->lists[stream == &playback->seconds ? SEGMENT_KIND(SECONDS) :
									SEGMENT_KIND(SNAPSHOTS)];
}

/*
 * Reads a record unless there is one, from no segment that began after a time. Returns 0 or an
 * error.
 */
static int read_ahead(struct playback *playback, struct playback_stream *stream, uint64_t last_ns)
{
	const struct catalog_list *list = list_of(playback, stream);
	int r;

	while (!stream->record) {
		if (stream->decoder)
			stream->record = catalog_next_record(
				playback->catalog, list->items[stream->next - 1], &stream->reader);
		if (stream->record || stream->next >= list->n ||
		    list->items[stream->next]->time_ns > last_ns)
			break;

		retire_decoder(playback, stream);
		r = playback->catalog->fetch(playback->catalog, list->items[stream->next++],
					     &stream->reader);
		if (r < 0)
			return r;
		stream->decoder = xcalloc(1, sizeof(*stream->decoder));
	}
	return 0;
}

/* Later records build on every row, so even a record that is passed over has to be decoded. */
static void take_rows(struct playback *playback, struct playback_stream *stream, bool is_wanted)
{
	struct decoder *decoder = &stream->decoder->decoder;
	struct decoder_row row;
	int r = decoder_begin(decoder, TAKE_PTR(stream->record));

	while (r >= 0 && (r = decoder_next(decoder, &row)) > 0)
		if (is_wanted)
			window_add(&playback->window, decoder, &row);
	if (r < 0) {
		catalog_note_damage(playback->catalog,
				    list_of(playback, stream)->items[stream->next - 1], r);
		stream->reader.offset = stream->reader.framed.size;
	}
}

/* Finds the second that goes on from the window's end. Returns 1, 0 if none does, or an error. */
static int find_second(struct playback *playback)
{
	struct playback_stream *seconds = &playback->seconds;
	const struct catalog_list *list = list_of(playback, seconds);
	const struct window *window = &playback->window;

	while (!seconds->decoder && seconds->next < list->n &&
	       list->items[seconds->next]->time_ns + SEGMENT_MAX_SPAN_NS + SECONDS_LATE_NS <
		       window->time_ns)
		seconds->next++;
	for (;;) {
		int r = read_ahead(playback, seconds, playback->head->time_ns + NS_PER_S);

		if (r < 0 || !seconds->record)
			return r;
		if (seconds->record->from_ns == window->monotonic_ns)
			return seconds->record->head->monotonic_ns <= playback->head->monotonic_ns;
		if (seconds->record->head->time_ns > window->time_ns)
			return 0;
		take_rows(playback, seconds, false);
	}
}

static void extend(struct playback *playback, uint64_t monotonic_ns, bool is_second)
{
	const Cgperf__V1__Snapshot *head = playback->head;

	window_extend(&playback->window, head->time_ns - (head->monotonic_ns - monotonic_ns),
		      monotonic_ns, is_second);
}

int playback_step(struct playback *playback)
{
	struct playback_stream *snapshots = &playback->snapshots;
	uint64_t start_ns = playback->window.monotonic_ns;
	bool is_first;
	int r;

	snapshots->next = snapshots->next ?: playback->segment;
	r = read_ahead(playback, snapshots, UINT64_MAX);
	playback->head = snapshots->record ? snapshots->record->head : NULL;
	if (r < 0 || !playback->head)
		return r;
	playback->segment = snapshots->next - 1;

	r = playback->has_seconds && playback->n_steps > 0 ? find_second(playback) : 0;
	if (r < 0)
		return r;
	if (r > 0) {
		extend(playback, playback->seconds.record->head->monotonic_ns, true);
		take_rows(playback, &playback->seconds, true);
	}

	/* The last second and its snapshot are one step. */
	if (r == 0 || playback->window.monotonic_ns == playback->head->monotonic_ns) {
		is_first = snapshots->record->has_version;
		extend(playback, playback->head->monotonic_ns, false);
		playback->window.dropped_exits += playback->head->dropped_exits;
		if (is_first)
			window_begin_segment(&playback->window);
		take_rows(playback, snapshots, true);
		if (is_first)
			window_drop_unlisted(&playback->window);
	}
	playback->step_ns =
		playback->n_steps++ ? saturating_sub(playback->window.monotonic_ns, start_ns) : 0;
	return 1;
}

void playback_restart_window(struct playback *playback)
{
	playback->window_start_ns = playback->window.time_ns;
	window_restart(&playback->window);
	free_unused_decoders(playback);
}

Cgperf__V1__Snapshot *playback_snapshot(const struct playback *playback, struct arena *arena)
{
	Cgperf__V1__Snapshot *snapshot = arena_alloc(arena, 1, sizeof(*snapshot));
	const Cgperf__V1__Snapshot *head = playback->head ?: snapshot;

	cgperf__v1__snapshot__init(snapshot);
	snapshot->engine = head->engine;
	snapshot->cpu_model = head->cpu_model;
	snapshot->has_partial = snapshot->partial = head->partial;
	window_fill(&playback->window, arena, snapshot);
	return snapshot;
}
