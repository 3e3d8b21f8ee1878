/* SPDX-License-Identifier: MIT */
/* Each job's norms on this host. They outlive its containers, and give a new one its baseline. */
#pragma once

#include "lib/detector/cusum.h"
#include "lib/detector/phases.h"
#include "lib/util/problem.h"
#include "lib/util/tenant_quota.h"

/*
 * Past this many, the job that ran longest ago is evicted. Tenants can make up jobs without end, so
 * while they have more than their share, it is a job of the tenant that has the most.
 */
#define JOB_NORMS_MAX_JOBS 4096
#define JOB_NORMS_TENANT_SHARE (JOB_NORMS_MAX_JOBS / 4)

/* Starts out zeroed. */
struct job_norms {
	struct job_norms_entry *by_name, *by_age;
	struct tenant_quota tenants;
	size_t n_of_tenants;
	char *measure, *cpu_model; /* for which the norms of efficiency hold; NULL until known */
};

void job_norms_done(struct job_norms *jobs);

/* Drops the norms of efficiency if they are for another measure or model. NULL changes nothing. */
void job_norms_set_conditions(struct job_norms *jobs, const char *measure, const char *cpu_model);

/* Returns NULL if there is no such norm, or no name. */
const struct baseline *job_norms_find(const struct job_norms *jobs, const char *name,
				      enum harm harm);

/* Returns the phases that the job's containers share, or NULL while it has no norm. */
struct phases *job_norms_phases(const struct job_norms *jobs, const char *name);

/* Moves the job's norm towards the baseline of one of its containers. The tenant may be NULL. */
void job_norms_learn(struct job_norms *jobs, const char *name, const char *tenant, enum harm harm,
		     const struct baseline *baseline, float seconds);

/* Returns the norms as text, which the caller frees. The measure is used if they have none. */
char *job_norms_save(const struct job_norms *jobs, const char *measure);

/*
 * Replaces the norms with all those in the text, and then sets the measure and the present CPU
 * model as conditions. Returns 0; or changes nothing, and returns why and -EBADMSG if the text is
 * damaged or -EPROTONOSUPPORT if it is of a later version.
 */
MUST_CHECK int job_norms_load(struct job_norms *jobs, const char *measure, const char *text,
			      size_t size, struct problem *why);

/* Returns whether the older table has norms of efficiency that the newer's conditions rule out. */
bool job_norms_would_drop(const struct job_norms *older, const struct job_norms *newer);
