/* SPDX-License-Identifier: MIT */
#pragma once

#include <limits.h>

#include "common/util.h"

/* What a cgroup's path says of the container in it. */
struct recognition {
	const char *runtime; /* static */
	char id[NAME_MAX + 1];
	char pod_uid[sizeof("01234567-89ab-cdef-0123-456789abcdef")]; /* empty outside a pod */
	const char *qos; /* static; NULL outside a pod */
};

/*
 * Whether a runtime would keep a container in this cgroup. One of containerd's layouts shows only
 * in its files, which are looked for below host_root unless that is NULL.
 */
bool layout_recognise(const char *cgroup, const char *host_root, struct recognition *ret);

/*
 * Whether the host's containerd made this cgroup inside its own service's. The service is a
 * container, but no tenant.
 */
bool layout_is_containerds_own(const char *cgroup);

/* Whether the cgroup lies below a user.slice, where users choose the names. */
bool layout_is_users(const char *cgroup);
