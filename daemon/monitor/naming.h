/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/state.h"

/* Gives containers their names, jobs and labels, as the runtimes' files turn up. */
struct naming;

/* Comes before the first scan. Returns 0 or a negative errno. */
MUST_CHECK int naming_new(struct monitor *monitor, struct event_base *base,
			  const struct monitor_options *options, struct naming **ret);
/* Comes after the last container has been dropped. */
void naming_free(struct naming *naming);

/* For a container that has just been put into the table. Returns 0 or -ENOMEM. */
MUST_CHECK int naming_add(struct naming *naming, struct container *container,
			  const struct container_identity *identity);

/* For one that leaves the table's live part. It keeps its names, and may still get them. */
void naming_remove(struct naming *naming, struct container *container);
