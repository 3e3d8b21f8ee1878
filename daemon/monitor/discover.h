/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/monitor/state.h"

/* Turns the nodes of the cgroup tree into containers and tallies. */

/* What one tenant may have below it. Past that, cgroups count only for the tenant itself. */
#define TENANT_MAX_CONTAINERS 1024
#define TENANT_MAX_CGROUPS 2048

/* Refusals of a container, beside the errors of engine_track(). */
#define REFUSED_TABLE_FULL (-E2BIG)
#define REFUSED_TENANT_FULL (-EDQUOT)
/* No trouble: it is new, and a runtime's files may yet show that it is a container. */
#define REFUSED_FOR_NOW (-EINPROGRESS)

struct tree_callbacks discover_callbacks(struct monitor *monitor);

/* Decides anew for every cgroup, after the globs have changed. */
void discover_review(struct monitor *monitor);

/* Tries again what was refused, in turn, for a slice or two. */
void discover_retry(struct monitor *monitor);

/* Lets go of every place, before the tree is freed. */
void discover_done(struct monitor *monitor);
