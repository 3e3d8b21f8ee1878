/* SPDX-License-Identifier: MIT */
#include "daemon/discovery/runtime_json.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A tree may take this many times the bytes that its file may have. */
#define TREE_FACTOR 4
#define MAX_METADATA_BYTES (64 << 10)

/* About what json-c allocates for what each of these begins, apart from its text. */
static const uint16_t tree_bytes[UCHAR_MAX + 1] = {
	['{'] = 800,
	['['] = 400,
	[','] = 80,
	[':'] = 80,
};

/* Of a string with its quotes, or else 1. */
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
 * such as a tenant's arguments, down to one element, and weighs what is left.
 */
static int prune(char *text, size_t max_tree_bytes)
{
	bool is_array[JSON_TOKENER_DEFAULT_DEPTH + 1];
	size_t depth = 0, cut_depth = 0, weight = 0, length;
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
			return -EBADMSG; /* json-c's own quotes and comments could hide a '"' */
		}
		if (cut_depth)
			continue;

		weight += tree_bytes[(unsigned char)*in];
		if (weight > max_tree_bytes)
			return -EFBIG;
		memmove(out, in, length);
		out += length;
	}
	*out = '\0';
	return 0;
}

/* Spoils the text. */
static int parse(char *text, size_t max_bytes, struct json_object **ret)
{
	CLEANUP(json_object_putp) struct json_object *document = NULL;
	int r = prune(text, TREE_FACTOR * max_bytes);

	if (r < 0)
		return r;

	/* Out of memory, json-c reports a wrong syntax, or leaves something out. */
	errno = 0;
	document = json_tokener_parse(text);
	if (errno == ENOMEM)
		return -ENOMEM;
	if (!document)
		return -EBADMSG;
	*ret = TAKE_PTR(document);
	return 0;
}

int document_load(const char *path, size_t max_bytes, struct json_object **ret)
{
	/* Opening a FIFO would wait for a writer. */
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	CLEANUP(freep) char *text = NULL;
	struct stat st;
	ssize_t length;

	if (fd < 0 || fstat(fd, &st) < 0)
		return last_error();
	if (!S_ISREG(st.st_mode))
		return -EBADMSG;
	if ((uint64_t)st.st_size > max_bytes)
		return -EFBIG;

	text = malloc(st.st_size + 1);
	if (!text)
		return -ENOMEM;
	length = read(fd, text, st.st_size);
	if (length < 0)
		return last_error();
	text[length] = '\0';
	return parse(text, max_bytes, ret);
}

/* json-c gives NULL where the object is NULL, or is no object. */
static struct json_object *member(struct json_object *object, const char *key)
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

const char *document_string(struct json_object *object, const char *key)
{
	return as_string(member(object, key));
}

bool read_cri_bundle(struct json_object *document, const struct recognition *container,
		     struct draft *draft)
{
	struct json_object *notes = member(document, "annotations");
	const char *type = document_string(notes, "io.kubernetes.cri.container-type");
	const char *name = SANDBOX_NAME;

	/* containerd sets neither for a sandbox, where they could only be the pod's own words. */
	if (!type || !streq(type, "sandbox")) {
		name = document_string(notes, "io.kubernetes.cri.container-name");
		draft_set(draft, LABEL_IMAGE,
			  document_string(notes, "io.kubernetes.cri.image-name"));
	}
	return draft_pod(draft, document_string(notes, "io.kubernetes.cri.sandbox-namespace"),
			 document_string(notes, "io.kubernetes.cri.sandbox-name"), name);
}

bool read_nerdctl_bundle(struct json_object *document, const struct recognition *container,
			 struct draft *draft)
{
	struct json_object *notes = member(document, "annotations");

	return draft_task(draft, document_string(notes, "nerdctl/namespace"),
			  document_string(notes, "nerdctl/name"));
}

/* The labels that the kubelet puts on every container, over any that its image has. */
static bool read_kubelet_labels(struct json_object *labels, struct draft *draft)
{
	return draft_pod(draft, document_string(labels, "io.kubernetes.pod.namespace"),
			 document_string(labels, "io.kubernetes.pod.name"),
			 document_string(labels, "io.kubernetes.container.name"));
}

bool read_crio_bundle(struct json_object *document, const struct recognition *container,
		      struct draft *draft)
{
	struct json_object *notes = member(document, "annotations");

	draft_set(draft, LABEL_IMAGE, document_string(notes, "io.kubernetes.cri-o.ImageName"));
	return read_kubelet_labels(notes, draft);
}

bool read_docker_pod_config(struct json_object *document, const struct recognition *container,
			    struct draft *draft)
{
	struct json_object *config = member(document, "Config");

	draft_set(draft, LABEL_IMAGE, document_string(config, "Image"));
	return read_kubelet_labels(member(config, "Labels"), draft);
}

bool read_docker_config(struct json_object *document, const struct recognition *container,
			struct draft *draft)
{
	struct json_object *config = member(document, "Config"), *labels = member(config, "Labels");
	const char *name = document_string(document, "Name");

	if (!name || !draft_plain(draft, skip_prefix(name, "/") ?: name))
		return false;
	draft_set(draft, LABEL_IMAGE, document_string(config, "Image"));

	/* An image has its labels wherever it runs, so go by those that are set only at a start. */
	if (streq(container->runtime, "ecs") || member(labels, "com.amazonaws.ecs.task-arn"))
		draft_ecs(draft,
			  document_string(labels, "com.amazonaws.ecs.task-definition-family"),
			  document_string(labels, "com.amazonaws.ecs.container-name"));
	else if (member(labels, "com.docker.compose.config-hash"))
		draft_compose(draft, document_string(labels, "com.docker.compose.project"),
			      document_string(labels, "com.docker.compose.service"));
	return true;
}

bool read_podman_entry(struct json_object *document, const struct recognition *container,
		       struct draft *draft)
{
	/* This one is a document inside a string. */
	CLEANUP(freep) char *text = strdup(document_string(document, "metadata") ?: "");
	CLEANUP(json_object_putp) struct json_object *metadata = NULL;
	struct json_object *names = member(document, "names");

	if (text && parse(text, MAX_METADATA_BYTES, &metadata) == 0)
		draft_set(draft, LABEL_IMAGE, document_string(metadata, "image-name"));
	return json_object_is_type(names, json_type_array) &&
	       draft_plain(draft, as_string(json_object_array_get_idx(names, 0)));
}
