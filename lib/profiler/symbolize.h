/* SPDX-License-Identifier: MIT */
/* Turns the sampled addresses of all binaries into named frames. */
#pragma once

#include "lib/profiler/binaries.h"

/*
 * Adds a frame to the profile for each site, and sets the site's `frame`. No site may be added
 * afterwards. Returns false if there are kernel frames and none of them could be named.
 */
bool symbolize_binaries(struct binaries *binaries, struct profile *profile);
