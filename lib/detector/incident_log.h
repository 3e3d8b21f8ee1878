/* SPDX-License-Identifier: MIT */
/*
 * Keeps the latest update on each open incident, and on those that closed last. A reader keeps only
 * the serial that it has reached, so a slow one costs no memory.
 */
#pragma once

#include "lib/util/hash.h"
#include "lib/util/tenant_quota.h"
#include "proto/schema.h"

#define INCIDENT_STATE(name) CGPERF__V1__INCIDENT__STATE__##name

#define INCIDENT_LOG_MAX_CLOSED 1000

/*
 * In a full log, the owner with the most closed incidents gives up its oldest, if it has more than
 * this. Otherwise the oldest of all goes, so that many past owners leave room for a present one.
 */
#define INCIDENT_LOG_OWNER_CLOSED 100

/* Above every value of Harm and of Cause. */
#define INCIDENT_LOG_KINDS 16

struct incident_log_entry {
	Cgperf__V1__Incident *incident;
	uint64_t serial;		 /* counts the updates on all incidents, from 1 */
	struct tenant_quota_entry quota; /* once it is closed */
	struct incident_log_entry *prev, *next;
	UT_hash_handle hh;
};

/* Starts out zeroed. */
struct incident_log {
	struct incident_log_entry *entries; /* by serial */
	struct incident_log_entry *by_id;
	struct tenant_quota owners; /* see tenant_quota_owner() */
	size_t n_open, n_closed;
	size_t extra_closed;	   /* to keep beyond INCIDENT_LOG_MAX_CLOSED */
	uint64_t serial;	   /* of the latest update */
	uint64_t forgotten_serial; /* of the latest update that was evicted */

	/* By harm and cause: how often an incident has opened with them, or changed to them. */
	uint64_t verdicts[INCIDENT_LOG_KINDS][INCIDENT_LOG_KINDS];
};

static inline bool incident_is_open(const Cgperf__V1__Incident *incident)
{
	return incident->state != INCIDENT_STATE(CLOSED);
}

/* Copies an update into the log. Returns 0, or -EINVAL if it has no id. */
int incident_log_add(struct incident_log *log, const Cgperf__V1__Incident *incident);

/* Replaces the figures of an open incident. That is no update, so only new readers will see it. */
void incident_log_refresh(struct incident_log *log, const Cgperf__V1__Incident *incident);

/* Closes, as interrupted, the open incidents whose latest update is no later than the serial. */
void incident_log_interrupt(struct incident_log *log, uint64_t serial, uint64_t time_ns);

/* These return NULL if there is none. The result is valid until the log next changes. */
const Cgperf__V1__Incident *incident_log_find(const struct incident_log *log, const char *id);
const struct incident_log_entry *incident_log_after(const struct incident_log *log,
						    uint64_t serial);

/* Leaves the log empty and fit for use. */
void incident_log_done(struct incident_log *log);

/* Returns a deep copy, to be freed with incident_message_free(). */
Cgperf__V1__Incident *incident_message_copy(const Cgperf__V1__Incident *incident);
void incident_message_free(Cgperf__V1__Incident *incident);
DEFINE_CLEANUP(Cgperf__V1__Incident *, incident_message_free)

/* Returns a value's name in the schema, given its field: "state", "harm" or "cause". */
const char *incident_enum_name(const char *field, int value);
