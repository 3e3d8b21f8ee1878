/* SPDX-License-Identifier: MIT */
/* Renders any message of the schema as JSON. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/util/util.h"

/*
 * Renders a message on one line, under the schema's field names: integers as numbers, enums by
 * name, repeated {key, value} as an object, and absent fields left out, as are NaN and infinity.
 * The caller frees the text. Returns 0 or -ENOMEM.
 */
MUST_CHECK int json_from_message(const ProtobufCMessage *message, char **ret);

/* These are its steps, for a caller that adds to json-c's tree. A tree is NULL without memory. */
struct json_object *json_tree_from_message(const ProtobufCMessage *message);
struct json_object *json_tree_from_double(double value);
MUST_CHECK int json_from_tree(struct json_object *json, char **ret);
