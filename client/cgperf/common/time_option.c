/* SPDX-License-Identifier: MIT */
/* Tries a duration, and then a date and a time of day, either of which may be left out. */
#include "client/cgperf/common/time_option.h"

#include <strings.h>

#include "client/cgperf/common/human.h"

/* Each of these moves the cursor past its part if that is there, and returns whether it is. */

static bool take(const char **cursor, const char *format, struct tm *tm)
{
	struct tm parsed = *tm;
	const char *rest = strptime(*cursor, format, &parsed);

	if (rest) {
		*cursor = rest;
		*tm = parsed;
	}
	return rest;
}

static bool take_clock(const char **cursor, struct tm *tm, uint64_t *fraction_ns)
{
	if (!take(cursor, "%H:%M", tm))
		return false;
	if (take(cursor, ":%S", tm) && **cursor && strchr(".,", **cursor))
		for (uint64_t weight = NS_PER_S / 10; *++*cursor >= '0' && **cursor <= '9';
		     weight /= 10)
			*fraction_ns += weight * (**cursor - '0');
	return true;
}

static bool take_zone(const char **cursor, struct tm *tm)
{
	const char *word = *cursor + strspn(*cursor, " ");

	if (strcasecmp(word, "z") != 0 && strcasecmp(word, "utc") != 0)
		return take(cursor, "%z", tm);
	*cursor += strlen(*cursor);
	tm->tm_gmtoff = 0;
	return true;
}

static bool take_date(const char **cursor, time_t now, struct tm *tm)
{
	struct tm day;
	bool is_yesterday = strncasecmp(*cursor, "yesterday", 9) == 0;

	if (take(cursor, "%Y-%m-%d", tm) || take(cursor, "%Y/%m/%d", tm))
		return true;

	localtime_r(&now, &day);
	if (is_yesterday || strncasecmp(*cursor, "today", 5) == 0) {
		*cursor += is_yesterday ? 9 : 5;
		day.tm_mday -= is_yesterday;
		timegm(&day);
		*tm = (struct tm){ .tm_year = day.tm_year,
				   .tm_mon = day.tm_mon,
				   .tm_mday = day.tm_mday };
		return true;
	}

	/* As the journal and syslog write it. */
	if (!take(cursor, "%b %d", tm))
		return false;
	tm->tm_year = day.tm_year - (tm->tm_mon > day.tm_mon);
	return true;
}

/* Returns -1 for a day or an hour that the calendar lacks. */
static time_t seconds_of(struct tm tm, bool has_zone)
{
	struct tm normal = tm;
	time_t seconds;

	normal.tm_isdst = -1;
	seconds = has_zone ? timegm(&normal) - tm.tm_gmtoff : mktime(&normal);
	return normal.tm_mday == tm.tm_mday && normal.tm_hour == tm.tm_hour ? seconds : -1;
}

static int parse_calendar(const char *text, uint64_t now_ns, uint64_t *ret_ns)
{
	time_t now = (time_t)(now_ns / NS_PER_S), seconds = -1;
	uint64_t fraction_ns = 0;
	struct tm tm = {}, day;
	bool has_date = take_date(&text, now, &tm), has_zone;

	text += has_date && (*text == 'T' || *text == 't');
	if (!take_clock(&text, &tm, &fraction_ns) && !has_date)
		return -EINVAL;
	has_zone = take_zone(&text, &tm);
	if (text[strspn(text, " ")])
		return -EINVAL;

	if (has_date)
		seconds = seconds_of(tm, has_zone);

	/* In another zone it may be tomorrow already, and a day may lack the hour. */
	for (int days = 1; !has_date && days >= -2 && (seconds < 0 || seconds > now); days--) {
		localtime_r(&(time_t){ now + days * (time_t)86400 }, &day);
		tm.tm_year = day.tm_year;
		tm.tm_mon = day.tm_mon;
		tm.tm_mday = day.tm_mday;
		seconds = seconds_of(tm, has_zone);
	}
	if (seconds < 0)
		return -EINVAL;
	if (seconds > now)
		return -ERANGE;
	*ret_ns = seconds * NS_PER_S + fraction_ns;
	return 0;
}

/* Cuts "2 minutes ago" down to "2 m". */
static void shorten_duration(char *text)
{
	static const char *const words[] = {
		"seconds", "secs", "minutes", "mins", "hours", "days"
	};
	char *unit = text + strspn(text, "0123456789. "), *ago = strcasestr(unit, " ago");

	if (ago && !ago[4])
		*ago = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strlen(unit) > 2 && strncasecmp(unit, words[i], strlen(unit)) == 0)
			unit[1] = '\0';
}

int time_option_parse(const char *text, uint64_t now_ns, uint64_t *ret_ns)
{
	CLEANUP(freep)
	char *duration = *text == '@' ? xasprintf("%ss", text + 1) : xstrdup(text + (*text == '-'));
	uint64_t ns = 0;

	if (*text != '@')
		shorten_duration(duration);
	if (strcasecmp(text, "now") != 0 && parse_duration(duration, &ns) < 0)
		return parse_calendar(text, now_ns, ret_ns);
	if (*text == '@' && ns > now_ns)
		return -ERANGE;
	*ret_ns = *text == '@' ? ns : saturating_sub(now_ns, ns);
	return 0;
}

int time_option_take(const struct cli *cli, const char *value, void *ret_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), ns;
	int r = time_option_parse(value, now_ns, &ns);

	if (r == -ERANGE)
		return cli_misuse(cli, "\"%s\" is still to come, since it is now %s", value,
				  human_time(now_ns, localtime_r).text);
	if (r < 0)
		return cli_misuse(cli,
				  "\"%s\" is no time; give 03:00, 2026-12-31 03:00, RFC 3339, or "
				  "10m for that long ago",
				  value);
	*(uint64_t *)ret_ns = ns ?: 1;
	return EXIT_SUCCESS;
}

int time_option_check_span(const struct cli *cli, uint64_t *since_ns, uint64_t *until_ns)
{
	if (!*since_ns && !*until_ns)
		return EXIT_SUCCESS;
	*until_ns = *until_ns ?: INT64_MAX;
	if (*since_ns < *until_ns)
		return EXIT_SUCCESS;
	return cli_misuse(cli, "--since is %s, which is not before --until, %s",
			  human_time(*since_ns, localtime_r).text,
			  human_time(*until_ns, localtime_r).text);
}
