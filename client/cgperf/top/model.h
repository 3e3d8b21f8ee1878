/* SPDX-License-Identifier: MIT */
/* The latest snapshot as rows for the host, containers, pods and jobs, each with its history. */
#pragma once

#include "client/cgperf/common/columns.h"
#include "client/cgperf/common/shares.h"
#include "lib/detector/incident_log.h"

/* History fills the widest bar chart that the table draws: a minute, at the default interval. */
#define MODEL_HISTORY 60
/* An exited container stays for this many snapshots, which is long enough to be noticed. */
#define MODEL_EXIT_SNAPSHOTS 5

enum model_grouping {
	MODEL_BY_CONTAINER,
	MODEL_BY_POD,
	MODEL_BY_JOB,
	MODEL_N_GROUPINGS
};

/* It does no I/O and reads no clock. What it lends is valid until it next changes. */
struct model;

/* The host, a container or a group. Only the model writes to it. */
struct model_row {
	char *key; /* stays the same for as long as the row exists */
	char *title;
	enum model_grouping kind;
	const Cgperf__V1__Container *container; /* empty for a group */

	struct model_row *groups[MODEL_N_GROUPINGS];	     /* that a container is in */
	struct model_row *members, *next[MODEL_N_GROUPINGS]; /* for MODEL_FOR_EACH_MEMBER */
	size_t n_members;				     /* that have not exited */

	bool exited;
	bool is_average; /* Its rates cover much more than the time since the last snapshot. */
	bool is_victim, is_suspect; /* in an open incident */

	/* Only the model reads the rest. */
	struct model_row *parent;
	uint64_t seen;			 /* the number of the last snapshot that had news of it */
	uint64_t recorded;		 /* the last step that its history has */
	float history[2][MODEL_HISTORY]; /* of CPUS and CPI */
	UT_hash_handle hh, by_id;
};

#define MODEL_FOR_EACH_MEMBER(member, group)                            \
	for (const struct model_row *member = (group)->members; member; \
	     member = member->next[(group)->kind])

/* What the model knows beside its rows. */
struct model_summary {
	const Cgperf__V1__Snapshot *snapshot; /* the latest, or NULL before the first */
	uint64_t n_snapshots;
	uint64_t span_ns; /* that the latest snapshot's rates cover */
	size_t n_rows, n_live[MODEL_N_GROUPINGS], n_exited;
	bool has_cpi; /* in any snapshot so far */
};

struct model *model_new(void);
void model_free(struct model *model);
DEFINE_CLEANUP(struct model *, model_free)

/* Forgets all snapshots. */
void model_clear(struct model *model);

/* Adds the next snapshot and takes it over. History gets a gap for those missed before it. */
void model_add(struct model *model, Cgperf__V1__Snapshot *snapshot, uint64_t n_missed);

/* Does the same with a copy. */
void model_add_copy(struct model *model, const Cgperf__V1__Snapshot *snapshot);

/* Keeps exited containers out of groups, for snapshots that list exits from before their window. */
void model_leave_exited_ungrouped(struct model *model);

/* Marks the victim and the first suspect of each open incident, and their groups. */
void model_mark_incidents(struct model *model, const struct incident_log *log);

const struct model_summary *model_summary(const struct model *model);

/* Returns the row after this one, or NULL. Given NULL it returns the first, which is the host. */
const struct model_row *model_next_row(const struct model *model, const struct model_row *row);
const struct model_row *model_find_row(const struct model *model, const char *key);

/*
 * Returns a row's cell. A group's rates and ratios come from its members' summed counts. Its gauges
 * are those of its live members, and its totals include the exited ones that are still shown.
 * Nothing counts twice, not even a limit that members inherit, and a value that any member lacks is
 * missing.
 */
struct column_cell model_cell(const struct model *model, const struct model_row *row,
			      const struct column *column);

/* Returns the shares of a row's WAIT, largest first, for shares_done(). */
struct shares model_shares(const struct model *model, const struct model_row *row);

/* Returns COLUMN_CPUS or COLUMN_CPI as it was fewer than MODEL_HISTORY snapshots ago, or NAN. */
double model_past(const struct model *model, const struct model_row *row, enum column_kind kind,
		  size_t age);

/* Tells whether a member's figures are already part of another member's. */
bool model_is_inside_member(const struct model_row *member, const struct model_row *group);

/* Tells whether some of a row's figures also count for a container that is not in the row. */
bool model_is_nested(const struct model_row *row);

/* Returns "container", "pod" or "job". */
const char *model_grouping_name(enum model_grouping grouping);
/* Returns the same in upper case, as the title of the first column. */
const char *model_grouping_title(enum model_grouping grouping);
