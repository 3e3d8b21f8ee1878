/* SPDX-License-Identifier: MIT */
/* Opens files that a container controls. */
#pragma once

#include <sys/stat.h>

#include "lib/util/util.h"

/*
 * Only a regular file is ever opened for reading, so a FIFO cannot block and a device is not
 * touched. Each returns a descriptor, -EINVAL for another kind of file, or the error of the open.
 */

/* Opens a path inside a root directory. No symlink or ".." leads out of it. */
MUST_CHECK int untrusted_open(int root_fd, const char *path, struct stat *ret);

/* Opens the target of a link that the kernel makes, such as /proc/PID/map_files/RANGE. */
MUST_CHECK int untrusted_open_link(const char *link, struct stat *ret);
