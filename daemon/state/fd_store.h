/* SPDX-License-Identifier: MIT */
/* systemd's descriptor store, in which the engine outlasts the daemon. */
#pragma once

#include "lib/perf/handover.h"

/*
 * Takes all that systemd has passed, and sorts out the stored descriptors. `put` stays NULL if
 * there is no store. Returns how many others there are, and gives the first of those.
 */
int fd_store_init(struct handover_store *store, int *ret_other_fd);

/* Waits until systemd has taken all, and leaves that to it. */
void fd_store_done(struct handover_store *store);
