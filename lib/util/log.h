/* SPDX-License-Identifier: MIT */
/* The log of the two services. */
#pragma once

#include <syslog.h>

#include "lib/util/clock.h"
#include "lib/util/strv.h"

/* A warning that a client or a tenant can cause at will is logged at most this often. */
#define LOG_AGAIN_NS (600 * NS_PER_S)

/* Drops all later messages that are less important than this syslog level. */
void log_set_level(int level);

/*
 * Writes to the journal if standard error is connected to it, else to standard error.
 * The journal gets topic as the field CGPERF_TOPIC and cgroup, unless NULL, as CGPERF_CGROUP.
 */
PRINTF(4) void log_write(int level, const char *topic, const char *cgroup, const char *format, ...);

/* Does the same with any fields for the journal, each given as NAME=value. Adds to the list. */
void log_write_fields(int level, const char *topic, struct strv *fields, const char *message);

/* Tells whether LOG_AGAIN_NS has passed since *last_ns, which starts as 0, and if so resets it. */
bool log_is_due(uint64_t *last_ns);

#define log_error(topic, ...) log_write(LOG_ERR, topic, NULL, __VA_ARGS__)
#define log_warning(topic, ...) log_write(LOG_WARNING, topic, NULL, __VA_ARGS__)
#define log_info(topic, ...) log_write(LOG_INFO, topic, NULL, __VA_ARGS__)
#define log_debug(topic, ...) log_write(LOG_DEBUG, topic, NULL, __VA_ARGS__)
