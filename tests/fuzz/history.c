/* SPDX-License-Identifier: MIT */
/* The readers of the stored history, and of the compact form. */
#include "client/cgperf/archive/past_incidents.h"
#include "client/cgperf/archive/playback.h"
#include "client/cgperf/archive/selectors.h"
#include "proto/compact_decoder.h"
#include "proto/frame.h"
#include "tests/fuzz/fuzz.h"

#define MAX_SEGMENTS 8
#define MAX_FRAME_BYTES (1 << 20)

struct fuzz_store {
	struct catalog catalog;
	Cgperf__V1__Segment segments[MAX_SEGMENTS];
	struct packer framed[MAX_SEGMENTS];
	const Cgperf__V1__Segment *lists[SEGMENT_KINDS][MAX_SEGMENTS];
	size_t n;
};

void fuzz_set_up(void)
{
}

/* Takes a message that follows its length. */
static bool take_frame(struct input *input, ProtobufCBinaryData *ret)
{
	struct frame frame;

	if (frame_parse((uint8_t *)input->text, input->size, input->size, &frame) < 0 ||
	    frame.prefix_bytes + frame.body_bytes > input->size)
		return false;
	*ret = (ProtobufCBinaryData){ frame.body_bytes,
				      (uint8_t *)input->text + frame.prefix_bytes };
	input->text += frame.prefix_bytes + frame.body_bytes;
	input->size -= frame.prefix_bytes + frame.body_bytes;
	return true;
}

static int fetch(struct catalog *catalog, const Cgperf__V1__Segment *segment,
		 struct segment_reader *ret)
{
	const struct fuzz_store *store = CONTAINER_OF(catalog, struct fuzz_store, catalog);
	const struct packer *framed = &store->framed[segment - store->segments];

	*ret = (struct segment_reader){};
	memcpy(packer_reserve(&ret->framed, framed->size), framed->bytes, framed->size);
	ret->framed.size = framed->size;
	return 0;
}

static void add_record(struct fuzz_store *store, const Cgperf__V1__ArchiveRecord *record)
{
	int kind = record->has_from_ns ? SEGMENT_KIND(SECONDS) :
		   record->n_rows      ? SEGMENT_KIND(SNAPSHOTS) :
					 SEGMENT_KIND(INCIDENTS);
	struct catalog_list *list = &store->catalog.lists[kind];

	if (record->has_version && store->n < MAX_SEGMENTS) {
		store->segments[store->n].time_ns = record->head ? record->head->time_ns : 0;
		list->items = store->lists[kind];
		list->items[list->n++] = &store->segments[store->n++];
	}
	if (list->n > 0)
		segment_frame(record, &store->framed[list->items[list->n - 1] - store->segments]);
}

static void check_snapshot(const Cgperf__V1__Snapshot *snapshot, struct arena *arena)
{
	Cgperf__V1__SnapshotRequest request = CGPERF__V1__SNAPSHOT_REQUEST__INIT;

	for (size_t i = 0; i < snapshot->n_containers; i++) {
		const Cgperf__V1__Runqueue *runqueue = snapshot->containers[i]->runqueue;
		uint64_t sum_ns = 0;

		for (size_t j = 0; runqueue && j < runqueue->n_shares; j++)
			sum_ns += runqueue->shares[j]->delta_ns;
		assert_int_equal(sum_ns, runqueue ? runqueue->delta_ns : 0);
	}
	request.selectors = (char *[]){ "*", "/*", "a=b", "3f9a" };
	request.n_selectors = 4;
	request.fields = (Cgperf__V1__SnapshotRequest__Field[]){ FIELD(MEMORY), FIELD(RUNQUEUE) };
	request.n_fields = 2;
	assert_true(protobuf_c_message_check(&selectors_apply(&request, snapshot, arena)->base));
}

/* A fuzzer would never find the checksums, so the input is records without those. */
static void check_records(struct input input)
{
	struct fuzz_store store = { .catalog.fetch = fetch };
	CLEANUP(playback_done) struct playback playback = { &store.catalog, .has_seconds = true };
	CLEANUP(past_incidents_done) struct past_incidents incidents = {};
	CLEANUP(incident_log_done) struct incident_log log = {};
	CLEANUP(arena_done) struct arena arena = {};
	ProtobufCAllocator allocator = ARENA_PROTOBUF_ALLOCATOR(&arena);
	const Cgperf__V1__ArchiveRecord *record;
	ProtobufCBinaryData bytes;

	while (take_frame(&input, &bytes) &&
	       (record = cgperf__v1__archive_record__unpack(&allocator, bytes.len, bytes.data)))
		add_record(&store, record);
	while (playback_step(&playback) > 0) {
		check_snapshot(playback_snapshot(&playback, &arena), &arena);
		if (playback.n_steps % 3 > 0)
			playback_restart_window(&playback);
	}
	assert_ok(past_incidents_read(&incidents, &store.catalog));
	past_incidents_replay(&incidents, playback.window.time_ns, &log);
	for (size_t i = 0; i < MAX_SEGMENTS; i++)
		packer_done(&store.framed[i]);
}

static void check_segment(struct input input)
{
	Cgperf__V1__ArchiveRecord *record;
	struct segment_reader reader;
	int r;

	segment_reader_init(&reader, input.text, input.size);
	while ((r = segment_reader_next(&reader, &record)) > 0)
		assert_true(protobuf_c_message_check(&record->base));
	assert_true(r == 0 || r == -EBADMSG || r == -EPROTONOSUPPORT);
}

/* The decoder goes on after an error, as a connection that starts over does. */
static void check_compact(struct input input)
{
	CLEANUP(compact_decoder_done) struct compact_decoder decoder = {};
	CLEANUP(arena_done) struct arena arena = {};
	ProtobufCAllocator allocator = ARENA_PROTOBUF_ALLOCATOR(&arena);
	const Cgperf__V1__Response *response;
	ProtobufCBinaryData bytes;

	while (take_frame(&input, &bytes) &&
	       (response = cgperf__v1__response__unpack(&allocator, bytes.len, bytes.data))) {
		CLEANUP(freep) uint8_t *frame = NULL;
		size_t size = 0;
		int r = response->compact ? compact_decoder_expand(&decoder, response,
								   MAX_FRAME_BYTES, &frame, &size) :
					    -EPROTO;

		assert_true(r == -EPROTO || (r == 0 && size <= MAX_FRAME_BYTES + VARINT_MAX_BYTES));
	}
}

const struct parser fuzz_parsers[] = {
	{ 'r', check_records },
	{ 'z', check_segment },
	{ 'c', check_compact },
	{},
};
