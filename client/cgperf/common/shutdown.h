/* SPDX-License-Identifier: MIT */
/* Lets a subcommand that runs until it is interrupted finish what it is writing. */
#pragma once

#include "lib/util/util.h"

/*
 * Makes SIGINT, SIGTERM and SIGHUP request a shutdown. If the process is still there some seconds
 * later, it ends with a message and EXIT_FAILURE.
 */
void shutdown_catch_signals(void);

bool shutdown_requested(void);

/*
 * Waits until fd, unless it is -1, is readable, a shutdown is requested, or the time has passed.
 * Returns true in the last case.
 */
bool shutdown_wait(int fd, uint64_t timeout_ns);

/*
 * For a subcommand that takes signals in its own loop: blocks those three and a list of others,
 * which ends with 0. Returns a descriptor that is readable while one is pending, or -1 and errno.
 */
int shutdown_signal_fd(const int *others);
/* Takes a pending signal from that descriptor, or returns 0. */
int shutdown_next_signal(int fd);
/* Unblocks every signal but this one, which may be 0 for none. */
void shutdown_block_only(int signal);
