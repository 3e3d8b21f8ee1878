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

/*
 * Permanently drops every capability that the running daemon does not need. What counting needs
 * depends on the kernel, so the monitor is tried without each optional capability in turn. If it
 * cannot count even with all of them, none is kept. Capabilities belong to a thread, so call this
 * while there is only one. Returns 0 or a negative errno.
 */
MUST_CHECK int service_drop_privileges(struct monitor *monitor);
