/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/config.h"

/*
 * Runs the daemon until SIGTERM or SIGINT: the event loop, signals, and what it tells systemd.
 * Returns 0, or a negative errno and why: -ENOTRECOVERABLE for a setting that is wrong for this
 * host.
 */
MUST_CHECK int service_run(const struct command_line *line, const struct config *config,
			   struct problem *why);
