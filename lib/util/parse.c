/* SPDX-License-Identifier: MIT */
/* Converts numbers and durations from text, and durations to text. */
#include "lib/util/parse.h"

#include <strings.h>

#include "lib/util/clock.h"

/* The largest comes first. The first spelling of each is the one that is printed. */
static const struct {
	const char *name;
	uint64_t ns;
} units[] = {
	{ "d", 86400 * NS_PER_S }, { "h", 3600 * NS_PER_S }, { "m", 60 * NS_PER_S },
	{ "min", 60 * NS_PER_S },  { "s", NS_PER_S },	     { "sec", NS_PER_S },
	{ "ms", NS_PER_MS },	   { "us", NS_PER_US },	     { "ns", 1 },
};

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

int parse_digits(const char **cursor, uint64_t *ret)
{
	const char *p = *cursor;
	uint64_t value = 0;

	if (!is_digit(*p))
		return -EINVAL;
	for (; is_digit(*p); p++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *p - '0', &value))
			return -ERANGE;

	*cursor = p;
	*ret = value;
	return 0;
}

int parse_duration(const char *text, uint64_t *ret_ns)
{
	const char *fraction = "";
	uint64_t whole, ns;
	int r;

	r = parse_digits(&text, &whole);
	if (r < 0)
		return r;
	if (text[0] == '.' && is_digit(text[1])) {
		fraction = text + 1;
		text = fraction + strspn(fraction, "0123456789");
	}
	text += strspn(text, " ");

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (strcasecmp(text, units[i].name) != 0)
			continue;
		if (__builtin_mul_overflow(whole, units[i].ns, &ns))
			return -ERANGE;
		for (uint64_t weight = units[i].ns / 10; is_digit(*fraction); weight /= 10)
			if (__builtin_add_overflow(ns, weight * (*fraction++ - '0'), &ns))
				return -ERANGE;

		*ret_ns = ns;
		return 0;
	}
	return -EINVAL;
}

struct short_text format_duration(uint64_t ns)
{
	struct short_text out;
	size_t i = 0;

	/* A value that rounds up to a unit is shown in that unit: 999.96 ms is "1s". */
	while (i < ARRAY_SIZE(units) - 1 && ns < units[i].ns - units[i].ns / 2000)
		i++;

	double value = ns > 0 && ns < units[i].ns ? 1 : (double)ns / (double)units[i].ns;
	snprintf(out.text, sizeof(out.text), value < 100 ? "%.3g%s" : "%.0f%s", value,
		 units[i].name);
	return out;
}
