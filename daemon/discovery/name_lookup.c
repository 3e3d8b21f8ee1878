/* SPDX-License-Identifier: MIT */
/* The table of the files and directories that name containers, and how each is searched. */
#include "daemon/discovery/name_lookup.h"

#include <glob.h>

#include "daemon/discovery/runtime_json.h"
#include "lib/util/escape.h"
#include "lib/util/io_job.h"
#include "lib/util/log.h"

/* Kubernetes stores no pod of over 1.5 MiB, and Podman lists a container in under 1 KiB. */
#define MAX_CONFIG_BYTES (4 << 20)
#define MAX_LIST_BYTES (16 << 20)

#define ID_DIGITS 64

/* A log link with fewer digits of the id could belong to another container of the same pod. */
#define MIN_CUT_ID_DIGITS 6

/* The state of a pass. */
struct name_search {
	struct name_lookup *lookups;
	struct name_lookup *by_id;	  /* the same; those of one id are linked by same_id */
	const struct name_source *source; /* the one that is being searched */
	unsigned bit;			  /* its bit in a lookup's sources */
};

typedef void name_visitor(struct name_search *search, const char *match);

struct name_source {
	const char *runtimes[4];
	const char *glob; /* below the host's root; it may have braces */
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
	bool in_mesos; /* the glob starts in the agent's work directory */
};

static bool wants_source(const struct name_lookup *lookup, const struct name_search *search)
{
	return lookup->sources & search->bit;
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
	free(TAKE(lookup->found, names_new(builder)));
	lookup->stage = lookup->file ? NAME_LOOKUP_AWAITS_RENAME : NAME_LOOKUP_AWAITS_DETAILS;
	lookup->sources &= remaining[search->source->after_match];
	if (lookup->on_found)
		lookup->on_found(lookup);
}

static void read_document(const struct name_search *search, struct name_lookup *lookup,
			  const char *path, struct json_object *document)
{
	struct names_builder builder;

	name_rules_from_path(&lookup->container, &builder);
	if (!search->source->read(document, lookup->container.runtime, &builder))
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

/* Loads a file. Returns false if that is worth trying again. An invalid one leaves *ret alone. */
static bool load(const char *path, size_t max_bytes, struct json_object **ret)
{
	int r = runtime_json_load(path, max_bytes, ret);

	if (r != -EFBIG && r != -EBADMSG)
		return r == 0;

	CLEANUP(freep) char *shown = escape(path);
	log_debug("names", "ignoring %s until it changes: %s", shown,
		  r == -EFBIG ? "it is too large" : "it is not a whole JSON document");
	return true;
}

/* Visits a directory that has a subdirectory for each container. */
static void visit_container_dirs(struct name_search *search, const char *dir)
{
	for (struct name_lookup *lookup = search->lookups; lookup; lookup = lookup->next) {
		CLEANUP(json_object_putp) struct json_object *document = NULL;
		const struct recognition *container = &lookup->container;
		CLEANUP(freep) char *path = NULL;
		uint64_t stamp;

		if (!wants_source(lookup, search) ||
		    (container->namespace[0] && !streq(container->namespace, basename(dir))))
			continue;
		path = xasprintf("%s/%s/%s", dir, container->id, search->source->file);
		stamp = io_job_file_stamp(path, search->bit);
		if (is_changed(lookup, stamp) && load(path, MAX_CONFIG_BYTES, &document)) {
			remember_stamp(lookup, stamp);
			read_document(search, lookup, path, document);
		}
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

	DL_FOREACH (search->lookups, lookup)
		if (wants_list(lookup, search, path) && is_changed(lookup, stamp))
			return stamp;
	return 0;
}

static void read_list(const struct name_search *search, const char *path, uint64_t stamp,
		      struct json_object *list)
{
	size_t n = json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
	struct name_lookup *lookup;

	for (size_t i = 0; i < n; i++) {
		struct json_object *entry = json_object_array_get_idx(list, i);

		DL_FOREACH2 (find(search, runtime_json_string(entry, "id") ?: ""), lookup, same_id)
			if (wants_list(lookup, search, path)) {
				remember_stamp(lookup, stamp);
				read_document(search, lookup, path, entry);
			}
	}
}

/* A new container is appended to its list, so its birth need not cost a parse of all the others. */
static void peek_at_list(struct name_search *search, const char *path)
{
	CLEANUP(json_object_putp) struct json_object *list = NULL;
	uint64_t stamp = new_stamp_of_list(search, path);

	if (stamp && runtime_json_load_end(path, &list) == 0)
		read_list(search, path, stamp, list);
}

/* Visits a file that has an entry for each container. */
static void visit_list(struct name_search *search, const char *path)
{
	CLEANUP(json_object_putp) struct json_object *list = NULL;
	uint64_t stamp = new_stamp_of_list(search, path);
	struct name_lookup *lookup;

	if (!stamp || !load(path, MAX_LIST_BYTES, &list))
		return;

	DL_FOREACH (search->lookups, lookup)
		if (wants_list(lookup, search, path))
			remember_stamp(lookup, stamp);
	read_list(search, path, stamp, list);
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

	if (digits == ID_DIGITS) {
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
static const struct name_source sources[] = {
	{ { "containerd", "kubernetes" },
	  "{" RECOGNITION_CONTAINERD_TASKS "," RECOGNITION_K3S_TASKS "}/k8s.io",
	  visit_container_dirs, runtime_json_read_cri, "config.json" },
	{ { "containerd" }, RECOGNITION_CONTAINERD_TASKS "/*",
	  visit_container_dirs, runtime_json_read_nerdctl, "config.json", .pods = OUTSIDE_PODS },
	{ { "crio", "kubernetes" }, "run/containers/storage/*-containers",
	  visit_container_dirs, runtime_json_read_crio, "userdata/config.json" },
	{ { "docker", "kubernetes" }, "var/lib/docker/containers",
	  visit_container_dirs, runtime_json_read_docker_pod, "config.v2.json", .pods = IN_PODS },
	{ { "docker", "ecs" }, "var/lib/docker/containers",
	  visit_container_dirs, runtime_json_read_docker, "config.v2.json", .pods = OUTSIDE_PODS,
	  .after_match = WATCH_FOR_RENAME },
	{ { "podman" }, "var/lib/containers/storage/*-containers/{,volatile-}containers.json",
	  visit_list, runtime_json_read_podman, .peek = peek_at_list, .after_match = WATCH_FOR_RENAME },
	{ { "containerd", "crio", "docker", "kubernetes" }, "var/log/containers/*",
	  visit_log_link, .after_match = TRY_EARLIER_SOURCES },
	{ { "mesos" }, "slaves/*/frameworks/*/executors/*/runs/*",
	  visit_mesos_run, .in_mesos = true },
};
/* clang-format on */

static bool covers(const struct name_source *source, const struct recognition *container)
{
	if (source->pods == (container->qos ? OUTSIDE_PODS : IN_PODS))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(source->runtimes) && source->runtimes[i]; i++)
		if (streq(source->runtimes[i], container->runtime))
			return true;
	return false;
}

bool name_lookup_init(struct name_lookup *lookup, const struct recognition *container)
{
	*lookup = (struct name_lookup){ .container = *container };
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		if (covers(&sources[i], container)) {
			lookup->sources |= BIT(i);
			lookup->is_costly |= sources[i].in_mesos;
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

/* Appends a directory and a slash to a glob, and quotes the characters that are special there. */
static char *add_quoted(char *out, const char *dir)
{
	for (; *dir; *out++ = *dir++)
		if (strchr("*?[{},\\", *dir))
			*out++ = '\\';
	return stpcpy(out, "/");
}

static void visit_matches(struct name_search *search, const char *host, const char *below)
{
	const struct name_source *source = search->source;
	size_t size = 2 * (strlen(host) + strlen(below)) + strlen(source->glob) + sizeof("//");
	CLEANUP(freep) char *pattern = xmalloc(size);
	CLEANUP(globfree) glob_t matches = {};

	stpcpy(add_quoted(add_quoted(pattern, host), below), source->glob);
	if (glob(pattern, GLOB_NOSORT | GLOB_BRACE, NULL, &matches) != 0)
		return;
	for (size_t i = 0; source->peek && i < matches.gl_pathc; i++)
		source->peek(search, matches.gl_pathv[i]);
	for (size_t i = 0; i < matches.gl_pathc; i++)
		source->visit(search, matches.gl_pathv[i]);
}

void name_lookup_search(const struct name_lookup_roots *roots, struct name_lookup *lookups)
{
	struct name_search search = { lookups };
	struct name_lookup *lookup;

	/* Ids repeat across containerd's namespaces, and when a container is restarted. */
	DL_FOREACH (lookups, lookup) {
		struct name_lookup *first = find(&search, lookup->container.id);

		lookup->same_id = first ? TAKE(first->same_id, lookup) : NULL;
		if (!first)
			HASH_ADD_STR(search.by_id, container.id, lookup);
	}

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		const char *below = sources[i].in_mesos ? roots->mesos : "";
		bool wanted = false;

		search.source = &sources[i];
		search.bit = BIT(i);
		DL_FOREACH (lookups, lookup)
			wanted |= wants_source(lookup, &search);
		if (wanted && below)
			visit_matches(&search, roots->host, below);
	}
	HASH_CLEAR(hh, search.by_id);
}
