/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/hash.h"
#include "lib/util/util.h"
#include "proto/schema.h"

#define INCIDENT_STATE(name) CGPERF__V1__INCIDENT__STATE__##name

#define INCIDENT_LOG_MAX_CLOSED 1000

/* Above every value of Harm and of Cause. */
#define INCIDENT_LOG_KINDS 16

/* The latest word on one incident. */
struct incident_log_entry {
	Cgperf__V1__Incident *incident;
	uint64_t serial; /* counts the words on all incidents, from 1 */
	struct incident_log_entry *prev, *next;
	struct incident_log_entry *next_closed, *prev_closed;
	UT_hash_handle hh;
};

/*
 * The open incidents, and those that closed last. A reader keeps only the serial that it has got
 * to, so a slow one costs no memory. Starts out zeroed.
 */
struct incident_log {
	struct incident_log_entry *entries; /* by serial */
	struct incident_log_entry *by_id, *closed;
	size_t n_open, n_closed;
	size_t extra_closed;	   /* to keep beyond INCIDENT_LOG_MAX_CLOSED */
	uint64_t serial;	   /* of the latest word */
	uint64_t forgotten_serial; /* of the latest word that has made way for other incidents */

	/* By harm and cause: how often an incident has opened with them, or changed to them. */
	uint64_t verdicts[INCIDENT_LOG_KINDS][INCIDENT_LOG_KINDS];
};

static inline bool incident_is_open(const Cgperf__V1__Incident *incident)
{
	return incident->state != INCIDENT_STATE(CLOSED);
}

/* Copies the word. Returns 0, -EINVAL if it has no id, or -ENOMEM; even then an incident closes. */
MUST_CHECK int incident_log_add(struct incident_log *incident_log,
				const Cgperf__V1__Incident *incident);

/* Closes, as interrupted, the open incidents whose latest word is no later than the serial. */
void incident_log_interrupt(struct incident_log *incident_log, uint64_t serial, uint64_t time_ns);

/* What these give is valid until the board next changes. NULL if there is none. */
const Cgperf__V1__Incident *incident_log_find(const struct incident_log *incident_log,
					      const char *id);
const struct incident_log_entry *incident_log_after(const struct incident_log *incident_log,
						    uint64_t serial);

/* Leaves it empty, and fit for use. */
void incident_log_done(struct incident_log *incident_log);

/* Free it with incident_message_free(). NULL if out of memory. */
Cgperf__V1__Incident *incident_message_copy(const Cgperf__V1__Incident *incident);
void incident_message_free(Cgperf__V1__Incident *incident);
DEFINE_CLEANUP(Cgperf__V1__Incident *, incident_message_free)

/* A value's name in the schema, given the name of its field: "state", "harm" or "cause". */
const char *incident_enum_name(const char *field, int value);
