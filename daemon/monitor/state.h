/* SPDX-License-Identifier: MIT */
#pragma once

/* What the files of this folder share. Other folders see only monitor.h, batch.h and status.h. */

#include "daemon/monitor/monitor.h"
#include "daemon/monitor/select.h"
#include "lib/cgroup/tree.h"

/* What is known of a node of the tree, for as long as its cgroup exists. */
struct place {
	struct cgroup_node *node;
	uint64_t ids[MAX_HIERARCHIES]; /* the node's, and those that it has lost */

	bool spent;	   /* it has lost its directory that counts, and only others linger */
	uint64_t seen_ns;  /* when it was first seen; 0 if it is older than the daemon */
	bool is_container; /* even if it is outside the root, or there was no room for it */
	struct container *container; /* the table holds the reference */
	size_t containers_below;
	struct engine_totals *totals;
	unsigned roles; /* of the tally */

	int refusal; /* why it lacks the container or the tally that it should have; or 0 */
	struct place **refused_in; /* the list that it is then in */
	struct place *prev, *next;
	struct place *lodger_prev, *lodger_next;

	/* Its own throttling, read once a batch for all containers below it. */
	struct {
		uint64_t read_ns, value;
		int error;
	} throttled;
};

/* A count that should stay still, and when it last did not. */
struct mishaps {
	uint64_t n;
	uint64_t last_ns;
};

struct monitor {
	char *root;
	char *host_root;
	struct strv match;
	uint64_t interval_ns;

	struct mounts mounts;
	struct event_list events;
	struct engine *engine;
	struct cgroup_tree *tree;
	struct usage_reader reader;
	char *cpu_model; /* or NULL */

	struct naming *naming;
	struct table table;
	struct container *host;
	struct place *refused[2]; /* the second for those below tenants, which hold up no others */
	struct place *lodgers;	  /* of the containers below tenants, newest first */
	/* Spares searches: no tenant with room to give has more. [true] is for descriptors. */
	size_t most_lodgers[2];

	struct cursor *cursors;
	struct timeline timeline;
	struct tick {
		uint64_t at_ns;		  /* 0 between ticks */
		struct selection waiting; /* for their CPU time to be read */
		size_t next;
		uint64_t trimmed_ns;
		struct selection holding; /* busy ones, which keep their files open */
	} tick;

	struct health *conditions;
	struct work_queue *work_queue;
	struct monitor_health {
		uint64_t started_ns;
		uint64_t ticks, failed_ticks;
		int tick_error; /* of the last */
		uint64_t last_success_ns;
		uint64_t last_batch_ns;
		struct mishaps overflows, missed_births;
		uint64_t charges, charges_at_ns;
		double charges_per_second;
		struct cpu_mark {
			uint64_t at_ns, cpu_ns;
		} older, newer; /* of the daemon's own CPU time */
		struct problem notice;
		struct strv warnings;
		struct strv logged; /* those of late, whether or not they still stand */
		uint64_t logged_since_ns;
	} health;

	struct event *on_tree, *on_hotplug, *on_tick, *on_tidy, *on_work;
	int hotplug_fd;
	bool tidy_due;
	uint64_t tidy_ticket;
	unsigned tidies;
};
