/* SPDX-License-Identifier: MIT */
/* The configuration file, the flags, and the values of both. */
#include "daemon/config.h"

#include "lib/util/parse.h"
#include "tests/fuzz/fuzz.h"

int discover(struct problem *why, struct mounts *ret) WRAPS(mounts_discover);
int discover(struct problem *why, struct mounts *ret)
{
	struct text v2 = fuzz_path("v2");

	*ret = fake_mounts((const char *[CONTROLLER_COUNT]){ v2.text });
	return 0;
}

void fuzz_set_up(void)
{
	make_folder(fuzz_path("v2/tenants").text);
}

/* Gives a config that can be freed either way. */
static bool load(const struct config_args *args, struct config *ret)
{
	struct problem why = {};
	int r;

	poison(*ret);
	r = config_load(args, &why, ret);
	if (r < 0) {
		expect_refusal(r, &why);
		expect_untouched(*ret);
		*ret = (struct config){};
		return false;
	}
	assert_true(ret->socket[0] && ret->root[0] == '/' && !strstr(ret->root, "//"));
	assert_in_range(ret->counted.n, 1, MAX_EVENTS);
	assert_in_range(ret->interval_ns, 10 * MS, 600 * SECOND);
	return true;
}

/* With CRLF for LF, a file means the same. */
static void check_file(struct input input)
{
	const struct config_args args = { .config_file = fuzz_file(input) };
	CLEANUP(config_done) struct config config = {};
	CLEANUP(config_done) struct config again = {};
	CLEANUP(freep) char *crlf = malloc(2 * input.size + 1);
	size_t size = 0;

	expect(crlf, "out of memory");
	if (!load(&args, &config) || memchr(input.text, '\0', input.size))
		return;
	for (const char *c = input.text; *c; crlf[size++] = *c++)
		if (*c == '\n')
			crlf[size++] = '\r';
	fuzz_file((struct input){ crlf, size });
	assert_true(load(&args, &again));
	for (size_t i = 0; i < settings_count; i++)
		assert_true(strv_equal(&config.given[i], &again.given[i]));
}

/* A word on each line. */
static void check_flags(struct input input)
{
	CLEANUP(config_done) struct config config = {};
	char *words[16] = { "cgperfd" };
	struct config_args args;
	struct problem why = {};
	int n = 1, r;

	while (input.text && n < (int)ARRAY_SIZE(words) - 1)
		words[n++] = strsep(&input.text, "\n");
	poison(args);
	r = config_args_parse(n, words, &why, &args);
	if (r < 0) {
		expect_refusal(r, &why);
		expect_untouched(args);
		return;
	}
	args.config_file = "/dev/null";
	load(&args, &config);
	config_args_done(&args);
}

static void check_duration(struct input input)
{
	uint64_t ns, shown_ns;

	poison(ns);
	if (parse_duration(input.text, &ns) < 0) {
		expect_untouched(ns);
		return;
	}

	/* The largest ones round up to more than there is. */
	if (ns > UINT64_MAX - 86400 * SECOND)
		return;
	assert_ok(parse_duration(format_duration(ns).text, &shown_ns));
	assert_true(max_u64(ns, shown_ns) - min_u64(ns, shown_ns) <= ns / 199);
}

static void check_address(struct input input)
{
	struct http_address address, again;
	struct problem why = {};
	int r;

	poison(address);
	r = http_address_parse(input.text, &why, &address);
	if (r < 0) {
		expect_refusal(r, &why);
		expect_untouched(address);
		return;
	}
	assert_ok(http_address_parse(http_address_format(&address).text, &why, &again));
	expect_text(input.text, http_address_format(&again).text,
		    http_address_format(&address).text);
}

const struct parser fuzz_parsers[] = {
	{ 'f', check_file },
	{ 'o', check_flags },
	{ 'd', check_duration },
	{ 'a', check_address },
	{},
};
