/* SPDX-License-Identifier: MIT */
/* What a client reads, from a recording or from the daemon, and all that it is turned into. */
#include "client/cgperf/recording/reader.h"
#include "client/libcgperf/internal.h"
#include "lib/detector/summary.h"
#include "lib/util/json.h"
#include "proto/frame.h"
#include "proto/json.h"
#include "proto/json_parse.h"
#include "proto/mesos.h"
#include "proto/pack.h"
#include "tests/fuzz/fuzz.h"

void fuzz_set_up(void)
{
}

static char *json_of(const ProtobufCMessage *message)
{
	char *text;

	assert_ok(json_from_message(message, &text));
	return text;
}

static ProtobufCMessage *parse(const char *text, const ProtobufCMessageDescriptor *type,
			       struct arena *arena)
{
	ProtobufCMessage *message;
	struct problem why;

	expect(json_to_message(text, type, arena, &why, &message) == 0, "%s: %s", why.text, text);
	return message;
}

static void check_packing(Cgperf__V1__Container *container)
{
	CLEANUP(packer_done) struct packer packer = {};
	Cgperf__V1__Snapshot one = CGPERF__V1__SNAPSHOT__INIT;
	CLEANUP(freep) uint8_t *bytes = NULL;

	one.containers = &container;
	one.n_containers = 1;
	packer_add(&packer, container);
	assert_int_equal(packer.size, cgperf__v1__snapshot__get_packed_size(&one));
	bytes = malloc(packer.size);
	cgperf__v1__snapshot__pack(&one, bytes);
	expect(bytes && memcmp(bytes, packer.bytes, packer.size) == 0, "protobuf-c differs");
}

static void check_mesos(const Cgperf__V1__Snapshot *snapshot)
{
	CLEANUP(json_object_putp) json_object *json = NULL;
	CLEANUP(freep) char *text = NULL;
	CLEANUP(freep) void *packed = NULL;
	size_t size;

	assert_ok(mesos_protobuf(snapshot, &packed, &size));
	assert_ok(mesos_json(snapshot, &text));
	json = json_tokener_parse(text);
	expect(json_object_is_type(json, json_type_array), "not JSON: %s", text);
}

/* What has been read can be written, and then reads the same. */
static void check_recorded(const Cgperf__V1__Snapshot *snapshot)
{
	CLEANUP(arena_done) struct arena arena = {};
	CLEANUP(freep) char *text = json_of(&snapshot->base);
	CLEANUP(freep) char *again = json_of(parse(text, snapshot->base.descriptor, &arena));

	expect_printable(text);
	expect_text("written twice", again, text);
	for (size_t i = 0; i < snapshot->n_containers; i++)
		check_packing(snapshot->containers[i]);
	check_mesos(snapshot);
}

static void check_recording(struct input input)
{
	CLEANUP(recording_closep) struct recording_reader *reader = NULL;
	struct problem why;
	int r;

	assert_ok(recording_open(fuzz_file(input), &why, &reader));
	do {
		Cgperf__V1__Snapshot *snapshot = NULL;

		why.text[0] = '\0';
		r = recording_next_snapshot(reader, &why, &snapshot);
		assert_int_equal(snapshot != NULL, r > 0);
		if (snapshot)
			check_recorded(snapshot);
		if (r < 0)
			expect_refusal(r, &why);
	} while (r != 0 && recording_line(reader) < 1000);
}

/* A line that is accepted is written as JSON that reads the same. */
static void check_line(struct input input)
{
	CLEANUP(arena_done) struct arena arena = {};
	ProtobufCMessage *message;
	struct problem why;
	int r = json_to_message(input.text, &cgperf__v1__snapshot__descriptor, &arena, &why,
				&message);

	if (r < 0)
		expect_refusal(r, &why);
	else
		check_recorded((Cgperf__V1__Snapshot *)message);
}

static void check_frame(struct input input)
{
	const uint8_t *bytes = (const uint8_t *)input.text;
	uint8_t prefix[VARINT_MAX_BYTES];
	struct frame frame, again;

	poison(frame);
	if (frame_parse(bytes, input.size, RESPONSE_MAX_BYTES, &frame) < 0) {
		expect_untouched(frame);
		return;
	}
	assert_true(frame.prefix_bytes <= input.size && frame.body_bytes <= RESPONSE_MAX_BYTES);
	assert_int_equal(frame_parse(bytes, frame.prefix_bytes - 1, SIZE_MAX, &again), -EAGAIN);
	assert_ok(
		frame_parse(prefix, frame_put_varint(frame.body_bytes, prefix), SIZE_MAX, &again));
	assert_int_equal(again.body_bytes, frame.body_bytes);
}

/* The input is a Response without its prefix. */
static void check_reply(struct input input)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	CLEANUP(json_object_putp) json_object *json = NULL;
	CLEANUP(freep) uint8_t *frame = malloc(VARINT_MAX_BYTES + input.size);
	CLEANUP(freep) char *text = NULL;
	size_t prefix_bytes;
	int r;

	expect(frame, "out of memory");
	prefix_bytes = frame_put_varint(input.size, frame);
	memcpy(frame + prefix_bytes, input.text, input.size);
	r = cgperf_reply_from_frame(frame, prefix_bytes + input.size, &reply);
	assert_int_equal(r, reply ? 0 : -EPROTO);
	if (!reply)
		return;

	assert_ok(cgperf_to_json(cgperf_reply_record(reply), &text));
	json = json_tokener_parse(text);
	expect(json, "not JSON: %s", text);
	if (reply->response->body_case == CGPERF__V1__RESPONSE__BODY_SNAPSHOT)
		check_mesos(reply->response->snapshot);
	if (reply->response->body_case == CGPERF__V1__RESPONSE__BODY_INCIDENT) {
		CLEANUP(freep) char *summary = summary_format(reply->response->incident);

		expect_printable(summary);
	}
}

const struct parser fuzz_parsers[] = {
	{ 'r', check_recording },
	{ 's', check_line },
	{ 'f', check_frame },
	{ 'p', check_reply },
	{},
};
