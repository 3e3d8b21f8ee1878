/* SPDX-License-Identifier: MIT */
/* Copies a container's identity into a message, and composes the jobs of nested containers. */
#include "daemon/monitor/describe.h"

#include "lib/util/prefetch.h"

/* No other job has an empty part, so no names that a tenant chooses add up to another's job. */
#define NESTED_JOB_SEPARATOR "//"

/* The id stands in for a job that is unknown, or that no container or owner vouches for. */
static const char *part_of_job(const struct container *container)
{
	const char *job = names_get(container->names, NAMES_JOB);
	bool is_vouched_for = !container->nested || container->parent || container_name(container);

	return job && is_vouched_for ? job : container->id;
}

static char *append_job(char *out, const struct container *container)
{
	if (container->parent)
		out = stpcpy(append_job(out, container->parent), NESTED_JOB_SEPARATOR);
	return stpcpy(out, part_of_job(container));
}

/* It is composed anew each time, since the job of any container above may change. */
static char *nested_job(const struct container *container, struct arena *arena)
{
	size_t size = 1;
	char *job;

	for (const struct container *c = container; c; c = c->parent)
		size += strlen(NESTED_JOB_SEPARATOR) + strlen(part_of_job(c));
	job = arena_alloc(arena, size, 1);
	append_job(job, container);
	return job;
}

static void describe_labels(const struct names *names, struct arena *arena,
			    Cgperf__V1__Container *message)
{
	size_t n = 0;

	for (size_t i = NAMES_FIRST_LABEL; i < NAMES_FIELD_COUNT; i++)
		n += names_get(names, i) != NULL;
	if (n == 0)
		return;

	message->labels = arena_alloc(arena, n, sizeof(Cgperf__V1__Label *));
	for (size_t i = NAMES_FIRST_LABEL; i < NAMES_FIELD_COUNT; i++) {
		if (!names_get(names, i))
			continue;

		Cgperf__V1__Label *label = arena_alloc(arena, 1, sizeof(*label));
		cgperf__v1__label__init(label);
		label->key = (char *)names_label_key(i);
		label->value = (char *)names_get(names, i);
		message->labels[message->n_labels++] = label;
	}
}

/* The names are copied, since the container's may be replaced while the message is in use. */
static void describe_names(const struct names *names, struct arena *arena,
			   Cgperf__V1__Container *message)
{
	const struct names *copy = arena_copy(arena, names, names->size);

	message->name = (char *)names_get(copy, NAMES_NAME);
	message->job = (char *)names_get(copy, NAMES_JOB);
	describe_labels(copy, arena, message);
}

const char *describe_job(const struct container *container, struct arena *arena)
{
	if (container->nested)
		return nested_job(container, arena);

	/* If only a glob chose it, its path is all that its restarts can share. */
	return container->runtime ? names_get(container->names, NAMES_JOB) : container->id;
}

void describe_container(const struct container *container, struct arena *arena,
			Cgperf__V1__Container *message)
{
	message->id = container->id;
	message->runtime = (char *)container->runtime;
	message->cgroup = container->cgroup;
	message->parent = container->parent ? container->parent->id : NULL;
	message->tenant = container->tenant;
	if (container->cgroup_id)
		PROTO_SET(message, cgroup_id, container->cgroup_id);

	if (container->names && (!container->nested || container_name(container)))
		describe_names(container->names, arena, message);
	if (container->nested || !container->runtime)
		message->job = (char *)describe_job(container, arena);
}

void describe_prefetch(const struct container *container)
{
	prefetch(container->id, CACHE_LINE_BYTES);
	prefetch(container->cgroup, 2 * CACHE_LINE_BYTES);
	prefetch(container->names, 2 * CACHE_LINE_BYTES);
}
