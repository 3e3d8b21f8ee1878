/* SPDX-License-Identifier: MIT */
#pragma once

#include <syslog.h>

#include "lib/util/clock.h"
#include "lib/util/strv.h"

/* How long a warning that others can bring about at will stays out of the log. */
#define LOG_AGAIN_NS (600 * NS_PER_S)

/* Messages less important than this syslog level are dropped. */
void log_set_level(int level);

/*
 * Writes to the journal if standard error is connected to it, else to standard error.
 * The journal gets topic as the field CGPERF_TOPIC and cgroup, unless NULL, as CGPERF_CGROUP.
 */
PRINTF(4) void log_write(int level, const char *topic, const char *cgroup, const char *format, ...);

/* The same, with any fields for the journal, each as NAME=value. */
void log_write_fields(int level, const char *topic, const struct strv *fields, const char *message);

/* Whether to log such a warning now. Keeps the time of the last, which starts out as 0. */
bool log_is_due(uint64_t *last_ns);

#define log_error(topic, ...) log_write(LOG_ERR, topic, NULL, __VA_ARGS__)
#define log_warning(topic, ...) log_write(LOG_WARNING, topic, NULL, __VA_ARGS__)
#define log_info(topic, ...) log_write(LOG_INFO, topic, NULL, __VA_ARGS__)
#define log_debug(topic, ...) log_write(LOG_DEBUG, topic, NULL, __VA_ARGS__)
