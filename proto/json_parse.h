/* SPDX-License-Identifier: MIT */
/* Reads messages from JSON that may come from anyone: the inverse of json_from_message(). */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/util/arena.h"
#include "lib/util/problem.h"

/* These bound the stack, and the messages, which can take a hundred times the size of the text. */
#define JSON_MAX_DEPTH 32
#define JSON_MAX_OBJECTS (1 << 20)
#define JSON_MAX_VALUES (1 << 22)

/* JSON has no comments, but people write them. */
static inline bool json_is_comment(const char *text)
{
	return text[0] == '#' || (text[0] == '/' && text[1] == '/');
}

/*
 * Parses one object, which a comment may follow, into a message in the arena. Its type must have no
 * oneof and no list of numbers. Names match as by suggestion_name_matches(). Unknown fields,
 * unknown enum names and nulls are left out, and strings are escaped as by escape_leniently().
 *
 * Returns 0, and why is either empty or a notice of a field that looks misspelt. Or it returns why
 * and -ENODATA for only the start of an object, -EBADMSG for bad JSON, or -EINVAL for a value of
 * the wrong type, as in "containers[2].cpi is not ...".
 */
MUST_CHECK int json_to_message(const char *text, const ProtobufCMessageDescriptor *type,
			       struct arena *arena, struct problem *why, ProtobufCMessage **ret);

/* Points to the first value of that name that is not null, in the object at `text`, or to NULL. */
const char *json_member(const char *text, const char *name);

/* Reads an exact integer of 64 bits, written as 12, 12.0, 1.2e1 or "12". Returns success. */
MUST_CHECK bool json_to_u64(const char *value, uint64_t *ret);
