/* SPDX-License-Identifier: MIT */
/* The table of the runtimes' cgroup layouts, and the code that matches a path against it. */
#include "daemon/discovery/recognition.h"

#include <fnmatch.h>

#include "lib/util/file.h"

#define CONTAINERD_SERVICE "system.slice/containerd.service"

#define HEX32 RECOGNITION_HEX8 RECOGNITION_HEX8 RECOGNITION_HEX8 RECOGNITION_HEX8
#define HEX64 HEX32 HEX32
#define UUID RECOGNITION_UUID("-")
#define NUMBER "+([0-9])"

/* A container's cgroup is called PREFIX ID SUFFIX. The first row that matches wins. */
static const struct recognition_layout {
	const char *runtime;
	const char *parent; /* a glob over the last components of the parent's path; NULL for any */
	const char *prefix; /* one that starts with ':' comes after the name of a slice */
	const char *id;	    /* an extended glob, as for FNM_EXTMATCH */
	const char *suffix;
} layouts[] = {
	{ "docker", "docker", "", HEX64, "" },
	{ "docker", NULL, "docker-", HEX64, ".scope" },
	{ "containerd", NULL, "cri-containerd-", HEX64, ".scope" },
	{ "containerd", NULL, "nerdctl-", HEX64, ".scope" },
	{ "containerd", NULL, ":cri-containerd:", HEX64, "" },
	{ "crio", NULL, "crio-", HEX64, ".scope" },
	{ "crio", NULL, "crio-", HEX64, "" },
	{ "kubernetes", "kubepods/pod*", "", HEX64, "" },
	{ "kubernetes", "kubepods/burstable/pod*", "", HEX64, "" },
	{ "kubernetes", "kubepods/besteffort/pod*", "", HEX64, "" },
	{ "podman", NULL, "libpod-", HEX64, ".scope" },
	{ "podman", NULL, "libpod-", HEX64, "" },
	{ "podman", NULL, "libpod-payload-", HEX64, "" },
	{ "mesos", "mesos", "", UUID, "" },
	{ "mesos", "mesos/*/mesos", "", "!(leaf|agent)", "" },
	{ "lxc", NULL, "lxc.payload.", "*", "" },
	{ "lxc", "lxc", "", "!(lxc.monitor.*)", "" },
	{ "machine", NULL, "systemd-nspawn@", "*", ".service" },
	{ "machine", NULL, "machine-", "*", ".scope" },
	{ "nomad", "nomad.slice", "", UUID ".?*", ".scope" },
	{ "nomad", "nomad.slice/share.slice", "", UUID ".?*", ".scope" },
	{ "nomad", "nomad.slice/reserve.slice", "", UUID ".?*", ".scope" },
	{ "slurm", "slurmstepd.scope", "job_", NUMBER, "" },
	{ "slurm", "*_slurmstepd.scope", "job_", NUMBER, "" },
	{ "slurm", "slurm/uid_*", "job_", NUMBER, "" },
	{ "ecs", "ecs/*", "", HEX64, "" },
	{ "ecs", "ecs/*/*", "", HEX64, "" },
};

/* Returns the last n components of a path, or NULL if no slash comes before them. */
static const char *last_components(const char *path, size_t n)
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

/* Copies what comes before the suffix, if there is anything and it fits. */
static bool cut_suffix(const char *text, const char *suffix, char *out, size_t size)
{
	size_t length = saturating_sub(strlen(text), strlen(suffix));

	if (length == 0 || length >= size || !streq(text + length, suffix))
		return false;
	*(char *)mempcpy(out, text, length) = '\0';
	return true;
}

static bool matches_layout(const struct recognition_layout *layout, const char *cgroup,
			   const char *parent, struct recognition *ret)
{
	const char *name = last_components(cgroup, 1);

	if (layout->prefix[0] == ':' && (name = strstr(name, ".slice:")))
		name += strlen(".slice");
	name = name ? skip_prefix(name, layout->prefix) : NULL;

	return name && cut_suffix(name, layout->suffix, ret->id, sizeof(ret->id)) &&
	       (!layout->parent || ends_like(parent, layout->parent)) &&
	       fnmatch(layout->id, ret->id, FNM_EXTMATCH) == 0;
}

/* Matches NAME.service, with nothing but slices between it and a system.slice. */
static bool is_system_service(const char *cgroup, struct recognition *ret)
{
	const char *name = last_components(cgroup, 1);

	if (fnmatch("?*.service", name, 0) != 0)
		return false;

	for (const char *end = name - 1, *start; end > cgroup; end = start) {
		start = memrchr(cgroup, '/', end - cgroup);
		if (skip_prefix(start, "/system.slice/"))
			return cut_suffix(name, "", ret->id, sizeof(ret->id));
		if (end - start <= (int)strlen(".slice") ||
		    !skip_prefix(end - strlen(".slice"), ".slice"))
			break;
	}
	return false;
}

/* A plain containerd task has the cgroup NAMESPACE/NAME, so only its bundle identifies it. */
static bool has_bundle(const char *cgroup, const char *host_root, struct recognition *ret)
{
	static const char *const dirs[] = { RECOGNITION_CONTAINERD_TASKS, RECOGNITION_K3S_TASKS };
	const char *task = last_components(cgroup, 2), *name = last_components(cgroup, 1);
	char path[PATH_MAX];

	for (size_t i = 0; task && i < ARRAY_SIZE(dirs); i++) {
		if (snprintf(path, sizeof(path), "%s/%s/%s/", host_root, dirs[i], task) >=
			    (int)sizeof(path) ||
		    !file_exists(AT_FDCWD, path))
			continue;
		snprintf(ret->namespace, sizeof(ret->namespace), "%.*s", (int)(name - 1 - task),
			 task);
		return cut_suffix(name, "", ret->id, sizeof(ret->id));
	}
	return false;
}

/* Reads a pod's UID. The systemd driver writes '_' for '-', and a static pod's UID has neither. */
static bool parse_pod_uid(const char *text, bool in_slice, struct recognition *ret)
{
	const char *plain = in_slice ? HEX32 ".slice*" : HEX32 "/*";
	const char *uuid = in_slice ? RECOGNITION_UUID("_") ".slice*" : UUID "/*";

	if (fnmatch(uuid, text, 0) != 0 && fnmatch(plain, text, 0) != 0)
		return false;
	for (char *out = ret->pod_uid; !strchr("./", *text); text++)
		*out++ = (char)(*text == '_' ? '-' : *text);
	return true;
}

static void find_pod(const char *cgroup, struct recognition *ret)
{
	static const struct {
		const char *prefix, *qos;
		bool in_slice;
	} pods[] = {
		{ "kubepods/pod", "guaranteed" },
		{ "kubepods/burstable/pod", "burstable" },
		{ "kubepods/besteffort/pod", "besteffort" },
		{ "kubepods-pod", "guaranteed", true },
		{ "kubepods-burstable-pod", "burstable", true },
		{ "kubepods-besteffort-pod", "besteffort", true },
	};

	for (; (cgroup = strchr(cgroup, '/')); cgroup++) {
		const char *name = skip_prefix(cgroup, "/kubelet-") ?: cgroup + 1;

		for (size_t i = 0; i < ARRAY_SIZE(pods); i++) {
			const char *uid = skip_prefix(name, pods[i].prefix);

			if (uid && parse_pod_uid(uid, pods[i].in_slice, ret)) {
				ret->qos = pods[i].qos;
				return;
			}
		}
	}
}

bool recognition_from_cgroup(const char *cgroup, const char *host_root, struct recognition *ret)
{
	struct recognition found = {};
	char parent[PATH_MAX];

	snprintf(parent, sizeof(parent), "%.*s", (int)(strrchr(cgroup, '/') - cgroup), cgroup);
	for (size_t i = 0; i < ARRAY_SIZE(layouts) && !found.runtime; i++)
		if (matches_layout(&layouts[i], cgroup, parent, &found))
			found.runtime = layouts[i].runtime;

	if (!found.runtime && is_system_service(cgroup, &found))
		found.runtime = "systemd";
	if (!found.runtime && host_root && has_bundle(cgroup, host_root, &found))
		found.runtime = "containerd";
	if (!found.runtime)
		return false;

	find_pod(cgroup, &found);
	*ret = found;
	return true;
}

bool recognition_is_containerd_service(const char *cgroup)
{
	return ends_like(cgroup, CONTAINERD_SERVICE);
}

bool recognition_is_made_by_containerd(const char *cgroup)
{
	return ends_like(cgroup, CONTAINERD_SERVICE "/*.slice:cri-containerd:*");
}

bool recognition_is_below_user_slice(const char *cgroup)
{
	return strstr(cgroup, "/user.slice/") != NULL;
}
