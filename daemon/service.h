/* SPDX-License-Identifier: MIT */
/* The running daemon: it starts and stops the parts, handles signals and notifies systemd. */
#pragma once

#include "daemon/config.h"

/*
 * Runs the daemon until SIGTERM or SIGINT, and leaves those signals and SIGHUP blocked. Returns 0,
 * or a negative errno and why. -ENOTRECOVERABLE means that a setting is wrong for this host.
 */
MUST_CHECK int service_run(const struct config_args *args, const struct config *config,
			   struct problem *why);
