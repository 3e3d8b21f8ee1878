/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

/* $TMPDIR, or else /var/tmp, since /tmp is often held in memory. */
const char *tempfile_folder(void);

/* Makes a file there that has no name. Returns 0 or a negative errno. */
MUST_CHECK int tempfile_open(int *ret_fd);
