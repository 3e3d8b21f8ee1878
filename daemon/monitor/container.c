/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/container.h"

#include "common/escape.h"

static void add_label(struct container *container, const char *key, const char *value)
{
	Cgperf__V1__Label *label = &container->label_storage[container->n_labels];

	cgperf__v1__label__init(label);
	label->key = (char *)key;
	label->value = (char *)value;
	container->labels[container->n_labels++] = label;
}

static int identify(struct container *container, const struct container_identity *identity)
{
	const struct recognition *recognition = identity->recognition;

	/* A tenant can name a cgroup after any container or pod, so only the path is believed. */
	bool believed = recognition && !identity->nested;

	container->nested = identity->nested;
	container->runtime = recognition ? recognition->runtime : NULL;
	container->cgroup = escape(identity->path);
	container->id = escape(believed && !identity->id_taken ? recognition->id : identity->path);
	if (!container->cgroup || !container->id)
		return -ENOMEM;
	if (identity->parent && !(container->parent = strdup(identity->parent)))
		return -ENOMEM;

	if (believed && recognition->qos) {
		container->pod_uid = strdup(recognition->pod_uid);
		if (!container->pod_uid)
			return -ENOMEM;
		add_label(container, "pod_uid", container->pod_uid);
		add_label(container, "qos", recognition->qos);
	}
	return 0;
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

int container_describe(struct container *container, struct arena *arena,
		       Cgperf__V1__Container *message)
{
	message->id = container->id;
	message->runtime = (char *)container->runtime;
	message->cgroup = container->cgroup;
	message->parent = container->parent;
	message->labels = container->labels;
	message->n_labels = container->n_labels;
	if (container->cgroup_id)
		PROTO_SET(message, cgroup_id, container->cgroup_id);
	return 0;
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

	history_done(&container->history);
	free(container->last_usage);
	free(container->pod_uid);
	free(container->parent);
	free(container->cgroup);
	free(container->id);
	free(container);
}
