/* SPDX-License-Identifier: MIT */
/*
 * The registry of health conditions. Whoever notices that something is wrong sets its condition
 * here. The log, the warnings in Status and /healthz all come from this one list.
 */
#pragma once

#include "lib/util/strv.h"

/* In the order in which Status lists them. */
enum health_condition {
	HEALTH_TICKS_STALLED,
	HEALTH_EVENTS_NOT_COUNTED,
	HEALTH_NO_COUNTING_HIERARCHY,
	HEALTH_CPU_UNREADABLE,
	HEALTH_BIRTHS_MISSED,
	HEALTH_GLOBS_OUTSIDE_ROOT,
	HEALTH_CONTAINERS_REFUSED,
	HEALTH_CONTAINERS_UNNAMED,
	HEALTH_MOUNT_PARTIAL,
	HEALTH_CGROUPS_UNWATCHED,
	HEALTH_INOTIFY_OVERFLOW,
	HEALTH_TENANT_OVER_QUOTA,
	HEALTH_TENANT_RATE_LIMITED,
	HEALTH_RELOAD,
	HEALTH_NOT_JUDGED,
	HEALTH_NORMS_NOT_STORED,
	HEALTH_NORMS_DAMAGED,
	HEALTH_FLEET_NORMS_UNREADABLE,
	HEALTH_FLEET_NORMS_MISMATCHED,
	HEALTH_HISTORY_NOT_STORED,
	HEALTH_CONDITION_COUNT,
};

struct health;

struct health *health_new(void);
void health_free(struct health *health);

/*
 * Sets the message of a condition: what is wrong, and the remedy. A message is logged when it is
 * new, so it should hold no number that keeps changing. A condition that stands for a past event,
 * such as HEALTH_NORMS_DAMAGED, clears itself ten minutes after it was last raised.
 */
PRINTF(3)
void health_raise(struct health *health, enum health_condition condition, const char *format, ...);

/* The same for a condition with any number of messages. None clears it. */
void health_set(struct health *health, enum health_condition condition,
		const struct strv *messages);

void health_clear(struct health *health, enum health_condition condition);

/* Raises a condition if `holds`, with the format and arguments that follow, or else clears it. */
#define health_set_if(health, condition, holds, ...) \
	((holds) ? health_raise(health, condition, __VA_ARGS__) : health_clear(health, condition))

/* Appends every standing message to the list, escaped. */
void health_list(struct health *health, struct strv *ret);

/* Returns the message of a condition for which the daemon should be restarted, or NULL. */
const char *health_failure(const struct health *health);
