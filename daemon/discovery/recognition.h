/* SPDX-License-Identifier: MIT */
/* Recognises containers by the paths that runtimes give their cgroups. */
#pragma once

#include <limits.h>

#include "lib/util/util.h"

/* Globs for the ids that runtimes use. */
#define RECOGNITION_HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define RECOGNITION_HEX8 RECOGNITION_HEX4 RECOGNITION_HEX4
#define RECOGNITION_UUID(hyphen)                                                                 \
	RECOGNITION_HEX8 hyphen RECOGNITION_HEX4 hyphen RECOGNITION_HEX4 hyphen RECOGNITION_HEX4 \
		hyphen RECOGNITION_HEX4 RECOGNITION_HEX8
#define RECOGNITION_UUID_LENGTH 36

/* The directories in which containerd keeps a bundle, NAMESPACE/NAME, for each task. */
#define RECOGNITION_CONTAINERD_TASKS "run/containerd/io.containerd.runtime.v2.task"
#define RECOGNITION_K3S_TASKS "run/k3s/containerd/io.containerd.runtime.v2.task"

/* What a cgroup's path says about the container in it. */
struct recognition {
	const char *runtime; /* static */
	char id[NAME_MAX + 1];
	char pod_uid[RECOGNITION_UUID_LENGTH + 1]; /* empty outside a pod */
	const char *qos;			   /* static; NULL outside a pod */
	char namespace[NAME_MAX + 1]; /* containerd's, if the path has it; else empty */
};

/*
 * Returns whether a runtime would keep a container in this cgroup. One of containerd's layouts
 * shows only in its files, which are looked for below host_root unless that is NULL.
 */
bool recognition_from_cgroup(const char *cgroup, const char *host_root, struct recognition *ret);

/* Returns whether this is containerd's service. The host's is a container, but not a tenant. */
bool recognition_is_containerd_service(const char *cgroup);

/* Returns whether containerd made this cgroup inside that of its own service. */
bool recognition_is_made_by_containerd(const char *cgroup);

/* Returns whether the cgroup lies below a user.slice, where users choose the names. */
bool recognition_is_below_user_slice(const char *cgroup);
