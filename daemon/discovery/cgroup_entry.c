/* SPDX-License-Identifier: MIT */
/* Decides what a cgroup is, and who made it: the host, a user, a service or another container. */
#include "daemon/discovery/cgroup_entry.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

/* Whether it is a container that is a whole pod. The host makes the cgroups in that. */
static bool is_pod(const struct cgroup_entry *entry)
{
	return entry->container && entry->container->runtime && !entry->container->nested &&
	       recognition_is_pod(entry->node->path);
}

bool cgroup_entry_is_tenant(const struct cgroup_entry *entry, const struct cgroup_ancestry *above,
			    const char *root)
{
	const struct cgroup_node *node = entry->node;

	if (above->tenant || !cgroup_path_within(node->path, root))
		return false;
	if (entry->is_container)
		return !is_pod(entry);
	return recognition_is_below_user_slice(node->path) &&
	       !recognition_is_below_user_slice(node->parent->path);
}

void cgroup_entry_adopt_pod(struct cgroup_entry *entry, const struct cgroup_ancestry *above)
{
	if (!entry->container->parent && above->container && !above->nested)
		entry->container->parent = container_ref(above->container);
}

/* A glob may choose a user's slice or session, which leaves what is in it that user's. */
static bool is_part_of_user_slice(const struct cgroup_entry *entry)
{
	return entry->container && !entry->container->runtime && entry->container->nested &&
	       recognition_is_below_user_slice(entry->node->path);
}

struct cgroup_ancestry cgroup_entry_ancestry(const struct cgroup_node *node)
{
	const struct cgroup_node *tenant = tree_enclosing_tenant(node);
	struct cgroup_ancestry above = {
		.tenant = tenant ? tenant->path : NULL,
		.nested = recognition_is_below_user_slice(node->path),
	};

	while ((node = node->parent)) {
		const struct cgroup_entry *entry = node->data;

		if (!entry)
			continue;
		above.container = above.container ?: entry->container;
		above.totals = above.totals ?: entry->totals;
		if (entry->is_container && !is_pod(entry)) {
			above.nested = true;
			above.n_enclosing += !is_part_of_user_slice(entry);
		}
	}
	return above;
}

/* Returns the hierarchy that counts if the cgroup is there, or else any that has it, or -1. */
static int hierarchy_of(const struct mounts *mounts, const struct cgroup_node *node)
{
	int h = mounts_perf_hierarchy(mounts);

	for (int other = 0; other < MOUNTS_MAX_HIERARCHIES && (h < 0 || !node->cgroup.ids[h]);
	     other++)
		h = node->cgroup.ids[other] ? other : -1;
	return h;
}

bool cgroup_entry_recognise(const struct mounts *mounts, struct runtime_folders *folders,
			    const struct cgroup_node *node, const struct cgroup_ancestry *above,
			    struct recognition *ret)
{
	struct container_owner owner;
	bool is_the_hosts =
		!above->nested || (recognition_ends_in_id(node->path) &&
				   cgroup_entry_find_owner(mounts, node, above, &owner) &&
				   owner.service[0] && owner.uid == 0);

	return recognition_from_cgroup(node->path, is_the_hosts ? folders : NULL, ret);
}

bool cgroup_entry_is_overhead(const struct mounts *mounts, struct cgroup_tree *tree,
			      struct cgroup_node *node, struct recognition *ret)
{
	int h = hierarchy_of(mounts, node);
	CLEANUP(closep) int dir = -1, fd = -1;
	char digit;

	if (h < 0 || !recognition_as_pod_overhead(node->path, ret))
		return false;

	/* The watch comes first, so that a task which the read misses is reported. */
	tree_watch_joins(tree, node, h);
	dir = cgroup_open(mounts, &node->cgroup, h, O_PATH);
	fd = dir < 0 ? -1 : openat(dir, "cgroup.procs", O_RDONLY | O_CLOEXEC);
	return fd >= 0 && read(fd, &digit, 1) == 1;
}

static void find_instance(const struct cgroup_node *unit, struct container_owner *ret)
{
	const char *at = unit ? strchr(basename(unit->path), '@') : NULL;

	if (at && fnmatch("@?*.service", at, 0) == 0 && !skip_prefix(basename(unit->path), "user@"))
		snprintf(ret->instance, sizeof(ret->instance), "%.*s",
			 (int)(strrchr(at, '.') - at - 1), at + 1);
}

bool cgroup_entry_find_owner(const struct mounts *mounts, const struct cgroup_node *node,
			     const struct cgroup_ancestry *above, struct container_owner *ret)
{
	const struct container *service = above->container;
	CLEANUP(closep) int fd = -1;
	struct stat st;

	*ret = (struct container_owner){};
	find_instance(node->parent, ret);
	if (above->n_enclosing == 0)
		return recognition_find_user(node->path, &ret->uid);
	if (above->n_enclosing > 1 || !service || service->nested ||
	    !streq(service->runtime ?: "", "systemd") || !service->node)
		return false;

	/* systemd gives a delegated cgroup to the service's user. */
	fd = cgroup_open(mounts, &service->node->cgroup, hierarchy_of(mounts, service->node),
			 O_PATH);
	if (fd < 0 || fstat(fd, &st) < 0)
		return false;
	ret->uid = st.st_uid;
	snprintf(ret->service, sizeof(ret->service), "%s", basename(service->node->path));
	return true;
}

bool cgroup_entry_has_ended(const struct cgroup_entry *entry, int counting)
{
	const uint64_t *now = entry->node->cgroup.ids;

	if (counting >= 0 && entry->ids[counting])
		return entry->ids[counting] != now[counting];
	for (int h = 0; h < MOUNTS_MAX_HIERARCHIES; h++)
		if (entry->ids[h] && now[h] && entry->ids[h] != now[h])
			return true;
	return false;
}

bool cgroup_entry_has_lost_a_directory(const struct cgroup_entry *entry)
{
	for (int h = 0; h < MOUNTS_MAX_HIERARCHIES; h++)
		if (entry->ids[h] && !entry->node->cgroup.ids[h])
			return true;
	return false;
}

bool cgroup_entry_is_in_named_pod(const struct container *container)
{
	const char *uid = names_get(container->names, NAMES_LABEL_POD_UID);
	const struct cgroup_node *sibling;

	DL_FOREACH (uid ? container->node->parent->children : NULL, sibling) {
		const struct cgroup_entry *entry = sibling->data;
		const struct container *it = entry ? entry->container : NULL;

		if (it && container_name(it) &&
		    streq(names_get(it->names, NAMES_LABEL_POD_UID) ?: "", uid))
			return true;
	}
	return false;
}
