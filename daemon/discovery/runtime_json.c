/* SPDX-License-Identifier: MIT */
/* Parses JSON within a memory limit, and knows where each runtime puts its names. */
#include "daemon/discovery/runtime_json.h"

#include <fcntl.h>

#include "lib/util/alloc.h"
#include "lib/util/selector.h"

/* A tree may take this many times the bytes that its file may have. */
#define TREE_FACTOR 4

/* The limit for the metadata of a Podman container, which is a few names. */
#define MAX_METADATA_BYTES (64 << 10)

/* The end of a list, which has room for some ten of Podman's entries. */
#define END_BYTES 8192

/* Roughly the bytes that json-c allocates for what each character begins, without its text. */
static const uint16_t tree_bytes[UCHAR_MAX + 1] = {
	['{'] = 800,
	['['] = 400,
	[','] = 80,
	[':'] = 80,
};

/* Returns the length of a string with its quotes, or 1 for any other character. */
static size_t token_length(const char *text)
{
	size_t n = 1;

	if (*text != '"')
		return 1;
	while (text[n] && text[n] != '"')
		n += text[n] == '\\' && text[n + 1] ? 2 : 1;
	return n + (text[n] == '"');
}

/*
 * A tree can be 270 times the size of its text, and json-c has no limit. So this cuts inner arrays,
 * such as a tenant's arguments, down to one element, and estimates the size of the rest.
 */
static int prune(char *text, size_t max_tree_bytes)
{
	bool is_array[JSON_TOKENER_DEFAULT_DEPTH + 1];
	size_t depth = 0, cut_depth = 0, estimate = 0, length;
	char *out = text;

	for (const char *in = text; *in; in += length) {
		length = token_length(in);
		if (*in == '{' || *in == '[') {
			if (++depth == ARRAY_SIZE(is_array))
				return -EBADMSG;
			is_array[depth] = *in == '[';
		} else if ((*in == '}' || *in == ']') && depth > 0) {
			if (depth-- == cut_depth)
				cut_depth = 0;
		} else if (*in == ',' && !cut_depth && depth > 1 && is_array[depth]) {
			cut_depth = depth;
		} else if (*in == '\'' || *in == '/') {
			return -EBADMSG; /* a quote or comment of json-c's could hide a '"' */
		}
		if (cut_depth)
			continue;

		estimate += tree_bytes[(unsigned char)*in];
		if (estimate > max_tree_bytes)
			return -EFBIG;
		memmove(out, in, length);
		out += length;
	}
	*out = '\0';
	return 0;
}

int runtime_json_parse(char *text, size_t max_bytes, struct json_object **ret)
{
	int r;

	/* Docker allows a byte order mark in its settings. */
	text += skip_prefix(text, "\xef\xbb\xbf") ? 3 : 0;
	r = prune(text, TREE_FACTOR * max_bytes);
	if (r < 0)
		return r;

	/* Out of memory, json-c may leave something out without saying so. Only errno shows it. */
	errno = 0;
	*ret = json_tokener_parse(text);
	if (errno == ENOMEM)
		alloc_fail();
	return *ret ? 0 : -EBADMSG;
}

int runtime_json_load(const struct host_user *user, const char *path, size_t max_bytes,
		      struct json_object **ret)
{
	CLEANUP(freep) char *text = NULL;

	return host_user_read_file(user, path, max_bytes, &text) ?:
		       runtime_json_parse(text, max_bytes, ret);
}

int runtime_json_load_end(const char *path, struct json_object **ret)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	char text[END_BYTES + 1] = "", *start;

	if (fd < 0 || lseek(fd, -END_BYTES, SEEK_END) < 0 || read(fd, text, END_BYTES) < 0)
		return last_error();

	/* No string can hold this, since its quotes would be escaped there. */
	start = strstr(text + 1, "{\"id\"");
	if (!start)
		return -EBADMSG;
	*--start = '[';
	return runtime_json_parse(start, MAX_METADATA_BYTES, ret);
}

/* Returns NULL also if the object is NULL or of another type. */
static struct json_object *get(struct json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

static const char *as_string(struct json_object *value)
{
	const char *text;

	if (!json_object_is_type(value, json_type_string))
		return NULL;
	text = json_object_get_string(value);
	return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

const char *runtime_json_string(struct json_object *object, const char *key)
{
	return as_string(get(object, key));
}

bool runtime_json_has_string(const char *text, const char *string)
{
	for (size_t length; *text; text += length) {
		CLEANUP(json_object_putp) struct json_object *value = NULL;
		CLEANUP(freep) char *token = NULL;

		length = token_length(text);
		if (*text != '"' || length < strlen(string) + strlen("\"\""))
			continue;
		token = ALLOC_CHECK(strndup(text, length));
		value = json_tokener_parse(token);
		if (streq(as_string(value) ?: "", string))
			return true;
	}
	return false;
}

bool runtime_json_read_cri(const struct runtime_json_source *source, struct names_builder *builder)
{
	struct json_object *annotations = get(source->document, "annotations");
	const char *type = runtime_json_string(annotations, "io.kubernetes.cri.container-type");
	const char *name = SELECTOR_SANDBOX;

	/* containerd sets neither for a sandbox, so there they could only come from the pod. */
	if (!type || !streq(type, "sandbox")) {
		name = runtime_json_string(annotations, "io.kubernetes.cri.container-name");
		names_builder_set(builder, NAMES_LABEL_IMAGE,
				  runtime_json_string(annotations, "io.kubernetes.cri.image-name"));
	}
	return name_rules_pod(
		builder, runtime_json_string(annotations, "io.kubernetes.cri.sandbox-namespace"),
		runtime_json_string(annotations, "io.kubernetes.cri.sandbox-name"), name);
}

bool runtime_json_read_nerdctl(const struct runtime_json_source *source,
			       struct names_builder *builder)
{
	struct json_object *annotations = get(source->document, "annotations");

	if (!name_rules_task(builder, runtime_json_string(annotations, "nerdctl/namespace"),
			     runtime_json_string(annotations, "nerdctl/name")))
		return false;
	name_rules_replica(builder);
	return true;
}

static bool name_without_labels(struct names_builder *builder, const char *name)
{
	if (!name_rules_plain(builder, name))
		return false;
	name_rules_replica(builder);
	return true;
}

/* A rootless containerd hides its bundles, so this reads what nerdctl keeps for /etc/hosts. */
bool runtime_json_read_nerdctl_hosts(const struct runtime_json_source *source,
				     struct names_builder *builder)
{
	return name_without_labels(builder, runtime_json_string(source->document, "Name"));
}

/* The kubelet puts these labels on every container, and they override those of its image. */
static bool read_kubelet_labels(struct json_object *labels, struct names_builder *builder)
{
	return name_rules_pod(builder, runtime_json_string(labels, "io.kubernetes.pod.namespace"),
			      runtime_json_string(labels, "io.kubernetes.pod.name"),
			      runtime_json_string(labels, "io.kubernetes.container.name"));
}

bool runtime_json_read_crio(const struct runtime_json_source *source, struct names_builder *builder)
{
	struct json_object *annotations = get(source->document, "annotations");

	names_builder_set(builder, NAMES_LABEL_IMAGE,
			  runtime_json_string(annotations, "io.kubernetes.cri-o.ImageName"));
	return read_kubelet_labels(annotations, builder);
}

bool runtime_json_read_docker_pod(const struct runtime_json_source *source,
				  struct names_builder *builder)
{
	struct json_object *config = get(source->document, "Config");

	names_builder_set(builder, NAMES_LABEL_IMAGE, runtime_json_string(config, "Image"));
	return read_kubelet_labels(get(config, "Labels"), builder);
}

bool runtime_json_read_podman(const struct runtime_json_source *source,
			      struct names_builder *builder)
{
	/* The metadata is a JSON document inside a string. */
	CLEANUP(freep)
	char *text = xstrdup(runtime_json_string(source->document, "metadata") ?: "");
	CLEANUP(json_object_putp) struct json_object *metadata = NULL;
	struct json_object *names = get(source->document, "names");

	if (runtime_json_parse(text, MAX_METADATA_BYTES, &metadata) == 0)
		names_builder_set(builder, NAMES_LABEL_IMAGE,
				  runtime_json_string(metadata, "image-name"));
	return json_object_is_type(names, json_type_array) &&
	       name_without_labels(builder, as_string(json_object_array_get_idx(names, 0)));
}
