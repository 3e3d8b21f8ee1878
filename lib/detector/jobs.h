/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/cusum.h"
#include "lib/util/problem.h"

/*
 * Past this many, the job that ran longest ago is forgotten. Tenants can make up jobs without end,
 * so theirs go first while they are more than their share.
 */
#define MAX_JOBS 4096
#define TENANTS_SHARE_OF_JOBS (MAX_JOBS / 4)

enum named_by {
	NAMED_BY_HOST,
	NAMED_BY_TENANT,
	N_NAMERS
};

/* Each job's norms on this host, which outlive its containers. Starts out zeroed. */
struct jobs {
	struct job *by_name, *by_age[N_NAMERS];
	size_t n_tenants_jobs;
	char *cpu_model; /* that the norms of efficiency were learned on */
};

void jobs_done(struct jobs *jobs);

/* Forgets the norms of efficiency if they are of another model. Returns 0 or -ENOMEM. */
MUST_CHECK int jobs_set_cpu_model(struct jobs *jobs, const char *cpu_model);

/* NULL if there is none. */
const struct norm *jobs_find(const struct jobs *jobs, const char *name, enum harm harm);

/* Moves the job's norm towards that of one of its containers. Returns 0 or -ENOMEM. */
MUST_CHECK int jobs_learn(struct jobs *jobs, const char *name, enum harm harm,
			  const struct norm *norm, float seconds);

/* As detector_save() and detector_load(). Norms of efficiency by another measure are left out. */
MUST_CHECK int jobs_save(const struct jobs *jobs, const char *measure, char **ret);
MUST_CHECK int jobs_load(struct jobs *jobs, const char *measure, const char *text, size_t size,
			 struct problem *why);

/*
 * Of two sound texts, whether the newer is for other events or another CPU model, and so lacks the
 * older's norms of efficiency. The tag is the same for all texts with the older's events and model.
 */
bool jobs_would_drop(const char *older, const char *newer, unsigned long *ret_tag);
