/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/container.h"

#include "daemon/discovery/conventions.h"
#include "lib/util/escape.h"

/* No other job has an empty part, so no names that a tenant chooses add up to another's job. */
#define NESTING "//"

/* Of a nested container, only its own part of the job. */
static struct names *names_from_path(const struct container_identity *identity)
{
	const struct recognition *recognition = identity->recognition;
	struct draft draft = {}, nested = {};
	const char *job = draft.values[NAMES_JOB];

	if (recognition)
		draft_from_path(recognition, &draft);
	if (!identity->nested)
		return names_new(&draft);

	if (!job[0])
		job = recognition ? recognition->id : basename(identity->path);
	draft_set(&nested, NAMES_JOB, job);
	return names_new(&nested);
}

static int identify(struct container *container, const struct container_identity *identity)
{
	const struct recognition *recognition = identity->recognition;

	/* A tenant can name a cgroup after any container or pod, so only the path is believed. */
	bool believed = recognition && !identity->nested;

	container->nested = identity->nested;
	container->tenant_bytes = identity->tenant ? strlen(identity->tenant) : 0;
	container->tenant = identity->tenant ? escape(identity->tenant) : NULL;
	container->runtime = recognition ? recognition->runtime : NULL;
	container->cgroup = escape(identity->path);
	container->id = escape(believed && !identity->id_taken ? recognition->id : identity->path);
	container->names = names_from_path(identity);
	if (identity->parent) {
		container->above = container_ref(identity->parent);
		container->parent = identity->parent->id;
	}
	return container->cgroup && container->id && container->names ? 0 : -ENOMEM;
}

int container_new(const struct container_identity *identity, struct container **ret)
{
	CLEANUP(container_unrefp) struct container *container = NULL;
	const char *path = identity ? identity->path : "";
	size_t size = strlen(path) + 1;
	int r;

	container = calloc(1, sizeof(*container) + size);
	if (!container)
		return -ENOMEM;
	container->references = 1;
	container->ref.path = memcpy(container->path, path, size);

	r = identity ? identify(container, identity) : 0;
	if (r < 0)
		return r;

	*ret = TAKE_PTR(container);
	return 0;
}

/* An id stands in for a job that is unknown, or that nothing above vouches for. */
static const char *part_of_job(const struct container *container)
{
	const char *job = names_get(container->names, NAMES_JOB);

	return job && (container->above || !container->nested) ? job : container->id;
}

static char *append_job(char *out, const struct container *container)
{
	if (container->above)
		out = stpcpy(append_job(out, container->above), NESTING);
	return stpcpy(out, part_of_job(container));
}

/* Put together anew each time, since the job of any container above may change. */
static int describe_nested(const struct container *container, struct arena *arena,
			   Cgperf__V1__Container *message)
{
	size_t size = 1;

	for (const struct container *c = container; c; c = c->above)
		size += strlen(NESTING) + strlen(part_of_job(c));
	message->job = arena_alloc(arena, size, 1);
	if (!message->job)
		return -ENOMEM;
	append_job(message->job, container);
	return 0;
}

static int describe_labels(const struct names *names, struct arena *arena,
			   Cgperf__V1__Container *message)
{
	Cgperf__V1__Label *label;
	size_t n = 0;

	for (size_t i = FIRST_LABEL; i < NAME_FIELD_COUNT; i++)
		n += names_get(names, i) != NULL;
	if (n == 0)
		return 0;

	label = arena_alloc(arena, n, sizeof(*label));
	message->labels = arena_alloc(arena, n, sizeof(Cgperf__V1__Label *));
	if (!label || !message->labels)
		return -ENOMEM;

	for (size_t i = FIRST_LABEL; i < NAME_FIELD_COUNT; i++) {
		if (!names_get(names, i))
			continue;
		cgperf__v1__label__init(label);
		label->key = (char *)label_key(i);
		label->value = (char *)names_get(names, i);
		message->labels[message->n_labels++] = label++;
	}
	return 0;
}

/* From a copy, since the container's may be replaced while the message is in use. */
static int describe_names(const struct names *names, struct arena *arena,
			  Cgperf__V1__Container *message)
{
	struct names *copy = arena_alloc(arena, 1, names->size);

	if (!copy)
		return -ENOMEM;
	memcpy(copy, names, names->size);
	message->name = (char *)names_get(copy, NAMES_NAME);
	message->job = (char *)names_get(copy, NAMES_JOB);
	return describe_labels(copy, arena, message);
}

int container_describe(struct container *container, struct arena *arena,
		       Cgperf__V1__Container *message)
{
	message->id = container->id;
	message->runtime = (char *)container->runtime;
	message->cgroup = container->cgroup;
	message->parent = container->parent;
	message->tenant = container->tenant;
	if (container->cgroup_id)
		PROTO_SET(message, cgroup_id, container->cgroup_id);

	if (container->nested)
		return describe_nested(container, arena, message);
	if (container->names && describe_names(container->names, arena, message) < 0)
		return -ENOMEM;

	/* Only match chose it, so its path is all that its restarts can share. */
	if (!container->runtime)
		message->job = container->id;
	return 0;
}

void container_prefetch_names(const struct container *container)
{
	prefetch(container->id, CACHE_LINE_BYTES);
	prefetch(container->cgroup, 2 * CACHE_LINE_BYTES);
	prefetch(container->names, 2 * CACHE_LINE_BYTES);
}

void container_release_files(struct container *container)
{
	if (container->ref.held)
		held_files_done(container->ref.held);
	free(TAKE_PTR(container->ref.held));
}

struct container *container_ref(struct container *container)
{
	container->references++;
	return container;
}

void container_unref(struct container *container)
{
	if (!container || --container->references > 0)
		return;

	container_release_files(container);
	history_done(&container->history);
	free(container->last_usage);
	free(container->names);
	container_unref(container->above);
	free(container->tenant);
	free(container->cgroup);
	free(container->id);
	free(container);
}
