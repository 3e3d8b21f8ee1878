/* SPDX-License-Identifier: MIT */
/*
 * Docker merges an image's labels into its container's, and an image that was committed from a
 * container has all of that one's. So an orchestrator's labels count only with one that it sets
 * anew for each container, and whose value the image does not hold.
 */
#include "daemon/discovery/docker_labels.h"

#include <ctype.h>

#include "daemon/discovery/host_path.h"

#define MAX_IMAGE_BYTES (4 << 20)

/* In containerd's image store, an index leads to a manifest, and that to the configuration. */
#define MAX_BLOBS 3

#define BLOBS "io.containerd.content.v1.content/blobs"
#define COMPOSE "com.docker.compose."
#define ECS "com.amazonaws.ecs."
#define SWARM "com.docker.swarm."
#define NOMAD "com.hashicorp.nomad."

/* The first row that fits wins. */
static const struct docker_orchestrator {
	const char *proofs[2]; /* labels of which it needs the first, and one must be its own */
	bool (*rule)(struct names_builder *builder, const char *first, const char *second);
	const char *first, *second; /* labels */
} orchestrators[] = {
	{ { ECS "task-arn" }, name_rules_ecs, ECS "task-definition-family", ECS "container-name" },
	{ { SWARM "task.id" }, name_rules_swarm, SWARM "service.name" },
	{ { NOMAD "alloc_id" }, name_rules_nomad, NOMAD "alloc_id" },
	/* The hash is the same if the image was committed to the tag that the service names. */
	{ { COMPOSE "config-hash", COMPOSE "image" },
	  name_rules_compose,
	  COMPOSE "project",
	  COMPOSE "service" },
};

/* Reads what a digest stands for in one store. Returns 0, -ENOENT, or why it is unreadable. */
static int read_from(const struct runtime_json_source *source, const char *folder,
		     const char *store, const char *digest, char **ret)
{
	const char *hex = skip_prefix(digest ?: "", "sha256:");
	CLEANUP(freep) char *pattern = NULL;
	CLEANUP(globfree) glob_t files = {};

	if (!hex || !hex[0] || hex[strspn(hex, "0123456789abcdef")])
		return -ENOENT;
	pattern = xasprintf("%s/sha256/%s", store, hex);
	host_path_glob(folder, pattern, &files);
	if (files.gl_pathc == 0)
		return -ENOENT;
	return host_user_read_file(source->folders->user, files.gl_pathv[0], MAX_IMAGE_BYTES, ret);
}

static int read_blob(const struct runtime_json_source *source, const char *digest, char **ret)
{
	const struct strv *roots =
		runtime_folders_get(source->folders, RUNTIME_FOLDER_CONTAINERD_ROOT);
	int r = read_from(source, source->folder, "../containerd/daemon/" BLOBS, digest, ret);

	for (size_t i = 0; r == -ENOENT && i < roots->n; i++)
		r = read_from(source, roots->items[i], BLOBS, digest, ret);
	return r;
}

static const char *digest_at(struct json_object *object, const char *key)
{
	struct json_object *descriptor = json_object_object_get(object, key);

	if (json_object_is_type(descriptor, json_type_array))
		descriptor = json_object_array_get_idx(descriptor, 0);
	return runtime_json_string(descriptor, "digest");
}

/* Reads the text of the image's configuration. Returns 0, -ENOENT, or why it is unreadable. */
static int read_image(const struct runtime_json_source *source, char **ret)
{
	const char *digest = runtime_json_string(source->document, "Image");
	CLEANUP(json_object_putp) struct json_object *blob = NULL;
	int r = read_from(source, source->folder,
			  "../image/" RUNTIME_FOLDERS_DRIVERS "/imagedb/content", digest, ret);

	if (r != -ENOENT)
		return r;

	digest = digest_at(source->document, "ImageManifest") ?: digest;
	for (int i = 0; i < MAX_BLOBS; i++) {
		CLEANUP(freep) char *text = NULL;

		r = read_blob(source, digest, &text);
		/* An index chooses its first manifest, and so can name one that was never pulled.
		 */
		if (r < 0)
			return i == 0 ? r : -EBADMSG;
		if (digest_at(blob, "config")) {
			*ret = TAKE_PTR(text);
			return 0;
		}
		json_object_put(TAKE_PTR(blob));
		r = runtime_json_parse(text, MAX_IMAGE_BYTES, &blob);
		digest = digest_at(blob, "config") ?: digest_at(blob, "manifests");
		if (r < 0 || !digest)
			break;
	}
	return -EBADMSG;
}

/*
 * The whole text is searched, since Docker finds labels where json-c would not: under a key in
 * another case, or one that is repeated. The two also differ on what is not ASCII, and Docker
 * makes an empty value of a null.
 */
static bool is_own(const char *value, const char *image)
{
	for (const char *c = value; c && *c; c++)
		if (!isgraph((unsigned char)*c))
			return false;
	return value && value[0] && !runtime_json_has_string(image, value);
}

static const char *label(struct json_object *labels, const char *key)
{
	return key ? runtime_json_string(labels, key) : NULL;
}

bool docker_labels_read(const struct runtime_json_source *source, struct names_builder *builder)
{
	struct json_object *config = json_object_object_get(source->document, "Config");
	struct json_object *labels = json_object_object_get(config, "Labels");
	const char *name = runtime_json_string(source->document, "Name");
	CLEANUP(freep) char *image = NULL;

	if (!name || !name_rules_plain(builder, skip_prefix(name, "/") ?: name))
		return false;
	names_builder_set(builder, NAMES_LABEL_IMAGE, runtime_json_string(config, "Image"));

	for (size_t i = 0; i < ARRAY_SIZE(orchestrators); i++) {
		const struct docker_orchestrator *it = &orchestrators[i];
		bool is_proven = it->rule == name_rules_ecs && streq(source->runtime, "ecs");

		if (!is_proven && label(labels, it->proofs[0])) {
			/* An image can make itself unreadable, but not absent. */
			int r = image ? 0 : read_image(source, &image);

			is_proven = (r == 0 || r == -ENOENT) &&
				    (is_own(label(labels, it->proofs[0]), image ?: "") ||
				     is_own(label(labels, it->proofs[1]), image ?: ""));
		}
		if (is_proven &&
		    it->rule(builder, label(labels, it->first), label(labels, it->second)))
			break;
	}
	return true;
}
