/* SPDX-License-Identifier: MIT */
/* Writes log messages to the journal, with fields, or else to standard error. */
#include "lib/util/log.h"

#include <stdarg.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

static int log_level = LOG_INFO;

void log_set_level(int level)
{
	log_level = level;
}

bool log_is_due(uint64_t *last_ns)
{
	uint64_t now_ns = monotonic_ns();

	if (*last_ns && now_ns - *last_ns < LOG_AGAIN_NS)
		return false;
	*last_ns = now_ns;
	return true;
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

static int write_to_journal(int level, const char *topic, struct strv *fields, const char *message)
{
	CLEANUP(freep) struct iovec *entry = NULL;

	strv_addf(fields, "MESSAGE=%s", message);
	strv_addf(fields, "PRIORITY=%d", level);
	strv_addf(fields, "SYSLOG_IDENTIFIER=%s", program_invocation_short_name);
	strv_addf(fields, "CGPERF_TOPIC=%s", topic);

	entry = xcalloc(fields->n, sizeof(*entry));
	for (size_t i = 0; i < fields->n; i++)
		entry[i] = (struct iovec){ fields->items[i], strlen(fields->items[i]) };
	return sd_journal_sendv(entry, (int)fields->n);
}

void log_write_fields(int level, const char *topic, struct strv *fields, const char *message)
{
	if (level > log_level ||
	    (stderr_is_journal() && write_to_journal(level, topic, fields, message) >= 0))
		return;
	fprintf(stderr, "%s: %s%s\n", program_invocation_short_name,
		level == LOG_WARNING ? "warning: " : "", message);
}

void log_write(int level, const char *topic, const char *cgroup, const char *format, ...)
{
	CLEANUP(strv_done) struct strv fields = {};
	char message[2048];
	va_list arguments;

	if (level > log_level)
		return;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	if (cgroup)
		strv_addf(&fields, "CGPERF_CGROUP=%s", cgroup);
	log_write_fields(level, topic, &fields, message);
}
