/* SPDX-License-Identifier: MIT */
/* The length in front of a message, and the socket's address. */
#include "proto/frame.h"

#include "tests/unit/support.h"

static void test_prefixes(void **state)
{
	static const struct {
		const char *what, *bytes;
		size_t size;
		int error;
		struct frame frame;
	} cases[] = {
		{ "empty body", "\x00", 1, 0, { 1, 0 } },
		{ "one byte, then the body", "\x7f\xff", 2, 0, { 1, 127 } },
		{ "two bytes", "\xac\x02", 2, 0, { 2, 300 } },
		{ "padded", "\x81\x80\x00", 3, 0, { 3, 1 } },
		{ "1 MiB", "\x80\x80\x40", 3, 0, { 3, 1 << 20 } },
		{ "nothing yet", "", 0, -EAGAIN },
		{ "half a prefix", "\x80\x80", 2, -EAGAIN },
		{ "1 MiB and a byte", "\x81\x80\x40", 3, -EMSGSIZE },
		{ "too large before it is whole", "\xff\xff\xff", 3, -EMSGSIZE },
		{ "2^64", "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x02", 10, -EMSGSIZE },
		{ "endless", "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80", 10, -EMSGSIZE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct frame frame = {};
		int r = frame_parse((const uint8_t *)cases[i].bytes, cases[i].size,
				    REQUEST_MAX_BYTES, &frame);

		expect_int(cases[i].what, r, cases[i].error);
		assert_memory_equal(&frame, &cases[i].frame, sizeof(frame));
	}
}

static void test_every_length_comes_back(void **state)
{
	for (size_t bits = 1; bits <= 8 * sizeof(size_t); bits++) {
		size_t length = SIZE_MAX >> (8 * sizeof(size_t) - bits);
		uint8_t bytes[VARINT_MAX_BYTES];
		size_t n = frame_put_varint(length, bytes);
		struct frame frame;

		assert_int_equal(n, (bits + 6) / 7);
		assert_int_equal(frame_parse(bytes, n - 1, SIZE_MAX, &frame), -EAGAIN);
		assert_int_equal(frame_parse(bytes, n, length - 1, &frame), -EMSGSIZE);
		assert_ok(frame_parse(bytes, n, length, &frame));
		assert_int_equal(frame.body_bytes, length);
	}
}

static void test_socket_paths_are_never_cut(void **state)
{
	struct text longest = textf("%0107d", 0);
	struct sockaddr_un address;

	assert_int_equal(frame_socket_address("", &address), -ENOENT);
	assert_int_equal(frame_socket_address(textf("%0108d", 0).text, &address), -ENAMETOOLONG);
	assert_ok(frame_socket_address(longest.text, &address));
	assert_string_equal(address.sun_path, longest.text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_prefixes),
		cmocka_unit_test(test_every_length_comes_back),
		cmocka_unit_test(test_socket_paths_are_never_cut),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
