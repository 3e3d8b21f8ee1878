/* SPDX-License-Identifier: MIT */
/* The forms of the setting `listen`. */
#include "daemon/server/http/address.h"
#include "tests/unit/support.h"

static void test_every_form(void **state)
{
	static const char *const cases[][2] = {
		{ "9464", "127.0.0.1:9464" },	    { "0", "127.0.0.1:0" },
		{ "localhost:80", "127.0.0.1:80" }, { "192.0.2.1:65535", "192.0.2.1:65535" },
		{ "0.0.0.0:1", "0.0.0.0:1" },	    { ":9464", "[::]:9464" },
		{ "[::1]:9464", "[::1]:9464" },	    { "[2001:DB8:0::1]:1", "[2001:db8::1]:1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct http_address address;
		struct problem why;

		expect_int(cases[i][0], http_address_parse(cases[i][0], &why, &address), 0);
		expect_text(cases[i][0], http_address_format(&address).text, cases[i][1]);
	}
}

static void test_mistakes_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "", "port" },
		{ ":", "port" },
		{ "65536", "port" },
		{ "-1", "port" },
		{ "80x", "port" },
		{ "localhost", "port" },
		{ "127.0.0.1", "port" },
		{ "[::1]", "port" },
		{ "::1", "host" },
		{ "::1:80", "host" },
		{ "[:80", "host" },
		{ "[]:80", "host" },
		{ "[127.0.0.1]:80", "host" },
		{ "127.1:80", "host" },
		{ "example.invalid:80", "host" },
		{ "http://localhost:80", "host" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct http_address address = {};
		struct problem why;

		expect_int(cases[i][0], http_address_parse(cases[i][0], &why, &address), -EINVAL);
		expect_contains(why.text, textf(" %s ", cases[i][1]).text);
		assert_int_equal(address.any.sa_family, AF_UNSPEC);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_form),
		cmocka_unit_test(test_mistakes_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
