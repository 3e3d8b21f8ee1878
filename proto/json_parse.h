/* SPDX-License-Identifier: MIT */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/util/arena.h"
#include "lib/util/json.h"
#include "lib/util/problem.h"

/* The inverse of json_from_message(), for text that may come from anyone. */

#define JSON_MAX_DEPTH 32

/* These bound the tree, which can take hundreds of times the memory of its text. */
#define JSON_MAX_OBJECTS (1 << 20)
#define JSON_MAX_VALUES (1 << 22)

/* JSON has no comments, but people write them. */
static inline bool json_is_comment(const char *text)
{
	return text[0] == '#' || (text[0] == '/' && text[1] == '/');
}

/*
 * Parses one object, with nothing but white space around it, and perhaps a comment up to the end.
 * The text has a NUL after its length. The caller drops the result with json_object_put(). Returns
 * 0, -ENOMEM, or why and -EBADMSG, or -ENODATA if the text is only the start of an object.
 */
MUST_CHECK int json_parse_object(const char *text, size_t length, struct problem *why,
				 json_object **ret);

/* The first member that is not null and whose key fits as by name_matches(), or NULL. Borrowed. */
json_object *json_member(json_object *object, const char *name);

/* Whether it is exactly a whole number of 64 bits, be it written as 12, 12.0, 1.2e1 or "12". */
MUST_CHECK bool json_to_u64(json_object *json, uint64_t *ret);

/*
 * Makes a message that lives in the arena. Names fit as by name_matches(). Unknown fields, unknown
 * enum names and nulls are left out, and strings are made printable as by escape_leniently().
 * Returns -ENOMEM, or -EBADMSG and why, which names the field: "containers[2].cpi is not ...".
 * Or it returns 0, and why is empty or tells of a field that looks misspelt.
 */
MUST_CHECK int json_to_message(json_object *json, const ProtobufCMessageDescriptor *type,
			       struct arena *arena, struct problem *why, ProtobufCMessage **ret);
