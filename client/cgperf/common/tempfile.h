/* SPDX-License-Identifier: MIT */
/* Makes temporary files that disappear when they are closed. */
#pragma once

#include "lib/util/util.h"

/* Returns $TMPDIR, or else /var/tmp, since /tmp is often held in memory. */
const char *tempfile_folder(void);

/* Opens a new file in that folder, for reading and writing. Returns NULL and sets errno if not. */
FILE *tempfile_open(void);
