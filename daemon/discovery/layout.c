/* SPDX-License-Identifier: MIT */
#include "daemon/discovery/layout.h"

#include <fnmatch.h>

#include "lib/util/file.h"

#define CONTAINERD_SERVICE "system.slice/containerd.service"

/* Each takes the cgroup's path, and the part of its name between the prefix and the suffix. */
typedef bool id_check(const char *cgroup, const char *id);

bool starts_with_uuid(const char *text, char hyphen)
{
	static const size_t runs[] = { 8, 4, 4, 4, 12 };

	for (size_t i = 0; i < ARRAY_SIZE(runs); text += runs[i++])
		if ((i > 0 && *text++ != hyphen) || strspn(text, HEX_DIGITS) != runs[i])
			return false;
	return true;
}

static bool is_hex(const char *text, size_t length)
{
	return strspn(text, HEX_DIGITS) == length && text[length] == '\0';
}

static bool hex64(const char *cgroup, const char *id)
{
	return is_hex(id, 64);
}

static bool uuid(const char *cgroup, const char *id)
{
	return starts_with_uuid(id, '-') && id[UUID_LENGTH] == '\0';
}

static bool uuid_dot_task(const char *cgroup, const char *id)
{
	return starts_with_uuid(id, '-') && id[UUID_LENGTH] == '.' && id[UUID_LENGTH + 1];
}

static bool number(const char *cgroup, const char *id)
{
	return id[strspn(id, "0123456789")] == '\0';
}

static bool any_name(const char *cgroup, const char *id)
{
	return true;
}

static bool not_monitor(const char *cgroup, const char *id)
{
	return !skip_prefix(id, "lxc.monitor.");
}

static bool mesos_child(const char *cgroup, const char *id)
{
	return !streq(id, "leaf") && !streq(id, "agent");
}

/* NAME.service, with nothing but slices between it and a system.slice. */
static bool system_service(const char *cgroup, const char *id)
{
	if (fnmatch("?*.service", id, 0) != 0)
		return false;

	for (const char *end = strrchr(cgroup, '/'), *start; end > cgroup; end = start) {
		start = memrchr(cgroup, '/', end - cgroup);
		if (skip_prefix(start, "/system.slice/"))
			return true;
		if (end - start <= (int)strlen(".slice") ||
		    !skip_prefix(end - strlen(".slice"), ".slice"))
			break;
	}
	return false;
}

/* The first row that fits wins. */
static const struct layout {
	const char *runtime;
	const char *above;  /* a glob over the last components of the parent's path; NULL for any */
	const char *prefix; /* one that starts with ':' may stand after a slice's name */
	id_check *check;
	const char *suffix;
} layouts[] = {
	{ "docker", "docker", "", hex64, "" },
	{ "docker", NULL, "docker-", hex64, ".scope" },
	{ "containerd", NULL, "cri-containerd-", hex64, ".scope" },
	{ "containerd", NULL, "nerdctl-", hex64, ".scope" },
	{ "containerd", NULL, ":cri-containerd:", hex64, "" },
	{ "crio", NULL, "crio-", hex64, ".scope" },
	{ "crio", NULL, "crio-", hex64, "" },
	{ "kubernetes", "kubepods/pod*", "", hex64, "" },
	{ "kubernetes", "kubepods/burstable/pod*", "", hex64, "" },
	{ "kubernetes", "kubepods/besteffort/pod*", "", hex64, "" },
	{ "podman", NULL, "libpod-", hex64, ".scope" },
	{ "podman", NULL, "libpod-", hex64, "" },
	{ "podman", NULL, "libpod-payload-", hex64, "" },
	{ "mesos", "mesos", "", uuid, "" },
	{ "mesos", "mesos/*/mesos", "", mesos_child, "" },
	{ "lxc", NULL, "lxc.payload.", any_name, "" },
	{ "lxc", "lxc", "", not_monitor, "" },
	{ "machine", NULL, "systemd-nspawn@", any_name, ".service" },
	{ "machine", NULL, "machine-", any_name, ".scope" },
	{ "nomad", "nomad.slice", "", uuid_dot_task, ".scope" },
	{ "nomad", "nomad.slice/share.slice", "", uuid_dot_task, ".scope" },
	{ "nomad", "nomad.slice/reserve.slice", "", uuid_dot_task, ".scope" },
	{ "slurm", "slurmstepd.scope", "job_", number, "" },
	{ "slurm", "*_slurmstepd.scope", "job_", number, "" },
	{ "slurm", "slurm/uid_*", "job_", number, "" },
	{ "ecs", "ecs/*", "", hex64, "" },
	{ "ecs", "ecs/*/*", "", hex64, "" },
	{ "systemd", NULL, "", system_service, "" },
};

const char *last_components(const char *path, size_t n)
{
	const char *slash = path + strlen(path);

	while (slash && n-- > 0)
		slash = memrchr(path, '/', slash - path);
	return slash ? slash + 1 : NULL;
}

static bool ends_like(const char *path, const char *glob)
{
	size_t n = 1;

	for (const char *c = glob; *c; c++)
		n += *c == '/';
	path = last_components(path, n);
	return path && fnmatch(glob, path, FNM_PATHNAME) == 0;
}

/* Copies what stands before the suffix, if there is anything and it fits. */
static bool cut_suffix(const char *text, const char *suffix, char *out, size_t size)
{
	size_t length = saturating_sub(strlen(text), strlen(suffix));

	if (length == 0 || length >= size || !streq(text + length, suffix))
		return false;
	*(char *)mempcpy(out, text, length) = '\0';
	return true;
}

static bool fits(const struct layout *layout, const char *cgroup, const char *parent,
		 struct recognition *ret)
{
	const char *name = last_components(cgroup, 1);

	if (layout->prefix[0] == ':' && (name = strstr(name, ".slice:")))
		name += strlen(".slice");
	name = name ? skip_prefix(name, layout->prefix) : NULL;

	return name && cut_suffix(name, layout->suffix, ret->id, sizeof(ret->id)) &&
	       layout->check(cgroup, ret->id) &&
	       (!layout->above || ends_like(parent, layout->above));
}

static bool has_bundle(const char *cgroup, const char *host_root, struct recognition *ret)
{
	static const char *const folders[] = { CONTAINERD_TASKS, K3S_TASKS };
	const char *task = last_components(cgroup, 2), *name = last_components(cgroup, 1);
	char path[PATH_MAX];

	for (size_t i = 0; task && i < ARRAY_SIZE(folders); i++) {
		if (snprintf(path, sizeof(path), "%s/%s/%s/", host_root, folders[i], task) >=
			    (int)sizeof(path) ||
		    !file_exists(AT_FDCWD, path))
			continue;
		snprintf(ret->namespace, sizeof(ret->namespace), "%.*s", (int)(name - 1 - task),
			 task);
		return cut_suffix(name, "", ret->id, sizeof(ret->id));
	}
	return false;
}

/* Reads a pod's UID, which a static pod has without hyphens, and which ends at `end`. */
static bool take_pod_uid(const char *text, char hyphen, const char *end, struct recognition *ret)
{
	size_t length = strspn(text, HEX_DIGITS) == 32 ? 32 : UUID_LENGTH;

	if ((length == UUID_LENGTH && !starts_with_uuid(text, hyphen)) ||
	    !skip_prefix(text + length, end))
		return false;

	for (size_t i = 0; i < length; i++)
		ret->pod_uid[i] = (char)(text[i] == hyphen ? '-' : text[i]);
	ret->pod_uid[length] = '\0';
	return true;
}

static void find_pod(const char *cgroup, struct recognition *ret)
{
	static const struct {
		const char *lead;
		char hyphen;
		const char *end, *qos;
	} pods[] = {
		{ "kubepods/pod", '-', "/", "guaranteed" },
		{ "kubepods/burstable/pod", '-', "/", "burstable" },
		{ "kubepods/besteffort/pod", '-', "/", "besteffort" },
		{ "kubepods-pod", '_', ".slice", "guaranteed" },
		{ "kubepods-burstable-pod", '_', ".slice", "burstable" },
		{ "kubepods-besteffort-pod", '_', ".slice", "besteffort" },
	};

	for (; (cgroup = strchr(cgroup, '/')); cgroup++) {
		const char *name = skip_prefix(cgroup, "/kubelet-") ?: cgroup + 1;

		for (size_t i = 0; i < ARRAY_SIZE(pods); i++) {
			const char *uid = skip_prefix(name, pods[i].lead);

			if (uid && take_pod_uid(uid, pods[i].hyphen, pods[i].end, ret)) {
				ret->qos = pods[i].qos;
				return;
			}
		}
	}
}

bool layout_recognise(const char *cgroup, const char *host_root, struct recognition *ret)
{
	struct recognition found = {};
	char parent[PATH_MAX];

	snprintf(parent, sizeof(parent), "%.*s", (int)(strrchr(cgroup, '/') - cgroup), cgroup);
	for (size_t i = 0; i < ARRAY_SIZE(layouts) && !found.runtime; i++)
		if (fits(&layouts[i], cgroup, parent, &found))
			found.runtime = layouts[i].runtime;

	if (!found.runtime && host_root && has_bundle(cgroup, host_root, &found))
		found.runtime = "containerd";
	if (!found.runtime)
		return false;

	find_pod(cgroup, &found);
	*ret = found;
	return true;
}

bool layout_is_containerd(const char *cgroup)
{
	return ends_like(cgroup, CONTAINERD_SERVICE);
}

bool layout_is_containerds_own(const char *cgroup)
{
	return ends_like(cgroup, CONTAINERD_SERVICE "/*.slice:cri-containerd:*");
}

bool layout_is_users(const char *cgroup)
{
	return strstr(cgroup, "/user.slice/") != NULL;
}
