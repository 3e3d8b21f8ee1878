/* SPDX-License-Identifier: MIT */
/* Keeps the messages of the health conditions, and logs each one when it first appears. */
#include "daemon/monitor/health.h"

#include <stdarg.h>

#include "lib/util/alloc.h"
#include "lib/util/escape.h"
#include "lib/util/log.h"

/* Long enough for an operator who was alerted to find the message in the status. */
#define EVENT_SHOWN_NS (600 * NS_PER_S)

enum {
	/* It fails /healthz. */
	IS_FAILURE = 1,
	/* It has happened, rather than being so, and is shown for EVENT_SHOWN_NS. */
	IS_EVENT = 2,
	/*
	 * A tenant can make it come and go at will, so a message is not logged again for a while.
	 */
	MAY_FLAP = 4,
	/* Its message keeps changing, or whoever raises it logs it every time. */
	NOT_LOGGED = 8,
};

static const struct {
	const char *topic; /* of the log */
	unsigned flags;
} kinds[HEALTH_CONDITION_COUNT] = {
	[HEALTH_TICKS_STALLED] = { "health", IS_FAILURE | NOT_LOGGED },
	[HEALTH_EVENTS_NOT_COUNTED] = { "health", MAY_FLAP },
	[HEALTH_NO_COUNTING_HIERARCHY] = { "health" },
	[HEALTH_CPU_UNREADABLE] = { "health", MAY_FLAP },
	[HEALTH_BIRTHS_MISSED] = { "health", IS_EVENT },
	[HEALTH_GLOBS_OUTSIDE_ROOT] = { "health" },
	[HEALTH_CONTAINERS_REFUSED] = { "health", MAY_FLAP },
	[HEALTH_MOUNT_PARTIAL] = { "health" },
	[HEALTH_CGROUPS_UNWATCHED] = { "health", MAY_FLAP },
	[HEALTH_INOTIFY_OVERFLOW] = { "health", IS_EVENT },
	[HEALTH_TENANT_OVER_QUOTA] = { "health", MAY_FLAP },
	[HEALTH_TENANT_RATE_LIMITED] = { "health", MAY_FLAP },
	[HEALTH_RELOAD] = { "config", NOT_LOGGED },
	[HEALTH_NOT_JUDGED] = { "detector", IS_EVENT },
	[HEALTH_NORMS_NOT_STORED] = { "detector" },
	[HEALTH_NORMS_DAMAGED] = { "detector", IS_EVENT },
	[HEALTH_FLEET_NORMS_UNREADABLE] = { "detector" },
	[HEALTH_FLEET_NORMS_MISMATCHED] = { "detector" },
	[HEALTH_HISTORY_NOT_STORED] = { "history" },
};

struct health {
	struct {
		struct strv messages;
		uint64_t set_ns;
	} conditions[HEALTH_CONDITION_COUNT];
	struct strv logged; /* The recent messages of conditions that may flap. */
	uint64_t logged_since_ns;
};

struct health *health_new(void)
{
	return xcalloc(1, sizeof(struct health));
}

void health_free(struct health *health)
{
	if (!health)
		return;
	for (enum health_condition condition = 0; condition < HEALTH_CONDITION_COUNT; condition++)
		health_clear(health, condition);
	strv_done(&health->logged);
	free(health);
}

void health_clear(struct health *health, enum health_condition condition)
{
	strv_done(&health->conditions[condition].messages);
}

static const struct strv *standing_messages(struct health *health, enum health_condition condition)
{
	if ((kinds[condition].flags & IS_EVENT) &&
	    monotonic_ns() - health->conditions[condition].set_ns >= EVENT_SHOWN_NS)
		health_clear(health, condition);
	return &health->conditions[condition].messages;
}

static void log_if_new(struct health *health, enum health_condition condition, const char *message)
{
	if ((kinds[condition].flags & NOT_LOGGED) ||
	    strv_contains(standing_messages(health, condition), message))
		return;

	if (kinds[condition].flags & MAY_FLAP) {
		if (log_is_due(&health->logged_since_ns))
			strv_done(&health->logged);
		if (strv_contains(&health->logged, message))
			return;
		strv_add(&health->logged, message);
	}
	log_warning(kinds[condition].topic, "%s", message);
}

void health_set(struct health *health, enum health_condition condition, const struct strv *messages)
{
	CLEANUP(strv_done) struct strv escaped = {};

	for (size_t i = 0; i < messages->n; i++) {
		CLEANUP(freep) char *message = escape(messages->items[i]);

		log_if_new(health, condition, message);
		strv_add(&escaped, message);
	}
	SWAP(health->conditions[condition].messages, escaped);
	health->conditions[condition].set_ns = monotonic_ns();
}

void health_raise(struct health *health, enum health_condition condition, const char *format, ...)
{
	CLEANUP(freep) char *message = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		alloc_fail();
	va_end(arguments);
	health_set(health, condition, &(struct strv){ &message, 1 });
}

void health_list(struct health *health, struct strv *ret)
{
	for (enum health_condition condition = 0; condition < HEALTH_CONDITION_COUNT; condition++) {
		const struct strv *messages = standing_messages(health, condition);

		for (size_t i = 0; i < messages->n; i++)
			strv_add(ret, messages->items[i]);
	}
}

const char *health_failure(const struct health *health)
{
	for (enum health_condition condition = 0; condition < HEALTH_CONDITION_COUNT; condition++)
		if ((kinds[condition].flags & IS_FAILURE) &&
		    health->conditions[condition].messages.n)
			return health->conditions[condition].messages.items[0];
	return NULL;
}
