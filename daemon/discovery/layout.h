/* SPDX-License-Identifier: MIT */
#pragma once

#include <limits.h>

#include "lib/util/util.h"

#define HEX_DIGITS "0123456789abcdef"
#define UUID_LENGTH 36

/* Where containerd keeps NAMESPACE/NAME for each task. */
#define CONTAINERD_TASKS "run/containerd/io.containerd.runtime.v2.task"
#define K3S_TASKS "run/k3s/containerd/io.containerd.runtime.v2.task"

/* What a cgroup's path says of the container in it. */
struct recognition {
	const char *runtime; /* static */
	char id[NAME_MAX + 1];
	char pod_uid[sizeof("01234567-89ab-cdef-0123-456789abcdef")]; /* empty outside a pod */
	const char *qos;	      /* static; NULL outside a pod */
	char namespace[NAME_MAX + 1]; /* containerd's, if the path has it; else empty */
};

/*
 * Whether a runtime would keep a container in this cgroup. One of containerd's layouts shows only
 * in its files, which are looked for below host_root unless that is NULL.
 */
bool layout_recognise(const char *cgroup, const char *host_root, struct recognition *ret);

/* Whether this is containerd's service. The host's is a container, but no tenant. */
bool layout_is_containerd(const char *cgroup);

/* Whether containerd made this cgroup inside its own service's. */
bool layout_is_containerds_own(const char *cgroup);

/* Whether the cgroup lies below a user.slice, where users choose the names. */
bool layout_is_users(const char *cgroup);

/* The last n components of a path, or NULL if no slash stands before them. */
const char *last_components(const char *path, size_t n);

bool starts_with_uuid(const char *text, char hyphen);
