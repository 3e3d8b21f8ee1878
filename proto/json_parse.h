/* SPDX-License-Identifier: MIT */
/* Reads messages from JSON that may come from anyone: the inverse of json_from_message(). */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/util/arena.h"
#include "lib/util/json.h"
#include "lib/util/problem.h"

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
 * Parses one object. Only white space may surround it, and a comment may follow. text[length] must
 * be a NUL. The caller releases the result with json_object_put(). Returns 0, or why and either
 * -ENODATA if the text is only the start of an object, or -EBADMSG.
 */
MUST_CHECK int json_parse_object(const char *text, size_t length, struct problem *why,
				 json_object **ret);

/* Returns the first member that is not null and matches as by suggestion_name_matches(), or NULL.
 */
json_object *json_member(json_object *object, const char *name);

/* Reads an exact integer of 64 bits, written as 12, 12.0, 1.2e1 or "12". Returns success. */
MUST_CHECK bool json_to_u64(json_object *json, uint64_t *ret);

/*
 * Makes a message in the arena, of a type that has no oneof and no list of numbers. Names match as
 * by suggestion_name_matches(). Unknown fields, unknown enum names and nulls are left out, and
 * strings are made printable as by escape_leniently().
 *
 * Returns -EBADMSG and why, which names the field: "containers[2].cpi is not ...". Or it returns 0,
 * and why is either empty or a notice of a field that looks misspelt.
 */
MUST_CHECK int json_to_message(json_object *json, const ProtobufCMessageDescriptor *type,
			       struct arena *arena, struct problem *why, ProtobufCMessage **ret);
