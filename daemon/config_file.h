/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/settings.h"

/*
 * Applies an INI file to a fresh config. Returns 0, or a negative errno and why, which starts with
 * the path and the line.
 */
MUST_CHECK int config_file_read(const char *path, struct config *config, struct problem *why);
