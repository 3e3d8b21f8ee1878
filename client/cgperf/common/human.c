/* SPDX-License-Identifier: MIT */
/* Scales and rounds numbers, and words the reasons for missing values. */
#include "client/cgperf/common/human.h"

#include "lib/util/clock.h"

struct short_text human_decimal(double value)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%.*f", value < 9.995 ? 2 : value < 99.95, value);
	return out;
}

/* The limits 999.5 and 9.95 are where rounding would add a digit. */
static struct short_text scaled(double value, double base, const char *const suffixes[6])
{
	struct short_text out;
	size_t i = 0;

	if (value < 999.5) {
		snprintf(out.text, sizeof(out.text), value > 0 && value < 9.95 ? "%.2g" : "%.0f",
			 value);
		return out;
	}
	for (value /= base; value >= 999.5 && i < 5; i++)
		value /= base;
	snprintf(out.text, sizeof(out.text), "%.24s%s", human_decimal(value).text, suffixes[i]);
	return out;
}

struct short_text human_count(double value)
{
	return scaled(value, 1000, (const char *const[]){ "k", "M", "G", "T", "P", "E" });
}

struct short_text human_bytes(uint64_t bytes)
{
	return scaled((double)bytes, 1024,
		      (const char *const[]){ "Ki", "Mi", "Gi", "Ti", "Pi", "Ei" });
}

struct short_text human_time(uint64_t time_ns, struct tm *convert(const time_t *, struct tm *))
{
	time_t seconds = (time_t)(time_ns / NS_PER_S);
	struct short_text out = {};
	struct tm parts;

	if (convert(&seconds, &parts))
		strftime(out.text, sizeof(out.text), "%F %T", &parts);
	return out;
}

const char *human_missing(Cgperf__V1__Missing reason)
{
	static const char *const phrases[] = {
		[MISSING(READ_FAILED)] = "the kernel gave an unexpected answer",
		[MISSING(NOT_SUPPORTED)] = "not supported on this machine (cgperf doctor says why)",
		[MISSING(NO_PERMISSION)] = "the daemon lacks the privilege (see cgperf status)",
		[MISSING(NO_CONTROLLER)] = "the cgroup controller is not enabled there",
		[MISSING(NO_CGROUP)] = "it has no cgroup that measures this",
		[MISSING(NO_DESCRIPTORS)] = "the daemon is out of descriptors (see cgperf status)",
		[MISSING(NO_ROOM)] = "the daemon is out of room (see cgperf status)",
		[MISSING(NOT_COUNTED)] = "the kernel was not counting (cgperf doctor may say why)",
		[MISSING(NOT_CONFIGURED)] = "the daemon does not count the events for it",
		[MISSING(IDLE)] = "idle during the window",
		[MISSING(IMPLAUSIBLE)] = "the hardware counters gave implausibly little",
		[MISSING(UNLIMITED)] = "no limit is set",
		[MISSING(REMOVED)] = "the cgroup is gone",
		[MISSING(FILTERED)] = "the event never counts here (see cgperf status)",
		[MISSING(YIELDED)] = "the daemon has yielded the PMU (see cgperf status)",
		[MISSING(NOT_STORED)] = "the stored history lacks it; try another --window",
	};

	/* A newer daemon may give a reason that is not in the table. */
	return ((size_t)reason < ARRAY_SIZE(phrases) ? phrases[reason] : NULL) ?: "UNKNOWN";
}

struct problem human_window(const Cgperf__V1__Snapshot *snapshot)
{
	struct problem text;

	problem_format(&text, "The %s up to %s",
		       format_duration(snapshot->host ? snapshot->host->window_ns : 0).text,
		       human_time(snapshot->time_ns, localtime_r).text);
	return text;
}
