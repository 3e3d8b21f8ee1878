/* SPDX-License-Identifier: MIT */
/* The table of the files and directories that name containers, and how each is searched. */
#include "daemon/discovery/name_lookup.h"

#include "daemon/discovery/docker_labels.h"
#include "daemon/discovery/host_path.h"
#include "lib/util/escape.h"
#include "lib/util/file.h"
#include "lib/util/io_job.h"
#include "lib/util/log.h"

/* Kubernetes stores no pod of over 1.5 MiB, and Podman lists a container in under 1 KiB. */
#define MAX_CONFIG_BYTES (4 << 20)
#define MAX_LIST_BYTES (16 << 20)

/* A log link with fewer digits of the id could belong to another container of the same pod. */
#define MIN_CUT_ID_DIGITS 6

/* Docker's bundle has the root file system this far below the data-root, with every driver. */
#define DOCKER_ROOTFS_DEPTH 3

/* The state of a pass, for the containers of one user or of the host. */
struct name_search {
	struct name_lookup *lookups;
	struct host_user user;
	struct runtime_folders folders;
	struct name_lookup *by_id;	  /* the same; those of one id are linked by same_id */
	const struct name_source *source; /* the one that is being searched */
	unsigned bit;			  /* its bit in a lookup's sources */
};

typedef void name_visitor(struct name_search *search, const char *match);

struct name_source {
	enum runtime_folder folder;
	enum {
		ANYONE,
		HOST, /* as it must be if it has wildcards, which a user could make costly */
	} of;
	const char *runtimes[4];
	const char *glob; /* below each folder of that kind; it may have braces */
	name_visitor *visit;
	runtime_json_reader *read;
	const char *file;   /* in a container's own directory */
	name_visitor *peek; /* a shortcut, which is tried on every match before any is visited */
	enum {
		FINISH,
		WATCH_FOR_RENAME,
		TRY_EARLIER_SOURCES, /* since they know more */
	} after_match;
	enum {
		ANYWHERE,
		IN_PODS,
		OUTSIDE_PODS
	} pods;
};

static const char *const podman_lists[] = { "containers.json", "volatile-containers.json" };

static bool wants_source(const struct name_lookup *lookup, const struct name_search *search)
{
	return (lookup->sources & search->bit) && lookup->owner.uid == search->user.uid;
}

static void note_failure(struct name_lookup *lookup, enum name_lookup_failure failure)
{
	if (failure > lookup->failure)
		lookup->failure = failure;
}

static void note_failure_of_all(const struct name_search *search, enum name_lookup_failure failure)
{
	for (struct name_lookup *lookup = search->lookups; lookup; lookup = lookup->next)
		if (wants_source(lookup, search))
			note_failure(lookup, failure);
}

static struct name_lookup *find(const struct name_search *search, const char *id)
{
	struct name_lookup *lookup;

	HASH_FIND_STR(search->by_id, id, lookup);
	return lookup;
}

static void accept_names(const struct name_search *search, struct name_lookup *lookup,
			 const struct names_builder *builder)
{
	const unsigned remaining[] = { [FINISH] = 0,
				       [WATCH_FOR_RENAME] = search->bit,
				       [TRY_EARLIER_SOURCES] = search->bit - 1 };

	if (!wants_source(lookup, search))
		return;
	free(lookup->found);
	if (lookup->is_nested)
		lookup->found =
			name_rules_mark_as_owners(builder, &lookup->owner, search->user.name);
	else
		lookup->found = names_new(builder);
	lookup->stage = lookup->file ? NAME_LOOKUP_AWAITS_RENAME : NAME_LOOKUP_AWAITS_DETAILS;
	lookup->sources &= remaining[search->source->after_match];
	if (lookup->on_found)
		lookup->on_found(lookup);
}

static void read_document(struct name_search *search, struct name_lookup *lookup,
			  const char *folder, const char *path, struct json_object *document)
{
	struct runtime_json_source source = { document, lookup->container.runtime, &search->folders,
					      folder };
	struct names_builder builder;

	name_rules_from_path(&lookup->container, &builder);
	if (!search->source->read(&source, &builder))
		return;
	if (search->source->after_match == WATCH_FOR_RENAME && !lookup->file)
		lookup->file = xstrdup(path);
	accept_names(search, lookup, &builder);
}

static bool is_changed(const struct name_lookup *lookup, uint64_t stamp)
{
	for (size_t i = 0; i < ARRAY_SIZE(lookup->stamps); i++)
		if (lookup->stamps[i] == stamp)
			return false;
	return stamp != 0;
}

static void remember_stamp(struct name_lookup *lookup, uint64_t stamp)
{
	if (is_changed(lookup, stamp))
		lookup->stamps[lookup->n_stamps++ % ARRAY_SIZE(lookup->stamps)] = stamp;
}

static bool is_denied(const char *path)
{
	return !file_exists(AT_FDCWD, path) && errno == EACCES;
}

/* Loads a file, or says why not. An invalid one leaves *ret alone. */
static enum name_lookup_failure load(const struct name_search *search, const char *path,
				     size_t max_bytes, struct json_object **ret)
{
	int r = runtime_json_load(search->folders.user, path, max_bytes, ret);

	if (r != -EFBIG && r != -EBADMSG && r != -EPERM)
		return r == 0	    ? NAME_LOOKUP_NO_FAILURE :
		       r == -EACCES ? NAME_LOOKUP_DENIED :
				      NAME_LOOKUP_NO_FILE;

	CLEANUP(freep) char *shown = escape(path);
	log_debug("names", "ignoring %s until it changes: %s", shown,
		  r == -EFBIG ? "it is too large" :
		  r == -EPERM ? "it is not that user's" :
				"it is not a whole JSON document");
	return NAME_LOOKUP_BAD_FILE;
}

/* Loads a container's own file, unless this lookup has read it as it is. May return NULL. */
static struct json_object *load_if_changed(const struct name_search *search,
					   struct name_lookup *lookup, const char *path)
{
	struct json_object *document = NULL;
	uint64_t stamp = io_job_file_stamp(path, search->bit);
	enum name_lookup_failure failure;

	if (!stamp && is_denied(path))
		note_failure(lookup, NAME_LOOKUP_DENIED);
	if (!is_changed(lookup, stamp))
		return NULL;
	failure = load(search, path, MAX_CONFIG_BYTES, &document);
	note_failure(lookup, failure);
	if (document || failure == NAME_LOOKUP_BAD_FILE)
		remember_stamp(lookup, stamp);
	return document;
}

static void read_own_file(struct name_search *search, struct name_lookup *lookup, const char *dir)
{
	CLEANUP(freep)
	char *path = xasprintf("%s/%s/%s", dir, lookup->container.id, search->source->file);
	CLEANUP(json_object_putp) struct json_object *document = NULL;

	document = load_if_changed(search, lookup, path);
	if (document)
		read_document(search, lookup, dir, path, document);
}

/* Visits a directory that has a subdirectory for each container. */
static void visit_container_dirs(struct name_search *search, const char *dir)
{
	for (struct name_lookup *lookup = search->lookups; lookup; lookup = lookup->next) {
		const char *namespace = lookup->container.namespace;

		if (wants_source(lookup, search) &&
		    (!namespace[0] || streq(namespace, basename(dir))))
			read_own_file(search, lookup, dir);
	}
}

/* Returns the data-root that a bundle of Docker's shows, or NULL. */
static char *docker_root_of(const char *bundle_file)
{
	CLEANUP(json_object_putp) struct json_object *bundle = NULL;
	CLEANUP(freep) char *root = NULL;

	if (runtime_json_load(NULL, bundle_file, MAX_CONFIG_BYTES, &bundle) < 0)
		return NULL;
	root = xstrdup(runtime_json_string(json_object_object_get(bundle, "root"), "path") ?: "");
	for (int i = 0; i < DOCKER_ROOTFS_DEPTH; i++) {
		char *slash = strrchr(root, '/');

		if (!slash)
			return NULL;
		*slash = '\0';
	}
	return TAKE_PTR(root);
}

/* Visits Docker's bundles, for a data-root that is in no file of settings but on a command line. */
static void visit_docker_bundles(struct name_search *search, const char *dir)
{
	for (struct name_lookup *lookup = search->lookups; lookup; lookup = lookup->next) {
		CLEANUP(freep) char *bundle = NULL, *root = NULL, *found = NULL, *containers = NULL;

		if (!wants_source(lookup, search))
			continue;
		bundle = xasprintf("%s/%s/config.json", dir, lookup->container.id);
		root = docker_root_of(bundle);
		if (!root)
			continue;
		found = host_path_resolve(search->folders.host_root, root);
		containers = xasprintf("%s/containers", found);
		read_own_file(search, lookup, containers);
	}
}

static bool wants_list(const struct name_lookup *lookup, const struct name_search *search,
		       const char *path)
{
	return wants_source(lookup, search) && (!lookup->file || streq(lookup->file, path));
}

/* Returns the stamp of a list if that is news to any lookup that it can name, or else 0. */
static uint64_t new_stamp_of_list(const struct name_search *search, const char *path)
{
	uint64_t stamp = io_job_file_stamp(path, search->bit);
	const struct name_lookup *lookup;

	if (!stamp && is_denied(path))
		note_failure_of_all(search, NAME_LOOKUP_DENIED);
	DL_FOREACH (search->lookups, lookup)
		if (wants_list(lookup, search, path) && is_changed(lookup, stamp))
			return stamp;
	return 0;
}

static void read_list(struct name_search *search, const char *path, uint64_t stamp,
		      struct json_object *list)
{
	size_t n = json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
	struct name_lookup *lookup;

	for (size_t i = 0; i < n; i++) {
		struct json_object *entry = json_object_array_get_idx(list, i);

		DL_FOREACH2 (find(search, runtime_json_string(entry, "id") ?: ""), lookup, same_id)
			if (wants_list(lookup, search, path)) {
				remember_stamp(lookup, stamp);
				read_document(search, lookup, NULL, path, entry);
			}
	}
}

/* A new container is appended to its list, so its birth need not cost a parse of all the others. */
static void peek_at_lists(struct name_search *search, const char *dir)
{
	for (size_t i = 0; i < ARRAY_SIZE(podman_lists) && !search->folders.user; i++) {
		CLEANUP(freep) char *path = xasprintf("%s/%s", dir, podman_lists[i]);
		CLEANUP(json_object_putp) struct json_object *list = NULL;
		uint64_t stamp = new_stamp_of_list(search, path);

		if (stamp && runtime_json_load_end(path, &list) == 0)
			read_list(search, path, stamp, list);
	}
}

/* Visits a directory whose files have an entry for each container. */
static void visit_lists(struct name_search *search, const char *dir)
{
	for (size_t i = 0; i < ARRAY_SIZE(podman_lists); i++) {
		CLEANUP(freep) char *path = xasprintf("%s/%s", dir, podman_lists[i]);
		CLEANUP(json_object_putp) struct json_object *list = NULL;
		uint64_t stamp = new_stamp_of_list(search, path);
		enum name_lookup_failure failure;
		struct name_lookup *lookup;

		if (!stamp)
			continue;
		failure = load(search, path, MAX_LIST_BYTES, &list);
		note_failure_of_all(search, failure);
		if (!list && failure != NAME_LOOKUP_BAD_FILE)
			continue;

		DL_FOREACH (search->lookups, lookup)
			if (wants_list(lookup, search, path))
				remember_stamp(lookup, stamp);
		read_list(search, path, stamp, list);
	}
}

/*
 * What is left of the id in a cut name may be the end of a container's name, which a tenant chose.
 * But the link leads to pods/NAMESPACE_POD_UID/CONTAINER/N.log, and the cgroup gives the UID.
 */
static bool leads_to_its_pod(const char *link, const struct recognition *container)
{
	char target[PATH_MAX] = "", wanted[sizeof(container->pod_uid) + sizeof("_/")];

	snprintf(wanted, sizeof(wanted), "_%s/", container->pod_uid);
	return container->pod_uid[0] && readlink(link, target, sizeof(target) - 1) > 0 &&
	       strstr(target, "/pods/") && strstr(target, wanted);
}

static void accept_pod(const struct name_search *search, struct name_lookup *lookup,
		       const char *pod, const char *namespace, const char *container)
{
	struct names_builder builder;

	name_rules_from_path(&lookup->container, &builder);
	if (name_rules_pod(&builder, namespace, pod, container))
		accept_names(search, lookup, &builder);
}

/* Visits a link called POD_NAMESPACE_CONTAINER-ID.log. If that is too long, its end is cut off. */
static void visit_log_link(struct name_search *search, const char *link)
{
	char name[NAME_MAX + 1], *container = name;
	bool is_full = snprintf(name, sizeof(name), "%s", basename(link)) == NAME_MAX;
	const char *pod = strsep(&container, "_"), *namespace = strsep(&container, "_");
	char *id = container ? strrchr(container, '-') : NULL;
	struct name_lookup *lookup;
	size_t digits;

	if (!id)
		return;
	*id++ = '\0';
	digits = strspn(id, "0123456789abcdef");
	if (is_full ? !skip_prefix(".log", id + digits) : !streq(id + digits, ".log"))
		return;
	id[digits] = '\0';

	if (digits == RECOGNITION_ID_DIGITS) {
		DL_FOREACH2 (find(search, id), lookup, same_id)
			accept_pod(search, lookup, pod, namespace, container);
	} else if (is_full && digits >= MIN_CUT_ID_DIGITS) {
		DL_FOREACH (search->lookups, lookup)
			if (skip_prefix(lookup->container.id, id) &&
			    leads_to_its_pod(link, &lookup->container))
				accept_pod(search, lookup, pod, namespace, container);
	}
}

/* Visits a sandbox, whose path ends in FRAMEWORK/executors/EXECUTOR/runs/ID. */
static void visit_mesos_run(struct name_search *search, const char *dir)
{
	struct name_lookup *lookup;

	DL_FOREACH2 (find(search, basename(dir)), lookup, same_id) {
		CLEANUP(freep) char *path = xstrdup(dir);
		struct names_builder builder;
		char *parts[5]; /* from the end */

		for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
			parts[i] = strrchr(path, '/');
			*parts[i]++ = '\0';
		}
		name_rules_from_path(&lookup->container, &builder);
		if (name_rules_mesos(&builder, parts[4], parts[2]))
			accept_names(search, lookup, &builder);
	}
}

/*
 * The first source to name a container wins. Anyone can label a container as a pod's, so that is
 * believed only if the kubelet must have made it: in containerd's k8s.io, in CRI-O, or in a pod.
 */
/* clang-format off */
#define IN(kind) RUNTIME_FOLDER_##kind
#define STORAGE_CONTAINERS RUNTIME_FOLDERS_DRIVERS "-containers"
static const struct name_source sources[] = {
	{ IN(CONTAINERD_STATE), HOST, { "containerd", "kubernetes" }, RUNTIME_FOLDERS_TASKS "/k8s.io",
	  visit_container_dirs, runtime_json_read_cri, "config.json" },
	{ IN(CONTAINERD_STATE), HOST, { "containerd" }, RUNTIME_FOLDERS_TASKS "/*",
	  visit_container_dirs, runtime_json_read_nerdctl, "config.json", .pods = OUTSIDE_PODS },
	{ IN(NERDCTL), ANYONE, { "containerd" }, "etchosts/default",
	  visit_container_dirs, runtime_json_read_nerdctl_hosts, "meta.json" },
	{ IN(STORAGE), HOST, { "crio", "kubernetes" }, STORAGE_CONTAINERS,
	  visit_container_dirs, runtime_json_read_crio, "userdata/config.json" },
	{ IN(DOCKER), ANYONE, { "docker", "kubernetes" }, "containers",
	  visit_container_dirs, runtime_json_read_docker_pod, "config.v2.json", .pods = IN_PODS },
	{ IN(DOCKER), ANYONE, { "docker", "ecs" }, "containers",
	  visit_container_dirs, docker_labels_read, "config.v2.json", .pods = OUTSIDE_PODS,
	  .after_match = WATCH_FOR_RENAME },
	{ IN(DOCKER), HOST, { "docker", "ecs" }, "[0-9]*.[0-9]*/containers", /* with userns-remap */
	  visit_container_dirs, docker_labels_read, "config.v2.json", .pods = OUTSIDE_PODS,
	  .after_match = WATCH_FOR_RENAME },
	{ IN(CONTAINERD_STATE), HOST, { "docker", "ecs" }, RUNTIME_FOLDERS_TASKS "/moby*",
	  visit_docker_bundles, docker_labels_read, "config.v2.json", .pods = OUTSIDE_PODS,
	  .after_match = WATCH_FOR_RENAME },
	{ IN(STORAGE), ANYONE, { "podman" }, STORAGE_CONTAINERS,
	  visit_lists, runtime_json_read_podman, .peek = peek_at_lists,
	  .after_match = WATCH_FOR_RENAME },
	{ IN(LOG_LINKS), HOST, { "containerd", "crio", "docker", "kubernetes" }, "*",
	  visit_log_link, .after_match = TRY_EARLIER_SOURCES },
	{ IN(MESOS), HOST, { "mesos" }, "slaves/*/frameworks/*/executors/*/runs/*", visit_mesos_run },
};
/* clang-format on */

static bool covers(const struct name_source *source, const struct name_lookup *lookup)
{
	if (source->pods == (lookup->container.qos ? OUTSIDE_PODS : IN_PODS) ||
	    (source->of == HOST && lookup->owner.uid != 0))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(source->runtimes) && source->runtimes[i]; i++)
		if (streq(source->runtimes[i], lookup->container.runtime))
			return true;
	return false;
}

bool name_lookup_init(struct name_lookup *lookup, const struct recognition *container,
		      const struct container_owner *owner)
{
	*lookup = (struct name_lookup){ *container, .is_nested = owner,
					.failure = NAME_LOOKUP_NO_FOLDER };
	if (owner)
		lookup->owner = *owner;
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		if (covers(&sources[i], lookup)) {
			lookup->sources |= BIT(i);
			lookup->is_costly |=
				sources[i].folder == IN(MESOS) || lookup->owner.uid != 0;
		}
	return lookup->sources != 0;
}

void name_lookup_done(struct name_lookup *lookup)
{
	free(TAKE_PTR(lookup->file));
}

bool name_lookup_file_has_changed(const struct name_lookup *lookup)
{
	return is_changed(lookup, io_job_file_stamp(lookup->file, lookup->sources));
}

static bool is_wanted(const struct name_search *search)
{
	const struct name_lookup *lookup;

	DL_FOREACH (search->lookups, lookup)
		if (wants_source(lookup, search))
			return true;
	return false;
}

static void visit_matches(struct name_search *search, const char *folder)
{
	const struct name_source *source = search->source;
	CLEANUP(freep) char *inside = xasprintf("%s/.", folder);
	CLEANUP(globfree) glob_t matches = {};

	if (!file_exists(AT_FDCWD, inside)) {
		if (errno == EACCES)
			note_failure_of_all(search, NAME_LOOKUP_DENIED);
		return;
	}
	host_path_glob(folder, source->glob, &matches);
	if (matches.gl_pathc > 0)
		note_failure_of_all(search, NAME_LOOKUP_NO_FILE);
	for (size_t i = 0; source->peek && i < matches.gl_pathc; i++)
		source->peek(search, matches.gl_pathv[i]);
	for (size_t i = 0; i < matches.gl_pathc; i++)
		source->visit(search, matches.gl_pathv[i]);
}

/* Searches for all the lookups whose files are those of this user. */
static void search_for_user(struct name_search *search, uid_t uid)
{
	struct name_lookup *lookup;
	bool needs_user = false;

	DL_FOREACH (search->lookups, lookup)
		if (lookup->owner.uid == uid) {
			lookup->is_searched = true;
			needs_user |= uid != 0 || (lookup->is_nested && !lookup->owner.service[0]);
		}
	search->user.uid = uid;
	if (needs_user)
		host_user_find(search->folders.host_root, uid, &search->user);
	search->folders.user = uid == 0 ? NULL : &search->user;

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		const struct strv *folders;

		search->source = &sources[i];
		search->bit = BIT(i);
		if (!is_wanted(search))
			continue;
		folders = runtime_folders_get(&search->folders, sources[i].folder);
		for (size_t j = 0; j < folders->n && is_wanted(search); j++)
			visit_matches(search, folders->items[j]);
	}
	runtime_folders_done(&search->folders);
}

void name_lookup_search(const struct name_lookup_roots *roots, struct name_lookup *lookups)
{
	struct name_search search = { lookups, .folders = { roots->host, roots->mesos } };
	struct name_lookup *lookup;

	/* Ids repeat across containerd's namespaces, and when a container is restarted. */
	DL_FOREACH (lookups, lookup) {
		struct name_lookup *first = find(&search, lookup->container.id);

		lookup->is_searched = false;
		lookup->same_id = first ? TAKE(first->same_id, lookup) : NULL;
		if (!first)
			HASH_ADD_STR(search.by_id, container.id, lookup);
	}

	DL_FOREACH (lookups, lookup)
		if (!lookup->is_searched)
			search_for_user(&search, lookup->owner.uid);
	HASH_CLEAR(hh, search.by_id);
}
