/* SPDX-License-Identifier: MIT */
/* A user of the host, and a safe way to read the files that such a user controls. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "lib/util/util.h"

struct host_user {
	uid_t uid;
	char name[NAME_MAX + 1]; /* the uid's digits if it is unknown */
	char home[PATH_MAX];	 /* as the host sees it; empty if it is unknown */
	const char *host_root;	 /* borrowed */
};

/* Looks in the host's /etc/passwd, and then for the owner of a folder in /home. May block. */
void host_user_find(const char *host_root, uid_t uid, struct host_user *ret);

/*
 * Reads a file as io_job_read_file() does. Unless the user is NULL, it returns -EPERM for a file
 * that is neither that user's nor in that user's home, since a link can lead anywhere.
 */
MUST_CHECK int host_user_read_file(const struct host_user *user, const char *path, size_t max_bytes,
				   char **ret);
