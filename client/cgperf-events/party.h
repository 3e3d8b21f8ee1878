/* SPDX-License-Identifier: MIT */
/* Finds the pod of an incident's victim or suspect. */
#pragma once

#include "lib/util/util.h"

struct party {
	const char *id; /* borrowed */

	/* Empty outside a pod. A static pod has the kubelet's UID, not that of its mirror pod. */
	char pod_uid[37];
	/* Empty unless the pod is known. Both are safe in a URL. */
	char namespace[64], pod[254];

	/* One word of ASCII. A container nested in a pod's container goes by the name of that. */
	char name[1024];
	bool is_nested;
};

/* Takes what an incident says of it, any of which may be NULL. It may ask the daemon for more. */
struct party party_find(const char *socket, const char *id, const char *name, const char *cgroup);
