/* SPDX-License-Identifier: MIT */
/* Gives containers their names, jobs and labels. A thread reads the files, so no call blocks. */
#pragma once

#include "daemon/discovery/container_table.h"
#include "daemon/discovery/name_lookup.h"

struct event_base;
struct naming;

/* Borrows the table. Call it before the first scan. Returns 0 or a negative errno. */
MUST_CHECK int naming_new(struct event_base *base, struct container_table *table,
			  const struct name_lookup_roots *roots, struct naming **ret);

/* Call it after naming_stop() for every container. */
void naming_free(struct naming *naming);

/* Begins to look for the names of a container that has just been added to the table. */
void naming_start(struct naming *naming, struct container *container,
		  const struct container_identity *identity);

/* Stops that after one more try, so a container that has just exited may still get its names. */
void naming_stop(struct container *container);

/* Says why the search for a container's name has failed, once it has had the time to succeed. */
enum name_lookup_failure naming_failure(const struct container *container);

/* Returns the next time after now_ns to poll the files of a container that was born at born_ns. */
uint64_t naming_next_poll(uint64_t born_ns, uint64_t now_ns, enum name_lookup_stage stage);
