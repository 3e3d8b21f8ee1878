/* SPDX-License-Identifier: MIT */
/* Drops the capabilities that the daemon needs only to start. */
#pragma once

#include "daemon/monitor/monitor.h"

/*
 * Permanently drops every capability that the running daemon does not need. What counting needs
 * depends on the kernel, so the monitor is tried without each optional capability in turn. If it
 * cannot count even with all of them, none is kept. Capabilities belong to a thread, so call this
 * while there is only one. Returns 0 or a negative errno.
 */
MUST_CHECK int privileges_drop(struct monitor *monitor);
