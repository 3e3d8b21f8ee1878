/* SPDX-License-Identifier: MIT */
/* Matches a pod's overhead to its containers by the pod's UID, or by the id in its path. */
#include "daemon/discovery/pod_overhead.h"

#include "daemon/discovery/name_rules.h"
#include "lib/util/escape.h"
#include "lib/util/selector.h"

static bool belongs_to(const struct container *overhead, const struct container *named)
{
	const char *uid = names_get(overhead->names, NAMES_LABEL_POD_UID);

	if (!container_name(named) || named->nested)
		return false;
	if (uid)
		return names_get(named->names, NAMES_LABEL_POD) &&
		       streq(uid, names_get(named->names, NAMES_LABEL_POD_UID) ?: "");
	return strlen(named->id) == RECOGNITION_ID_DIGITS && strstr(overhead->cgroup, named->id);
}

/* Returns whether it now has a name. In a pod, that is the name of the sandbox. */
static bool take_names(struct container_table *table, struct container *overhead,
		       const struct container *named)
{
	struct names_builder theirs, own;

	if (!belongs_to(overhead, named))
		return false;

	for (size_t i = 0; i < NAMES_FIELD_COUNT; i++) {
		CLEANUP(freep) char *value = xstrdup(names_get(named->names, i) ?: "");

		snprintf(theirs.values[i], sizeof(theirs.values[i]), "%s", escape_undo(value));
	}
	own = theirs;
	names_builder_set(&own, NAMES_LABEL_IMAGE, NULL);
	name_rules_pod(&own, theirs.values[NAMES_LABEL_NAMESPACE], theirs.values[NAMES_LABEL_POD],
		       SELECTOR_SANDBOX);
	container_table_rename(table, overhead, names_new(&own));
	return true;
}

/* Forgets those that are gone or, with a container, those that it names. */
static void sweep(struct container_array *unnamed, struct container_table *table,
		  const struct container *named)
{
	for (size_t i = unnamed->n; i-- > 0;) {
		struct container *it = unnamed->items[i];

		if ((named && take_names(table, it, named)) || !it->node) {
			unnamed->items[i] = unnamed->items[--unnamed->n];
			container_unref(it);
		}
	}
}

void pod_overhead_add(struct pod_overhead *overhead, struct container_table *table,
		      struct container *container)
{
	for (size_t i = 0; i < table->live.n; i++)
		if (take_names(table, container, table->live.items[i]))
			return;
	sweep(&overhead->unnamed, table, NULL);
	container_array_add(&overhead->unnamed, container);
}

void pod_overhead_learn(struct pod_overhead *overhead, struct container_table *table,
			const struct container *named)
{
	sweep(&overhead->unnamed, table, named);
}

void pod_overhead_done(struct pod_overhead *overhead)
{
	container_array_done(&overhead->unnamed);
}
