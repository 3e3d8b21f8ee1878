/* SPDX-License-Identifier: MIT */
/* Asks the container while there is one, since its names may come late, and keeps a copy after. */
#include "daemon/monitor/neighbour.h"

#include "daemon/monitor/describe.h"

static void hash_job(struct neighbour *neighbour)
{
	CLEANUP(arena_done) struct arena arena = {};
	const char *job = neighbour_identity(neighbour, &arena).job;

	neighbour->job_hash = 0;
	if (!job)
		return;
	HASH_VALUE(job, strlen(job), neighbour->job_hash);
	neighbour->job_hash |= 1;
}

struct neighbour *neighbour_new(const struct container *container)
{
	struct neighbour *neighbour = xmalloc(sizeof(*neighbour));

	*neighbour = (struct neighbour){ 1, .revision = describe_revision(container),
					 .container = container };
	hash_job(neighbour);
	return neighbour;
}

void neighbour_update(struct neighbour *neighbour)
{
	unsigned revision = describe_revision(neighbour->container);

	if (TAKE(neighbour->revision, revision) != revision)
		hash_job(neighbour);
}

void neighbour_detach(struct neighbour *neighbour)
{
	CLEANUP(arena_done) struct arena arena = {};
	struct neighbour_identity identity = neighbour_identity(neighbour, &arena);

	neighbour->id = xstrdup(identity.id);
	neighbour->name = identity.name ? xstrdup(identity.name) : NULL;
	neighbour->job = identity.job ? xstrdup(identity.job) : NULL;
	neighbour->container = NULL;
	hash_job(neighbour);
	neighbour_unref(neighbour);
}

void neighbour_free(struct neighbour *neighbour)
{
	free(neighbour->id);
	free(neighbour->name);
	free(neighbour->job);
	free(neighbour);
}

struct neighbour_identity neighbour_identity(const struct neighbour *neighbour, struct arena *arena)
{
	const struct container *container = neighbour->container;

	if (!container)
		return (struct neighbour_identity){ neighbour->id, neighbour->name,
						    neighbour->job };
	return (struct neighbour_identity){ container->id, container_name(container),
					    describe_job(container, arena) };
}
