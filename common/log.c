/* SPDX-License-Identifier: MIT */
#include "common/log.h"

#include <stdarg.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

static int log_level = LOG_INFO;

void log_set_level(int level)
{
	log_level = level;
}

/* A child of a service inherits the variable, but may have had its output redirected. */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	char identity[64];
	struct stat st;

	if (!stream || fstat(STDERR_FILENO, &st) < 0)
		return false;
	snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
	return streq(stream, identity);
}

static int write_to_journal(int level, const char *topic, const char *cgroup, const char *message)
{
	/* Without a cgroup, the NULL in place of its format ends the list early. */
	return sd_journal_send("MESSAGE=%s", message, "PRIORITY=%d", level, "SYSLOG_IDENTIFIER=%s",
			       program_invocation_short_name, "CGPERF_TOPIC=%s", topic,
			       cgroup ? "CGPERF_CGROUP=%s" : NULL, cgroup, NULL);
}

void log_write(int level, const char *topic, const char *cgroup, const char *format, ...)
{
	char message[2048];
	va_list arguments;

	if (level > log_level)
		return;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	if (stderr_is_journal() && write_to_journal(level, topic, cgroup, message) >= 0)
		return;
	fprintf(stderr, "%s: %s%s\n", program_invocation_short_name,
		level == LOG_WARNING ? "warning: " : "", message);
}
