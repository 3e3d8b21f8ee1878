/* SPDX-License-Identifier: MIT */
/*
 * Makes a container, and gives it the id and the names that its cgroup's path can be trusted for.
 */
#include "daemon/discovery/container.h"

#include "daemon/discovery/name_rules.h"
#include "lib/util/escape.h"

/* A nested container gets only its own part of the job from its path, and no name or label. */
static struct names *names_from_path(const struct container_identity *identity)
{
	const struct recognition *recognition = identity->recognition;
	struct names_builder draft = {}, nested = {};
	const char *job = draft.values[NAMES_JOB];

	if (recognition)
		name_rules_from_path(recognition, &draft);
	if (!identity->nested)
		return names_new(&draft);

	if (!job[0])
		job = recognition ? recognition->id : basename(identity->path);
	names_builder_set(&nested, NAMES_JOB, job);
	return names_new(&nested);
}

static void identify(struct container *container, const struct container_identity *identity)
{
	const struct recognition *recognition = identity->recognition;

	/* A tenant can name a cgroup after any container or pod, so there the path is the id. */
	bool has_runtime_id = recognition && !recognition->is_overhead && !identity->nested &&
			      !identity->id_taken;

	container->nested = identity->nested;
	container->tenant = identity->tenant ? escape(identity->tenant) : NULL;
	container->runtime = recognition ? recognition->runtime : NULL;
	container->cgroup = escape(identity->path);
	container->id = escape(has_runtime_id ? recognition->id : identity->path);
	container->names = names_from_path(identity);
	container->parent = identity->parent ? container_ref(identity->parent) : NULL;
}

struct container *container_new(const struct container_identity *identity,
				const struct container_data_type *data_type)
{
	const char *path = identity ? identity->path : "";
	size_t path_bytes = strlen(path) + 1;
	struct container *container = xcalloc(1, sizeof(*container) + data_type->size + path_bytes);

	container->references = 1;
	container->data_done = data_type->done;
	container->ref.path = memcpy(container->data + data_type->size, path, path_bytes);
	if (identity)
		identify(container, identity);
	return container;
}

void container_unref(struct container *container)
{
	if (!container || --container->references > 0)
		return;

	if (container->data_done)
		container->data_done(container);
	container_unref(container->parent);
	free(container->names);
	free(container->tenant);
	free(container->cgroup);
	free(container->id);
	free(container);
}

void container_array_add(struct container_array *array, struct container *container)
{
	if (array->n == array->capacity) {
		array->capacity = 2 * array->capacity + 16;
		array->items = xreallocarray(array->items, array->capacity, sizeof(*array->items));
	}
	array->items[array->n++] = container_ref(container);
}

void container_array_copy(const struct container_array *array, struct container_array *ret)
{
	ret->items = xreallocarray(ret->items, array->n, sizeof(*ret->items));
	ret->n = ret->capacity = array->n;
	for (size_t i = 0; i < array->n; i++)
		ret->items[i] = container_ref(array->items[i]);
}

void container_array_done(struct container_array *array)
{
	while (array->n > 0)
		container_unref(array->items[--array->n]);
	free(TAKE(*array, (struct container_array){}).items);
}
