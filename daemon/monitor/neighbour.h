/* SPDX-License-Identifier: MIT */
/*
 * Names a container behind which others have waited, for as long as their histories need that.
 * They cannot hold the container itself, since two that wait behind each other would never be
 * freed.
 */
#pragma once

#include "daemon/discovery/container.h"
#include "lib/util/arena.h"

struct neighbour;

struct neighbour_identity {
	const char *id, *name, *job; /* the last two may be NULL */
};

/* Makes a neighbour with one reference, which is the container's. */
struct neighbour *neighbour_new(const struct container *container);

/* Copies the identity of a container that is being freed, and drops that one's reference. */
void neighbour_detach(struct neighbour *neighbour);

struct neighbour *neighbour_ref(struct neighbour *neighbour);
void neighbour_unref(struct neighbour *neighbour);

/* The strings are valid until the loop runs again, and for no longer than the arena. */
struct neighbour_identity neighbour_identity(const struct neighbour *neighbour,
					     struct arena *arena);

/* Whether its container exited so long ago that it has been freed. */
bool neighbour_is_gone(const struct neighbour *neighbour);
