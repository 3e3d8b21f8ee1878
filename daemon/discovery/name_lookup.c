/* SPDX-License-Identifier: MIT */
#include "daemon/discovery/name_lookup.h"

#include <glob.h>
#include <sys/stat.h>

#include "daemon/discovery/runtime_json.h"
#include "lib/util/escape.h"
#include "lib/util/log.h"

/* Kubernetes stores no pod of over 1.5 MiB, and Podman lists a container in under 1 KiB. */
#define MAX_CONFIG_BYTES (4 << 20)
#define MAX_LIST_BYTES (16 << 20)

#define ID_DIGITS 64
#define MIN_CUT_ID_DIGITS 6

/* One source's turn in a pass. */
struct search {
	const struct source *source;
	unsigned bit;
	struct lookup *lookups; /* those that it may have news for; linked by next_in_search */
	struct lookup *by_id;	/* the same; those of one id are linked by same_id */
};

/* What is left to do once a source has named a container. */
enum sequel {
	DONE,
	FOLLOW,	 /* it can be renamed there */
	IMPROVE, /* the sources before this one know more */
};

enum pods {
	ANYWHERE,
	IN_PODS,
	OUTSIDE_PODS
};

struct source {
	const char *runtimes[4];
	const char *glob; /* below the host's root */
	void (*visit)(struct search *search, const char *match);
	const char *file; /* in a container's own folder */
	document_reader *read;
	enum sequel sequel;
	enum pods pods;
	bool in_mesos; /* the glob starts in the agent's work folder */
};

static struct lookup *find(const struct search *search, const char *id)
{
	struct lookup *lookup;

	HASH_FIND_STR(search->by_id, id, lookup);
	return lookup;
}

static void conclude(const struct search *search, struct lookup *lookup, const struct draft *draft)
{
	const unsigned left[] = { [DONE] = 0, [FOLLOW] = search->bit, [IMPROVE] = search->bit - 1 };

	if (lookup->is_named)
		return;
	lookup->found = names_new(draft);
	if (!lookup->found) {
		memset(lookup->seen, 0, sizeof(lookup->seen)); /* so that it is tried again */
		return;
	}

	lookup->is_named = true;
	lookup->is_followed = search->source->sequel == FOLLOW;
	lookup->sources &= left[search->source->sequel];
	if (lookup->on_found)
		lookup->on_found(lookup);
}

static void consult(const struct search *search, struct lookup *lookup,
		    struct json_object *document)
{
	struct draft draft;

	draft_from_path(&lookup->container, &draft);
	if (search->source->read(document, &lookup->container, &draft))
		conclude(search, lookup, &draft);
}

/* A number that changes whenever the file does, or 0 if there is no such regular file. */
static uint64_t stamp_of(const struct search *search, const char *path)
{
	uint64_t stamp = search->bit;
	struct stat st;

	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return 0;

	const uint64_t parts[] = { st.st_ino, st.st_size, st.st_ctim.tv_sec, st.st_ctim.tv_nsec };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		stamp = stamp * UINT64_C(0x9e3779b97f4a7c15) + parts[i];
	return stamp ?: 1;
}

static bool is_news(const struct lookup *lookup, uint64_t stamp)
{
	for (size_t i = 0; i < ARRAY_SIZE(lookup->seen); i++)
		if (lookup->seen[i] == stamp)
			return false;
	return stamp != 0;
}

static void mark_seen(struct lookup *lookup, uint64_t stamp)
{
	if (is_news(lookup, stamp))
		lookup->seen[lookup->n_seen++ % ARRAY_SIZE(lookup->seen)] = stamp;
}

/* Returns false if the same file may do better next time. A useless one leaves *ret alone. */
static bool load(const char *path, size_t max_bytes, struct json_object **ret)
{
	int r = document_load(path, max_bytes, ret);

	if (r != -EFBIG && r != -EBADMSG)
		return r == 0;

	CLEANUP(freep) char *shown = escape(path);
	log_debug("names", "passing over %s until it changes: %s", shown ?: "a file",
		  r == -EFBIG ? "it is too large" : "it is not a whole JSON document");
	return true;
}

static void read_own_file(const struct search *search, struct lookup *lookup, const char *folder)
{
	CLEANUP(json_object_putp) struct json_object *document = NULL;
	char path[PATH_MAX];
	uint64_t stamp;

	if (snprintf(path, sizeof(path), "%s/%s/%s", folder, lookup->container.id,
		     search->source->file) >= (int)sizeof(path))
		return;

	stamp = stamp_of(search, path);
	if (is_news(lookup, stamp) && load(path, MAX_CONFIG_BYTES, &document)) {
		mark_seen(lookup, stamp);
		consult(search, lookup, document);
	}
}

/* A folder with a folder for each container. */
static void visit_folders(struct search *search, const char *folder)
{
	struct lookup *lookup;

	DL_FOREACH2 (search->lookups, lookup, next_in_search) {
		const char *namespace = lookup->container.namespace;

		if (!lookup->is_named && (!namespace[0] || streq(namespace, basename(folder))))
			read_own_file(search, lookup, folder);
	}
}

/* A file with an entry for each container. */
static void visit_list(struct search *search, const char *path)
{
	CLEANUP(json_object_putp) struct json_object *list = NULL;
	uint64_t stamp = stamp_of(search, path);
	struct lookup *lookup;
	bool wanted = false;

	DL_FOREACH2 (search->lookups, lookup, next_in_search)
		wanted |= is_news(lookup, stamp);
	if (!wanted || !load(path, MAX_LIST_BYTES, &list))
		return;

	DL_FOREACH2 (search->lookups, lookup, next_in_search)
		mark_seen(lookup, stamp);
	if (!json_object_is_type(list, json_type_array))
		return;

	for (size_t i = 0; i < json_object_array_length(list); i++) {
		struct json_object *entry = json_object_array_get_idx(list, i);

		DL_FOREACH2 (find(search, document_string(entry, "id") ?: ""), lookup, same_id)
			consult(search, lookup, entry);
	}
}

/*
 * What is left of the id in a cut name may be the end of a container's name, which a tenant chose.
 * But the link leads to pods/NAMESPACE_POD_UID/CONTAINER/N.log, and the cgroup tells the UID.
 */
static bool leads_to_its_pod(const char *link, const struct recognition *container)
{
	char target[PATH_MAX] = "", wanted[sizeof(container->pod_uid) + sizeof("_/")];

	snprintf(wanted, sizeof(wanted), "_%s/", container->pod_uid);
	return container->pod_uid[0] && readlink(link, target, sizeof(target) - 1) > 0 &&
	       strstr(target, "/pods/") && strstr(target, wanted);
}

static void conclude_link(const struct search *search, struct lookup *lookup, const char *pod,
			  const char *namespace, const char *container)
{
	struct draft draft;

	draft_from_path(&lookup->container, &draft);
	if (draft_pod(&draft, namespace, pod, container))
		conclude(search, lookup, &draft);
}

/* POD_NAMESPACE_CONTAINER-ID.log. To fit into a file's name, it loses the end of the id. */
static void visit_log_link(struct search *search, const char *link)
{
	char name[NAME_MAX + 1], *container = name;
	bool is_full = snprintf(name, sizeof(name), "%s", basename(link)) == NAME_MAX;
	const char *pod = strsep(&container, "_"), *namespace = strsep(&container, "_");
	char *id = container ? strrchr(container, '-') : NULL;
	struct lookup *lookup;
	size_t digits;

	if (!id)
		return;
	*id++ = '\0';
	digits = strspn(id, HEX_DIGITS);
	if (is_full ? !skip_prefix(".log", id + digits) : !streq(id + digits, ".log"))
		return;
	id[digits] = '\0';

	if (digits == ID_DIGITS) {
		DL_FOREACH2 (find(search, id), lookup, same_id)
			conclude_link(search, lookup, pod, namespace, container);
	} else if (is_full && digits >= MIN_CUT_ID_DIGITS) {
		DL_FOREACH2 (search->lookups, lookup, next_in_search)
			if (skip_prefix(lookup->container.id, id) &&
			    leads_to_its_pod(link, &lookup->container))
				conclude_link(search, lookup, pod, namespace, container);
	}
}

/* .../FRAMEWORK/executors/EXECUTOR/runs/ID */
static void visit_mesos_run(struct search *search, const char *folder)
{
	struct lookup *lookup;

	DL_FOREACH2 (find(search, basename(folder)), lookup, same_id) {
		char names[PATH_MAX], *rest = names;
		const char *framework;
		struct draft draft;

		snprintf(names, sizeof(names), "%s", last_components(folder, 5));
		framework = strsep(&rest, "/");
		strsep(&rest, "/");
		draft_from_path(&lookup->container, &draft);
		if (draft_executor(&draft, framework, strsep(&rest, "/")))
			conclude(search, lookup, &draft);
	}
}

/*
 * The first to name a container wins. Anyone can label a container as a pod's, so that is believed
 * only of one that the kubelet must have made: in containerd's k8s.io, in CRI-O, or in a pod.
 */
static const struct source sources[] = {
	{ .runtimes = { "containerd", "kubernetes" },
	  .glob = CONTAINERD_TASKS "/k8s.io",
	  .visit = visit_folders,
	  .file = "config.json",
	  .read = read_cri_bundle },
	{ .runtimes = { "containerd", "kubernetes" },
	  .glob = K3S_TASKS "/k8s.io",
	  .visit = visit_folders,
	  .file = "config.json",
	  .read = read_cri_bundle },
	{ .runtimes = { "containerd" },
	  .glob = CONTAINERD_TASKS "/*",
	  .visit = visit_folders,
	  .file = "config.json",
	  .read = read_nerdctl_bundle,
	  .pods = OUTSIDE_PODS },
	{ .runtimes = { "crio", "kubernetes" },
	  .glob = "run/containers/storage/*-containers",
	  .visit = visit_folders,
	  .file = "userdata/config.json",
	  .read = read_crio_bundle },
	{ .runtimes = { "docker", "kubernetes" },
	  .glob = "var/lib/docker/containers",
	  .visit = visit_folders,
	  .file = "config.v2.json",
	  .read = read_docker_pod_config,
	  .pods = IN_PODS },
	{ .runtimes = { "docker", "ecs" },
	  .glob = "var/lib/docker/containers",
	  .visit = visit_folders,
	  .file = "config.v2.json",
	  .read = read_docker_config,
	  .pods = OUTSIDE_PODS,
	  .sequel = FOLLOW },
	{ .runtimes = { "podman" },
	  .glob = "var/lib/containers/storage/*-containers/containers.json",
	  .visit = visit_list,
	  .read = read_podman_entry,
	  .sequel = FOLLOW },
	{ .runtimes = { "podman" },
	  .glob = "var/lib/containers/storage/*-containers/volatile-containers.json",
	  .visit = visit_list,
	  .read = read_podman_entry,
	  .sequel = FOLLOW },
	{ .runtimes = { "containerd", "crio", "docker", "kubernetes" },
	  .glob = "var/log/containers/*",
	  .visit = visit_log_link,
	  .sequel = IMPROVE },
	{ .runtimes = { "mesos" },
	  .glob = "slaves/*/frameworks/*/executors/*/runs/*",
	  .visit = visit_mesos_run,
	  .in_mesos = true },
};

static bool covers(const struct source *source, const struct recognition *container)
{
	if (source->pods == (container->qos ? OUTSIDE_PODS : IN_PODS))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(source->runtimes) && source->runtimes[i]; i++)
		if (streq(source->runtimes[i], container->runtime))
			return true;
	return false;
}

bool lookup_init(struct lookup *lookup, const struct recognition *container)
{
	*lookup = (struct lookup){ .container = *container };
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		if (covers(&sources[i], container)) {
			lookup->sources |= BIT(i);
			lookup->is_costly |= sources[i].in_mesos;
		}
	return lookup->sources != 0;
}

/* Appends a folder, in which no character is a wildcard, and a slash. */
static char *add_quoted(char *out, const char *folder)
{
	for (; *folder; *out++ = *folder++)
		if (strchr("*?[\\", *folder))
			*out++ = '\\';
	return stpcpy(out, "/");
}

static void visit_matches(struct search *search, const struct source_roots *roots)
{
	const struct source *source = search->source;
	const char *below = source->in_mesos ? roots->mesos : "";
	CLEANUP(freep) char *pattern = NULL;
	CLEANUP(globfree) glob_t matches = {};

	if (below)
		pattern = malloc(2 * (strlen(roots->host) + strlen(below)) + strlen(source->glob) +
				 sizeof("//"));
	if (!pattern)
		return;

	stpcpy(add_quoted(add_quoted(pattern, roots->host), below), source->glob);
	if (glob(pattern, GLOB_NOSORT, NULL, &matches) == 0)
		for (size_t i = 0; i < matches.gl_pathc; i++)
			source->visit(search, matches.gl_pathv[i]);
}

/* Ids repeat across containerd's namespaces, and when a container is restarted. */
static void enlist(struct search *search, struct lookup *lookup)
{
	struct lookup *first = find(search, lookup->container.id);

	lookup->is_named = false;
	DL_APPEND2(search->lookups, lookup, prev_in_search, next_in_search);
	lookup->same_id = first ? TAKE(first->same_id, lookup) : NULL;
	if (!first)
		HASH_ADD_STR(search->by_id, container.id, lookup);
}

void sources_search(const struct source_roots *roots, struct lookup *lookups)
{
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct search search = { &sources[i], BIT(i) };

		for (struct lookup *lookup = lookups; lookup; lookup = lookup->next)
			if (lookup->sources & search.bit)
				enlist(&search, lookup);
		if (search.by_id)
			visit_matches(&search, roots);
		HASH_CLEAR(hh, search.by_id);
	}
}
