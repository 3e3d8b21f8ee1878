/* SPDX-License-Identifier: MIT */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/arena.h"
#include "common/json.h"
#include "common/problem.h"

/* The inverse of json_from_message(), for text that may come from anyone. */

#define JSON_MAX_DEPTH 32

/* These bound the tree, which can take hundreds of times the memory of its text. */
#define JSON_MAX_OBJECTS (1 << 20)
#define JSON_MAX_VALUES (1 << 22)

/*
 * Parses one object, with nothing but white space around it. The text has a NUL after its length.
 * The caller drops the result with json_object_put(). Returns 0, -ENOMEM, or why and -EBADMSG,
 * or -ENODATA if the text is only the start of an object.
 */
MUST_CHECK int json_parse_object(const char *text, size_t length, struct problem *why,
				 json_object **ret);

/*
 * Makes a message that lives in the arena. Unknown fields, unknown enum names and nulls are left
 * out, and strings are made printable as by escape_leniently().
 * Returns 0, -ENOMEM, or -EBADMSG and why, which names the field: "containers[2].cpi is not ...".
 */
MUST_CHECK int json_to_message(json_object *json, const ProtobufCMessageDescriptor *type,
			       struct arena *arena, struct problem *why, ProtobufCMessage **ret);
