/* SPDX-License-Identifier: MIT */
/* Finds the limits that a container's tasks meet, at whichever level they are set. */
#pragma once

#include "daemon/monitor/relatives.h"

/* Returns those of the fields that ancestors have to be read for, to find a container's limits. */
usage_fields limits_of_ancestors(usage_fields fields, const struct usage *own);

/*
 * Tightens the limits in a usage, which usage_read() has given for the same fields, by those of the
 * cgroups below the node that hold its tasks, and by those of its ancestors.
 */
void limits_read(struct usage_reader *reader, const struct cgroup_node *node, usage_fields fields,
		 struct relatives *ancestors, struct usage *usage);
