/* SPDX-License-Identifier: MIT */
#pragma once

#include "daemon/discovery/conventions.h"
#include "lib/util/json.h"

/* The runtimes' JSON files. They hold secrets, so only the keys that are named here are read. */

/*
 * Arrays below the top keep only their first element. Returns 0, -EFBIG if the file or its tree is
 * too large, -EBADMSG for anything but a regular file that holds a whole document, or the error of
 * the open or read.
 */
MUST_CHECK int document_load(const char *path, size_t max_bytes, struct json_object **ret);

/* NULL unless the object has the key, with a string that holds no NUL. */
const char *document_string(struct json_object *object, const char *key);

/* Adds to the draft what a document says of a container. Returns whether that names it. */
typedef bool document_reader(struct json_object *document, const struct recognition *container,
			     struct draft *draft);

document_reader read_cri_bundle;
document_reader read_nerdctl_bundle;
document_reader read_crio_bundle;
document_reader read_docker_config;
document_reader read_docker_pod_config;
document_reader read_podman_entry;
