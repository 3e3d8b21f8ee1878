/* SPDX-License-Identifier: MIT */
/* The reader of cgperfd.conf. */
#pragma once

#include "daemon/settings.h"

/*
 * Applies an INI file to an empty config. Returns 0, or a negative errno and why, which names the
 * path and the line.
 */
MUST_CHECK int config_file_read(const char *path, struct config *config, struct problem *why);
