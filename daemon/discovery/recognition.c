/* SPDX-License-Identifier: MIT */
/* The table of the runtimes' cgroup layouts, and the code that matches a path against it. */
#include "daemon/discovery/recognition.h"

#include <fnmatch.h>

#include "daemon/discovery/host_path.h"
#include "lib/util/file.h"
#include "lib/util/parse.h"

/* The services that run containerd, by itself or in a distribution of Kubernetes. */
#define CONTAINERD_SERVICES                                                             \
	"system.slice/@(containerd|k3s|k3s-agent|rke2-server|rke2-agent|k0scontroller|" \
	"k0sworker|snap.microk8s.daemon-containerd|snap.k8s.containerd).service"

/* Kata puts this before the name that a cgroup would have had. */
#define KATA_PREFIX "kata_"

#define HEX32 RECOGNITION_HEX8 RECOGNITION_HEX8 RECOGNITION_HEX8 RECOGNITION_HEX8
#define HEX64 HEX32 HEX32
#define UUID RECOGNITION_UUID("-")
#define NUMBER "+([0-9])"
#define BASE32 "[0-9A-HJKMNP-TV-Z]"
#define BASE32_4 BASE32 BASE32 BASE32 BASE32
#define SLUID "s" BASE32 BASE32_4 BASE32_4 BASE32_4

/* A container's cgroup is called PREFIX ID SUFFIX. The first row that matches wins. */
static const struct recognition_layout {
	const char *runtime;
	const char *parent; /* a glob over the last components of the parent's path; NULL for any */
	const char *prefix; /* one that starts with ':' comes after the name of a slice */
	const char *id;	    /* an extended glob, as for FNM_EXTMATCH */
	const char *suffix;
	bool is_overhead;
} layouts[] = {
	{ "kata", "kata_overhead", "", "?(*:)" HEX64, "", true },
	{ "docker", "docker", "", HEX64, "" },
	{ "docker", NULL, "docker-", HEX64, ".scope" },
	{ "docker", NULL, ":docker:", HEX64, "" },
	{ "containerd", NULL, "cri-containerd-", HEX64, ".scope" },
	{ "containerd", NULL, "nerdctl-", HEX64, ".scope" },
	{ "containerd", NULL, ":cri-containerd:", HEX64, "" },
	{ "crio", NULL, "crio-", HEX64, ".scope" },
	{ "crio", NULL, "crio-", HEX64, "" },
	{ "crio", NULL, ":crio:", HEX64, "" },
	{ "kubernetes", "kubepods/pod*", "", HEX64, "" },
	{ "kubernetes", "kubepods/burstable/pod*", "", HEX64, "" },
	{ "kubernetes", "kubepods/besteffort/pod*", "", HEX64, "" },
	{ "kubernetes", "*kubepods-*pod*.slice", "", HEX64, "" },
	{ "podman", NULL, "libpod-", HEX64, ".scope" },
	{ "podman", NULL, "libpod-", HEX64, "" },
	{ "podman", NULL, "libpod-payload-", HEX64, "" },
	{ "podman", NULL, ":libpod:", HEX64, "" },
	{ "mesos", "mesos", "", UUID, "" },
	{ "mesos", "mesos/*/mesos", "", "!(leaf|agent)", "" },
	{ "lxc", NULL, "lxc.payload.", "*", "" },
	{ "lxc", "lxc", "", "!(lxc.monitor.*)", "" },
	{ "machine", NULL, "systemd-nspawn@", "*", ".service" },
	{ "machine", NULL, "machine-", "*", ".scope" },
	{ "nomad", "nomad.slice", "", UUID ".?*", ".scope" },
	{ "nomad", "nomad.slice/share.slice", "", UUID ".?*", ".scope" },
	{ "nomad", "nomad.slice/reserve.slice", "", UUID ".?*", ".scope" },
	{ "slurm", "?(*_)slurmstepd.scope", "job_", NUMBER, "" },
	{ "slurm", "?(*_)slurmstepd.scope", "", SLUID, "" },
	{ "slurm", "slurm?(_*)/uid_*", "job_", NUMBER, "" },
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
	return path && fnmatch(glob, path, FNM_PATHNAME | FNM_EXTMATCH) == 0;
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

static bool matches_layout(const struct recognition_layout *layout, const char *name,
			   const char *parent, struct recognition *ret)
{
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

/* Returns whether a folder of that kind has a match, and gives the last but one part of its path.
 */
static bool find_folder(struct runtime_folders *folders, enum runtime_folder kind,
			const char *pattern, char above[static NAME_MAX + 1])
{
	const struct strv *list = runtime_folders_get(folders, kind);

	for (size_t i = 0; i < list->n; i++) {
		CLEANUP(globfree) glob_t matches = {};
		const char *end;

		host_path_glob(list->items[i], pattern, &matches);
		if (matches.gl_pathc == 0)
			continue;
		end = last_components(matches.gl_pathv[0], 2);
		snprintf(above, NAME_MAX + 1, "%.*s", (int)strcspn(end, "/"), end);
		return true;
	}
	return false;
}

/* With --cgroup-parent and the cgroupfs driver, the cgroup is just an ID, and may be anywhere. */
static const char *runtime_of_id(const char *id, struct runtime_folders *folders,
				 struct recognition *ret)
{
	CLEANUP(freep) char *files = xasprintf("containers/%s", id);
	CLEANUP(freep) char *bundle = xasprintf(RUNTIME_FOLDERS_TASKS "/*/%s", id);
	char above[NAME_MAX + 1];

	if (find_folder(folders, RUNTIME_FOLDER_DOCKER, files, above))
		return "docker";
	if (!find_folder(folders, RUNTIME_FOLDER_CONTAINERD_STATE, bundle, above))
		return NULL;
	if (fnmatch("moby?(-*)", above, FNM_EXTMATCH) == 0)
		return "docker";
	memcpy(ret->namespace, above, sizeof(above));
	return "containerd";
}

/* A plain containerd task has the cgroup NAMESPACE/NAME, so only its bundle identifies it. */
static const char *runtime_of_task(const char *task, struct runtime_folders *folders,
				   struct recognition *ret)
{
	const struct strv *states = runtime_folders_get(folders, RUNTIME_FOLDER_CONTAINERD_STATE);
	char renamed[NAME_MAX + sizeof("system/")];

	/* Talos has the kubelet and etcd in a cgroup of their own, but not in such a namespace. */
	if (task && skip_prefix(task, "podruntime/")) {
		snprintf(renamed, sizeof(renamed), "system/%s", basename(task));
		task = renamed;
	}
	for (size_t i = 0; task && i < states->n; i++) {
		CLEANUP(freep)
		char *path = xasprintf("%s/" RUNTIME_FOLDERS_TASKS "/%s/", states->items[i], task);

		if (!file_exists(AT_FDCWD, path))
			continue;
		snprintf(ret->namespace, sizeof(ret->namespace), "%.*s", (int)strcspn(task, "/"),
			 task);
		return "containerd";
	}
	return NULL;
}

static const char *runtime_by_files(const char *cgroup, const char *name,
				    struct runtime_folders *folders, struct recognition *ret)
{
	bool is_id = fnmatch(HEX64, name, 0) == 0;

	if (!cut_suffix(is_id ? name : last_components(cgroup, 1), "", ret->id, sizeof(ret->id)))
		return NULL;
	return is_id ? runtime_of_id(name, folders, ret) :
		       runtime_of_task(last_components(cgroup, 2), folders, ret);
}

/* Reads a pod's UID. The systemd driver writes '_' for '-', and a static pod's UID has neither. */
static bool parse_pod_uid(const char *text, bool in_slice, struct recognition *ret)
{
	const char *glob = in_slice ? "@(" RECOGNITION_UUID("_") "|" HEX32 ").slice*" :
				      "@(" UUID "|" HEX32 ")?(/*)";

	if (fnmatch(glob, text, FNM_EXTMATCH) != 0)
		return false;
	for (char *out = ret->pod_uid; !strchr("./", *text); text++)
		*out++ = (char)(*text == '_' ? '-' : *text);
	return true;
}

/* Returns the rest of the path from the pod's UID on, or NULL outside a pod. */
static const char *find_pod(const char *cgroup, struct recognition *ret)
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

	for (const char *at = cgroup; (at = strstr(at + 1, "kubepods"));)
		for (size_t i = 0; i < ARRAY_SIZE(pods); i++) {
			const char *uid = skip_prefix(at, pods[i].prefix);

			/* A slice's name begins with those above it: the kubelet's cgroupRoot. */
			if (uid && (at[-1] == '/' || (at[-1] == '-' && pods[i].in_slice)) &&
			    parse_pod_uid(uid, pods[i].in_slice, ret)) {
				ret->qos = pods[i].qos;
				return uid;
			}
		}
	return NULL;
}

bool recognition_from_cgroup(const char *cgroup, struct runtime_folders *folders,
			     struct recognition *ret)
{
	const char *name = last_components(cgroup, 1);
	struct recognition found = {};
	char parent[PATH_MAX];

	snprintf(parent, sizeof(parent), "%.*s", (int)(name - 1 - cgroup), cgroup);
	if (fnmatch(KATA_PREFIX "?(crio-)" HEX64, name, FNM_EXTMATCH) == 0)
		name += strlen(KATA_PREFIX);
	for (size_t i = 0; i < ARRAY_SIZE(layouts) && !found.runtime; i++)
		if (matches_layout(&layouts[i], name, parent, &found)) {
			found.runtime = layouts[i].runtime;
			found.is_overhead = layouts[i].is_overhead;
		}

	if (!found.runtime && is_system_service(cgroup, &found))
		found.runtime = "systemd";
	if (!found.runtime && folders)
		found.runtime = runtime_by_files(cgroup, name, folders, &found);
	if (!found.runtime)
		return false;

	find_pod(cgroup, &found);
	*ret = found;
	return true;
}

bool recognition_as_pod_overhead(const char *cgroup, struct recognition *ret)
{
	struct recognition found = { "kubernetes", .is_overhead = true };

	/* CRI-O puts conmon in system.slice, unless its monitor_cgroup is "pod". */
	if (!find_pod(cgroup, &found) && !ends_like(cgroup, "crio-conmon-" HEX64 "?(.scope)"))
		return false;
	*ret = found;
	return true;
}

bool recognition_ends_in_id(const char *cgroup)
{
	return ends_like(cgroup, HEX64);
}

bool recognition_is_pod(const char *cgroup)
{
	const char *rest = find_pod(cgroup, &(struct recognition){});

	return rest && !strpbrk(rest, "/:");
}

bool recognition_is_made_by_containerd(const char *cgroup)
{
	return strchr(cgroup, ':') &&
	       ends_like(cgroup, CONTAINERD_SERVICES "/*.slice:cri-containerd:" HEX64);
}

bool recognition_find_user(const char *cgroup, uid_t *ret)
{
	const char *rest = skip_prefix(strstr(cgroup, "/user.slice/") ?: "", "/user.slice/user-");
	uint64_t uid;

	if (!rest || parse_digits(&rest, &uid) < 0 || uid >= (uid_t)-1 ||
	    !skip_prefix(rest, ".slice/"))
		return false;
	*ret = (uid_t)uid;
	return true;
}

bool recognition_is_below_user_slice(const char *cgroup)
{
	return strstr(cgroup, "/user.slice/") != NULL;
}
