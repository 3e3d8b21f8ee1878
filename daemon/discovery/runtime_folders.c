/* SPDX-License-Identifier: MIT */
/*
 * Files are found by a container's id, so a folder too many does no harm. That is why every value
 * of a setting is taken, whichever file or section would override it.
 */
#include "daemon/discovery/runtime_folders.h"

#include <strings.h>

#include "daemon/discovery/host_path.h"
#include "daemon/discovery/runtime_json.h"

#define MAX_SETTINGS_BYTES (1 << 20)

/* This bounds the work that a user's settings can cause. */
#define MAX_FOLDERS 24

#define CONTAINERD_SETTINGS "{,conf.d/,config.d/}*.toml"
#define STORAGE_SETTINGS "storage{.conf,.conf.d/*.conf}"

/* A row is a folder. If it has files, those have settings that give the folders. */
static const struct runtime_place {
	enum runtime_folder kind;
	enum {
		HOST,
		USER
	} of;
	const char *folder;
	const char *files; /* a glob, of JSON or TOML */
	const char *keys[2];
} places[] = {
#define KIND(name) RUNTIME_FOLDER_##name
	{ KIND(CONTAINERD_STATE), HOST, "/run/containerd" },
	{ KIND(CONTAINERD_STATE), HOST, "/run/k3s/containerd" }, /* and RKE2 */
	{ KIND(CONTAINERD_STATE), HOST, "/run/k0s/containerd" },
	{ KIND(CONTAINERD_STATE), HOST, "/var/snap/microk8s/common/run/containerd" },
	{ KIND(CONTAINERD_STATE), HOST, "/system/run/containerd" }, /* Talos's services */
	{ KIND(CONTAINERD_STATE), HOST, "/run/host-containerd" },   /* Bottlerocket's */
	{ KIND(CONTAINERD_STATE), HOST, "/run/docker/containerd/daemon" },
	{ KIND(CONTAINERD_STATE), HOST, "/run/snap.docker/containerd/daemon" },
	{ KIND(CONTAINERD_STATE), HOST, "/etc/containerd", CONTAINERD_SETTINGS, { "state" } },

	{ KIND(CONTAINERD_ROOT), HOST, "/var/lib/containerd" },
	{ KIND(CONTAINERD_ROOT), HOST, "/etc/containerd", CONTAINERD_SETTINGS, { "root" } },

	{ KIND(DOCKER), HOST, "/var/lib/docker" },
	{ KIND(DOCKER), HOST, "/var/snap/docker/common/var-lib-docker" },
	{ KIND(DOCKER), HOST, "/etc/docker", "daemon.json", { "data-root", "graph" } },
	{ KIND(DOCKER), HOST, "/var/snap/docker/current/config", "daemon.json", { "data-root" } },
	{ KIND(DOCKER), USER, "$HOME/.local/share/docker" },
	{ KIND(DOCKER), USER, "$HOME/.config/docker", "daemon.json", { "data-root" } },

	{ KIND(STORAGE), HOST, "/var/lib/containers/storage" },
	{ KIND(STORAGE), HOST, "/run/containers/storage" },
	{ KIND(STORAGE), HOST, "/etc/containers", STORAGE_SETTINGS, { "graphroot", "runroot" } },
	{ KIND(STORAGE),
	  HOST,
	  "/usr/share/containers",
	  "storage.conf",
	  { "graphroot", "runroot" } },
	{ KIND(STORAGE), HOST, "/etc/crio", "crio.conf{,.d/*}", { "root", "runroot" } },
	{ KIND(STORAGE), USER, "$HOME/.local/share/containers/storage" },
	{ KIND(STORAGE), USER, "/run/user/$UID/containers" },
	{ KIND(STORAGE),
	  USER,
	  "$HOME/.config/containers",
	  "storage.conf",
	  { "graphroot", "runroot" } },
	{ KIND(STORAGE), USER, "/etc/containers", STORAGE_SETTINGS, { "rootless_storage_path" } },

	/* The last part is a hash of containerd's usual address. */
	{ KIND(NERDCTL), USER, "$HOME/.local/share/nerdctl/1935db59" },

	{ KIND(LOG_LINKS), HOST, "/var/log/containers" },
#undef KIND
};

/* Replaces the variables that containers/storage allows in a path, as $NAME or ${NAME}. */
static void expand(const struct host_user *user, const char *text, char out[static PATH_MAX])
{
	CLEANUP(freep) char *uid = xasprintf("%u", user ? user->uid : 0);
	const char *variables[][3] = {
		{ "$HOME", "${HOME}", user ? user->home : "/root" },
		{ "$USER", "${USER}", user ? user->name : "root" },
		{ "$UID", "${UID}", uid },
	};
	size_t n = 0;

	while (*text && n < PATH_MAX - 1) {
		const char *rest = NULL, *value = NULL;

		for (size_t i = 0; i < ARRAY_SIZE(variables) && !rest; i++) {
			rest = skip_prefix(text, variables[i][0]) ?:
				       skip_prefix(text, variables[i][1]);
			value = variables[i][2];
		}
		n += snprintf(out + n, PATH_MAX - n, "%.*s", rest ? PATH_MAX : 1,
			      rest ? value : text);
		text = rest ?: text + 1;
	}
}

static char *locate(const struct runtime_folders *folders, const char *folder)
{
	char path[PATH_MAX] = "";

	expand(folders->user, folder, path);
	return host_path_resolve(folders->host_root, path);
}

static void add(struct runtime_folders *folders, enum runtime_folder kind, const char *folder)
{
	struct strv *list = &folders->lists[kind];
	CLEANUP(freep) char *path = NULL;

	if (!folder || !folder[0] || list->n == MAX_FOLDERS)
		return;
	path = locate(folders, folder);
	if (!strv_contains(list, path))
		strv_push(list, TAKE_PTR(path));
}

/* Go's decoders ignore the case of a key. */
static bool is_wanted(const struct runtime_place *place, const char *key)
{
	return strcasecmp(key, place->keys[0]) == 0 ||
	       (place->keys[1] && strcasecmp(key, place->keys[1]) == 0);
}

static void read_json(struct runtime_folders *folders, const struct runtime_place *place,
		      char *text)
{
	CLEANUP(json_object_putp) struct json_object *settings = NULL;
	struct json_object_iter member;

	if (runtime_json_parse(text, MAX_SETTINGS_BYTES, &settings) < 0 ||
	    !json_object_is_type(settings, json_type_object))
		return;
	json_object_object_foreachC(settings, member) if (is_wanted(place, member.key))
		add(folders, place->kind, runtime_json_string(settings, member.key));
}

/* Takes the lines of the form [TABLE.]KEY = "VALUE". No library for TOML is packaged for C. */
static void read_toml(struct runtime_folders *folders, const struct runtime_place *place,
		      char *text)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		char *left = strsep(&line, "="), *key = NULL, *value, *end;

		if (!line || strchr(left, '#'))
			continue;
		for (char *word; (word = strsep(&left, " \t.\"'"));)
			key = word[0] ? word : key;
		value = line + strspn(line, " \t");
		end = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
		if (key && end && is_wanted(place, key)) {
			*end = '\0';
			add(folders, place->kind, value + 1);
		}
	}
}

static void read_settings(struct runtime_folders *folders, const struct runtime_place *place)
{
	const struct host_user *writer = skip_prefix(place->folder, "$HOME") ? folders->user : NULL;
	CLEANUP(freep) char *folder = locate(folders, place->folder);
	CLEANUP(globfree) glob_t files = {};

	host_path_glob(folder, place->files, &files);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		CLEANUP(freep) char *text = NULL;

		if (host_user_read_file(writer, files.gl_pathv[i], MAX_SETTINGS_BYTES, &text) == 0)
			(strstr(place->files, ".json") ? read_json : read_toml)(folders, place,
										text);
	}
}

const struct strv *runtime_folders_get(struct runtime_folders *folders, enum runtime_folder kind)
{
	if (TAKE(folders->known, folders->known | BIT(kind)) & BIT(kind))
		return &folders->lists[kind];

	for (const struct runtime_place *it = places; it < places + ARRAY_SIZE(places); it++) {
		if (it->kind != kind || it->of != (folders->user ? USER : HOST))
			continue;
		if (it->files)
			read_settings(folders, it);
		else
			add(folders, kind, it->folder);
	}
	if (kind == RUNTIME_FOLDER_MESOS && !folders->user)
		add(folders, kind, folders->mesos_work_dir);
	return &folders->lists[kind];
}

void runtime_folders_done(struct runtime_folders *folders)
{
	for (size_t i = 0; i < RUNTIME_FOLDER_COUNT; i++)
		strv_done(&folders->lists[i]);
	folders->known = 0;
}
