/* SPDX-License-Identifier: MIT */
/* Reads the runtimes' JSON files. They hold secrets, so only a few known keys are used. */
#pragma once

#include "daemon/discovery/name_rules.h"
#include "lib/util/json.h"

/*
 * Parses a file, in which arrays below the top keep only their first element. Returns 0, -EFBIG if
 * the file or its tree is too large, -EBADMSG unless it holds a whole document, or another negative
 * errno, after which a later call may succeed.
 */
MUST_CHECK int runtime_json_load(const char *path, size_t max_bytes, struct json_object **ret);

/*
 * Parses the last few elements of a long list of objects whose first key is "id". Returns 0, or a
 * negative errno if the file is short or anything else.
 */
MUST_CHECK int runtime_json_load_end(const char *path, struct json_object **ret);

/* Returns the string under a key, or NULL if there is none or it holds a NUL. */
const char *runtime_json_string(struct json_object *object, const char *key);

/* Adds to the builder what a document says about a container. Returns whether that names it. */
typedef bool runtime_json_reader(struct json_object *document, const char *runtime,
				 struct names_builder *builder);

runtime_json_reader runtime_json_read_cri;
runtime_json_reader runtime_json_read_nerdctl;
runtime_json_reader runtime_json_read_crio;
runtime_json_reader runtime_json_read_docker;
runtime_json_reader runtime_json_read_docker_pod;
runtime_json_reader runtime_json_read_podman;
