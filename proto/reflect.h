/* SPDX-License-Identifier: MIT */
/* Access to the fields of any message, through protobuf-c's descriptors. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/util/util.h"

static inline void *reflect_member(const void *message, unsigned offset)
{
	return (char *)message + offset;
}

/* Returns whether a field's values are strings or messages. */
bool reflect_is_pointer(const ProtobufCFieldDescriptor *field);

/* Returns whether a field's values are messages of only a key and a value. */
bool reflect_is_map(const ProtobufCFieldDescriptor *field);

/* Returns how many values a field has: 0 or 1, unless it is repeated. */
size_t reflect_count(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);

/* Points to a field's i-th value, which must exist: to a uint64_t, a char *, and so on. */
const void *reflect_value(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
			  size_t i);

/* Returns a string, or an enum value's name, or NULL for a value that a newer schema added. */
const char *reflect_text(const ProtobufCFieldDescriptor *field, const void *value);

/* Returns a message's field by its name, or NULL. */
const ProtobufCFieldDescriptor *reflect_field(const ProtobufCMessage *message, const char *name);

/* Gives the uint64 of that name. Returns false if it is absent, or the message has none. */
bool reflect_get_u64(const ProtobufCMessage *message, const char *name, uint64_t *ret);

/* Sets an optional uint64, and marks it present. */
void reflect_set_u64(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
		     uint64_t value);
