/* SPDX-License-Identifier: MIT */
/* Reads the runtimes' JSON files. They hold secrets, so only a few known keys are used. */
#pragma once

#include "daemon/discovery/name_rules.h"
#include "daemon/discovery/runtime_folders.h"
#include "lib/util/json.h"

/*
 * Parses a text, and overwrites it. Arrays below the top keep only their first element. Returns 0,
 * -EFBIG if the tree is too large for a file of max_bytes, or -EBADMSG unless it is a whole
 * document.
 */
MUST_CHECK int runtime_json_parse(char *text, size_t max_bytes, struct json_object **ret);

/* The same for a file, with the errors of host_user_read_file() as well. The user may be NULL. */
MUST_CHECK int runtime_json_load(const struct host_user *user, const char *path, size_t max_bytes,
				 struct json_object **ret);

/*
 * Parses the last few elements of a long list of objects whose first key is "id". Returns 0, or a
 * negative errno if the file is short or anything else.
 */
MUST_CHECK int runtime_json_load_end(const char *path, struct json_object **ret);

/* Returns the string under a key, or NULL if there is none or it holds a NUL. */
const char *runtime_json_string(struct json_object *object, const char *key);

/* Returns whether any key or string in a JSON text is this one, however it is escaped. */
bool runtime_json_has_string(const char *text, const char *string);

/* A document about a container, and where it was found. */
struct runtime_json_source {
	struct json_object *document;
	const char *runtime;
	struct runtime_folders *folders;
	const char *folder; /* that has the files of all containers */
};

/* Adds to the builder what a document says about a container. Returns whether that names it. */
typedef bool runtime_json_reader(const struct runtime_json_source *source,
				 struct names_builder *builder);

runtime_json_reader runtime_json_read_cri;
runtime_json_reader runtime_json_read_nerdctl;
runtime_json_reader runtime_json_read_nerdctl_hosts;
runtime_json_reader runtime_json_read_crio;
runtime_json_reader runtime_json_read_docker_pod;
runtime_json_reader runtime_json_read_podman;
