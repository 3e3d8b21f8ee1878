/* SPDX-License-Identifier: MIT */
/* Finds the host's files below host-root. */
#pragma once

#include <glob.h>

/*
 * Returns where this process finds a path of the host, which need not exist. An absolute link in
 * it, such as /var/run, stays below the root. The caller frees the result.
 */
char *host_path_resolve(const char *host_root, const char *path);

/* Lists what fits a glob, which may have braces, below a folder whose name is taken as it is. */
void host_path_glob(const char *folder, const char *pattern, glob_t *ret);
