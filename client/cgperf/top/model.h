/* SPDX-License-Identifier: MIT */
/* The latest snapshot as rows, with what top remembers of those before. No I/O and no clock. */
#pragma once

#include "client/cgperf/common/columns.h"
#include "lib/util/hash.h"

/* In snapshots: how far history goes back, and how long an exited container stays. */
#define MODEL_HISTORY 60
#define MODEL_EXIT_SNAPSHOTS 5

enum model_grouping {
	MODEL_BY_CONTAINER,
	MODEL_BY_POD,
	MODEL_BY_JOB,
	MODEL_N_GROUPINGS
};
enum model_series {
	MODEL_CPI,
	MODEL_CPUS,
	MODEL_N_SERIES
};

/* In an open incident. One that is both is a suspect. */
enum model_mark {
	ROLE_NONE,
	ROLE_SLOWED,
	ROLE_SUSPECT,
};

/* "container", "pod" or "job". */
const char *model_grouping_name(enum model_grouping grouping);

/* The host, a container, or a group. What it points to is valid until the model next changes. */
struct model_row {
	char *key; /* stays the same for as long as the row does */
	char *title;
	enum model_grouping kind;
	const struct cgperf_record *record; /* NULL for a group */

	struct model_row *parent;
	struct model_row *groups[MODEL_N_GROUPINGS];
	struct model_row *next[MODEL_N_GROUPINGS]; /* member of each of its groups */
	struct model_row *members;
	size_t n_members; /* those that have not exited */

	enum model_mark role;
	bool exited;
	bool is_average;   /* its rates cover much more than the time since the last snapshot */
	uint64_t seen;	   /* the last snapshot that had news of it */
	uint64_t recorded; /* the last step that history has */
	float history[MODEL_N_SERIES][MODEL_HISTORY];

	UT_hash_handle hh, by_id;
};

/* Starts out zeroed. */
struct model {
	const struct cgperf_record *snapshot; /* NULL until the first */
	struct model_row *rows;		      /* a hash table by key, which includes the host */
	struct model_row *host;
	struct model_row
		*exits; /* the same for the exits that the snapshot lists: only key and seen */
	size_t counts[MODEL_N_GROUPINGS], n_exited;

	uint64_t span_ns;   /* what the latest snapshot's rates cover */
	bool is_whole_life; /* which is all the time since counting began */
	bool has_cpi;	    /* in any snapshot so far */

	uint64_t n_snapshots;
	uint64_t step; /* of history: also counts the snapshots that were missed */
	struct cgperf_reply *replies[MODEL_EXIT_SNAPSHOTS];
};

/* Takes over the reply. Returns 0, or -ENOMEM, after which only model_done() may be called. */
MUST_CHECK int model_add(struct model *model, struct cgperf_reply *reply);
/* Leaves a gap in history, for snapshots that were missed. */
void model_skip(struct model *model, uint64_t n);
/* Leaves it empty, and fit for use. */
void model_done(struct model *model);

/*
 * A group's rates and ratios come from its members' summed counts. Its gauges are those of its live
 * members, and its totals also of the exited ones that linger. Nothing counts twice, and a value
 * that any member lacks is missing.
 */
struct column_cell model_cell(const struct model *model, const struct model_row *row,
			      const struct column *column);

/* Whether a member's figures are already part of another member's. */
bool model_is_inside_member(const struct model_row *member, const struct model_row *group);

/* Whether some of its figures also count for a container that is not in the row. */
bool model_is_nested(const struct model_row *row);

/* The value of `age` steps ago, which is below MODEL_HISTORY, or NAN. */
double model_past(const struct model *model, const struct model_row *row, enum model_series series,
		  size_t age);
