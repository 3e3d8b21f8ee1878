/* SPDX-License-Identifier: MIT */
#include "client/cgperf/common/human.h"

#include "lib/util/clock.h"

static struct short_text with_suffix(double value, const char *suffix)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%.*f%s", value < 9.995 ? 2 : value < 99.95, value,
		 suffix);
	return out;
}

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
	return with_suffix(value, suffixes[i]);
}

struct short_text human_decimal(double value)
{
	return with_suffix(value, "");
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

struct short_text human_time(uint64_t time_ns, enum human_zone zone)
{
	time_t seconds = (time_t)(time_ns / NS_PER_S);
	struct short_text out = {};
	struct tm parts;

	if ((zone == HUMAN_UTC ? gmtime_r : localtime_r)(&seconds, &parts))
		strftime(out.text, sizeof(out.text), "%F %T", &parts);
	return out;
}

const char *human_missing(const char *reason)
{
	static const char *const phrases[][2] = {
		{ "READ_FAILED", "the kernel gave an unexpected answer" },
		{ "NOT_SUPPORTED", "not supported on this machine (cgperf doctor says why)" },
		{ "NO_PERMISSION", "the daemon lacks the privilege (see cgperf status)" },
		{ "NO_CONTROLLER", "the cgroup controller is not enabled there" },
		{ "NO_CGROUP", "it has no cgroup that measures this" },
		{ "NO_DESCRIPTORS", "the daemon is out of descriptors (see cgperf status)" },
		{ "NO_ROOM", "the daemon is out of room (see cgperf status)" },
		{ "NOT_COUNTED", "the kernel was not counting (cgperf doctor may say why)" },
		{ "NOT_CONFIGURED", "the daemon does not count the events for it" },
		{ "IDLE", "idle during the window" },
		{ "IMPLAUSIBLE", "the hardware counters gave implausibly little" },
		{ "UNLIMITED", "no limit is set" },
		{ "REMOVED", "the cgroup is gone" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(phrases); i++)
		if (streq(reason, phrases[i][0]))
			return phrases[i][1];
	return reason;
}
