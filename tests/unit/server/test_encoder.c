/* SPDX-License-Identifier: MIT */
/* Responses as they go on the wire. */
#include "daemon/server/socket/encoder.h"

#include "proto/frame.h"
#include "tests/unit/support.h"

#define MAX_CONTAINERS 1000

static void response_freep(Cgperf__V1__Response **response)
{
	cgperf__v1__response__free_unpacked(*response, NULL);
}

static Cgperf__V1__Response *take_response(struct evbuffer *stream)
{
	const uint8_t *bytes = evbuffer_pullup(stream, -1);
	size_t size = evbuffer_get_length(stream);
	Cgperf__V1__Response *response;
	struct frame frame;

	assert_ok(frame_parse(bytes, size, size, &frame));
	assert_int_equal(frame.prefix_bytes + frame.body_bytes, size);
	response = cgperf__v1__response__unpack(NULL, frame.body_bytes, bytes + frame.prefix_bytes);
	expect(response, "the frame holds no Response");
	assert_ok(evbuffer_drain(stream, size));
	return response;
}

static void expect_same(const Cgperf__V1__Response *got, const Cgperf__V1__Response *want)
{
	static uint8_t got_bytes[1 << 16], want_bytes[1 << 16];
	size_t size = cgperf__v1__response__get_packed_size(want);

	assert_true(size <= sizeof(want_bytes));
	assert_int_equal(cgperf__v1__response__get_packed_size(got), size);
	cgperf__v1__response__pack(got, got_bytes);
	cgperf__v1__response__pack(want, want_bytes);
	assert_memory_equal(got_bytes, want_bytes, size);
}

static void check_snapshot(Cgperf__V1__Snapshot *snapshot)
{
	CLEANUP(socket_encoder_done) struct socket_encoder encoder = {};
	CLEANUP(evbuffer_freep) struct evbuffer *out = evbuffer_new();
	CLEANUP(response_freep) Cgperf__V1__Response *got = NULL;
	Cgperf__V1__Response want = CGPERF__V1__RESPONSE__INIT;
	Cgperf__V1__Request request = CGPERF__V1__REQUEST__INIT;
	Cgperf__V1__Snapshot rest = *snapshot;

	PROTO_SET(&request, id, UINT64_MAX);
	PROTO_SET(&want, id, UINT64_MAX);
	PROTO_SET(&want, done, true);
	want.body_case = CGPERF__V1__RESPONSE__BODY_SNAPSHOT;
	want.snapshot = snapshot;

	for (size_t i = 0; i < snapshot->n_containers; i++)
		socket_encoder_add_container(&encoder, snapshot->containers[i]);
	rest.n_containers = 0;
	socket_encoder_put_snapshot(&encoder, &request, &rest, out);
	got = take_response(out);
	expect_same(got, &want);
}

static void test_pieces_read_as_one_snapshot(void **state)
{
	static const size_t sizes[] = { 0, 1, 63, 64, 65, 128 };
	static Cgperf__V1__Container containers[MAX_CONTAINERS], *list[MAX_CONTAINERS];
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;

	check_snapshot(&snapshot);

	for (size_t i = 0; i < MAX_CONTAINERS; i++) {
		list[i] = &containers[i];
		cgperf__v1__container__init(list[i]);
		list[i]->runtime = "a runtime with a long name";
		PROTO_SET(list[i], cgroup_id, i);
	}
	PROTO_SET(&snapshot, time_ns, BIT(60));
	snapshot.host = list[7];
	snapshot.containers = list;
	snapshot.unmatched = (char *[]){ "nothing" };
	snapshot.n_unmatched = 1;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		snapshot.n_containers = sizes[i];
		check_snapshot(&snapshot);
	}
	snapshot.n_containers = MAX_CONTAINERS;
	check_snapshot(&snapshot);
}

static void test_errors_echo_an_id_only_if_there_was_one(void **state)
{
	CLEANUP(evbuffer_freep) struct evbuffer *out = evbuffer_new();
	Cgperf__V1__Request plain = CGPERF__V1__REQUEST__INIT, numbered = plain;
	const struct {
		const Cgperf__V1__Request *request;
		const char *id;
	} cases[] = { { NULL, "" }, { &plain, "" }, { &numbered, "'id':0," } };

	PROTO_SET(&numbered, id, 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(response_freep) Cgperf__V1__Response *got = NULL;
		struct text want = textf(
			"{%s'done':true,'error':{'code':'BAD_REQUEST','text':'no'}}", cases[i].id);

		socket_encoder_put_error(cases[i].request, ERROR_CODE(BAD_REQUEST), "no", out);
		got = take_response(out);
		expect_json("error", &got->base, want.text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_pieces_read_as_one_snapshot),
		cmocka_unit_test(test_errors_echo_an_id_only_if_there_was_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
