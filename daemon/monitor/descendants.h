/* SPDX-License-Identifier: MIT */
/* Adds to a container's usage the totals that the kernel counts only in the cgroups below it. */
#pragma once

#include "daemon/monitor/relatives.h"

/* What was last read below one container, so that its totals do not fall when a child goes. */
struct descendants;

void descendants_free(struct descendants *descendants);

/*
 * Completes the throttling and the OOM kills of a usage, which usage_read() has given for the same
 * fields. The node is NULL for a cgroup that is gone. *kept stays NULL until it has a child.
 */
void descendants_read(struct usage_reader *reader, const struct cgroup_node *node,
		      usage_fields fields, struct descendants **kept, struct usage *usage);
