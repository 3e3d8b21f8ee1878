/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/discovery/layout.h"
#include "daemon/discovery/names.h"

/* How each kind of container is called, and what its replicas have in common. */

/* Stands for a pod's sandbox, as in the kubelet. No container of a pod can have capitals. */
#define SANDBOX_NAME "POD"

/* Starts a draft with all that the cgroup's path tells. */
void draft_from_path(const struct recognition *recognition, struct draft *ret);

/*
 * Each of these adds to a draft. It returns false and adds nothing if a part is NULL or empty, or
 * holds a slash, with which one kind of name could pass for another.
 */
bool draft_plain(struct draft *draft, const char *name);
bool draft_task(struct draft *draft, const char *namespace, const char *name);
bool draft_pod(struct draft *draft, const char *namespace, const char *pod, const char *container);
bool draft_executor(struct draft *draft, const char *framework, const char *executor);

/* These two go by labels, which an image can bring along. So they set the job, never the name. */
bool draft_compose(struct draft *draft, const char *project, const char *service);
bool draft_ecs(struct draft *draft, const char *family, const char *container);
