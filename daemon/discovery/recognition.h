/* SPDX-License-Identifier: MIT */
/* Recognises containers by the paths that runtimes give their cgroups. */
#pragma once

#include <limits.h>

#include "daemon/discovery/runtime_folders.h"

/* Globs for the ids that runtimes use. */
#define RECOGNITION_HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define RECOGNITION_HEX8 RECOGNITION_HEX4 RECOGNITION_HEX4
#define RECOGNITION_UUID(hyphen)                                                                 \
	RECOGNITION_HEX8 hyphen RECOGNITION_HEX4 hyphen RECOGNITION_HEX4 hyphen RECOGNITION_HEX4 \
		hyphen RECOGNITION_HEX4 RECOGNITION_HEX8
#define RECOGNITION_UUID_LENGTH 36
#define RECOGNITION_ID_DIGITS 64

/* What a cgroup's path says about the container in it. */
struct recognition {
	const char *runtime; /* static */
	char id[NAME_MAX + 1];
	char pod_uid[RECOGNITION_UUID_LENGTH + 1]; /* empty outside a pod */
	const char *qos;			   /* static; NULL outside a pod */
	char namespace[NAME_MAX + 1]; /* containerd's, if the path has it; else empty */
	bool is_overhead; /* It has a sandbox's work outside its containers, and no id of its own.
			   */
};

/*
 * Returns whether a runtime would keep a container in this cgroup. Some layouts show only in the
 * runtimes' files, which are looked for unless folders is NULL.
 */
bool recognition_from_cgroup(const char *cgroup, struct runtime_folders *folders,
			     struct recognition *ret);

/*
 * Returns whether this is a pod's cgroup, one below it, or conmon's. Unless it is a container's,
 * any tasks in it are the pod's overhead, as which it is then recognised.
 */
bool recognition_as_pod_overhead(const char *cgroup, struct recognition *ret);

/* Returns whether the cgroup's name is just an id of 64 digits. */
bool recognition_ends_in_id(const char *cgroup);

/* Returns whether this is a pod's own cgroup. */
bool recognition_is_pod(const char *cgroup);

/* Returns whether containerd made this cgroup inside that of the service that runs containerd. */
bool recognition_is_made_by_containerd(const char *cgroup);

/* Returns whether the cgroup lies below the slice of a user, and gives that user. */
bool recognition_find_user(const char *cgroup, uid_t *ret);

/* Returns whether the cgroup lies below a user.slice, where users choose the names. */
bool recognition_is_below_user_slice(const char *cgroup);
