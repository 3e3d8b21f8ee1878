/* SPDX-License-Identifier: MIT */
/* Decides who made a cgroup: the host, a user, a service or another container. */
#include "daemon/discovery/cgroup_entry.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

bool cgroup_entry_is_pod(const struct cgroup_entry *entry)
{
	return entry->container && entry->container->runtime && !entry->container->nested &&
	       recognition_is_pod(entry->node->path);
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
		if (entry->is_container && !cgroup_entry_is_pod(entry)) {
			above.nested = true;
			above.n_enclosing += !is_part_of_user_slice(entry);
		}
	}
	return above;
}

/* Opens a cgroup's directory, in the hierarchy that counts if it is there. */
static int open_directory(const struct mounts *mounts, const struct cgroup_node *node)
{
	int h = mounts_perf_hierarchy(mounts);

	for (int other = 0; other < MOUNTS_MAX_HIERARCHIES && (h < 0 || !node->cgroup.ids[h]);
	     other++)
		h = node->cgroup.ids[other] ? other : -1;
	return cgroup_open(mounts, &node->cgroup, h, O_PATH);
}

bool cgroup_entry_has_own_tasks(const struct mounts *mounts, const struct cgroup_node *node)
{
	CLEANUP(closep) int dir = open_directory(mounts, node);
	CLEANUP(closep) int fd = dir < 0 ? -1 : openat(dir, "cgroup.procs", O_RDONLY | O_CLOEXEC);
	char digit;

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
	fd = open_directory(mounts, service->node);
	if (fd < 0 || fstat(fd, &st) < 0)
		return false;
	ret->uid = st.st_uid;
	snprintf(ret->service, sizeof(ret->service), "%s", basename(service->node->path));
	return true;
}
