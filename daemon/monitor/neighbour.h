/* SPDX-License-Identifier: MIT */
/*
 * Names a container behind which others have waited, for as long as their histories need that.
 * They cannot hold the container itself, since two that wait behind each other would never be
 * freed.
 */
#pragma once

#include "daemon/discovery/container.h"
#include "lib/util/arena.h"

struct neighbour {
	unsigned references;
	unsigned position;	     /* a hint: where the latest sum that took it has put it */
	unsigned job_hash, revision; /* as of neighbour_update(); the first is 0 without a job */
	const struct container *container; /* NULL once that has been freed */
	char *id, *name, *job;		   /* are copied from it then */
};

struct neighbour_identity {
	const char *id, *name, *job; /* the last two may be NULL */
};

/* Makes a neighbour with one reference, which is the container's. */
struct neighbour *neighbour_new(const struct container *container);

/* Follows a change of its container's job. */
void neighbour_update(struct neighbour *neighbour);

/* Copies the identity of a container that is being freed, and drops that one's reference. */
void neighbour_detach(struct neighbour *neighbour);

void neighbour_free(struct neighbour *neighbour);

/* These two take NULL as well. */
static inline struct neighbour *neighbour_ref(struct neighbour *neighbour)
{
	if (neighbour)
		neighbour->references++;
	return neighbour;
}

static inline void neighbour_unref(struct neighbour *neighbour)
{
	if (neighbour && --neighbour->references == 0)
		neighbour_free(neighbour);
}

/* The strings are valid until the loop runs again, and for no longer than the arena. */
struct neighbour_identity neighbour_identity(const struct neighbour *neighbour,
					     struct arena *arena);

static inline const char *neighbour_id(const struct neighbour *neighbour)
{
	return neighbour->container ? neighbour->container->id : neighbour->id;
}
