/* SPDX-License-Identifier: MIT */
/* Finds a field's values from the offsets in its descriptor. */
#include "proto/reflect.h"

#include <assert.h>

bool reflect_is_pointer(const ProtobufCFieldDescriptor *field)
{
	return field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE;
}

bool reflect_is_map(const ProtobufCFieldDescriptor *field)
{
	const ProtobufCMessageDescriptor *entry = field->descriptor;

	return field->type == PROTOBUF_C_TYPE_MESSAGE && entry->n_fields == 2 &&
	       streq(entry->fields[0].name, "key") && streq(entry->fields[1].name, "value");
}

size_t reflect_count(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	const void *quantifier = reflect_member(message, field->quantifier_offset);

	if (field->label == PROTOBUF_C_LABEL_REPEATED)
		return *(const size_t *)quantifier;
	if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
		return *(const uint32_t *)quantifier == field->id;
	if (reflect_is_pointer(field))
		return *(void *const *)reflect_member(message, field->offset) != NULL;
	return *(const protobuf_c_boolean *)quantifier != 0;
}

const void *reflect_value(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
			  size_t i)
{
	const void *value = reflect_member(message, field->offset);

	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return value;

	/* Responses repeat only strings and messages. */
	assert(reflect_is_pointer(field));
	return *(void **const *)value + i;
}

const char *reflect_text(const ProtobufCFieldDescriptor *field, const void *value)
{
	const ProtobufCEnumValue *known;

	if (field->type == PROTOBUF_C_TYPE_STRING)
		return *(char *const *)value;

	known = protobuf_c_enum_descriptor_get_value(field->descriptor, *(const int *)value);
	return known ? known->name : NULL;
}

const ProtobufCFieldDescriptor *reflect_field(const ProtobufCMessage *message, const char *name)
{
	return protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
}

bool reflect_get_u64(const ProtobufCMessage *message, const char *name, uint64_t *ret)
{
	const ProtobufCFieldDescriptor *field = reflect_field(message, name);

	if (!field || field->type != PROTOBUF_C_TYPE_UINT64 || !reflect_count(message, field))
		return false;
	*ret = *(const uint64_t *)reflect_value(message, field, 0);
	return true;
}

void reflect_set_u64(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
		     uint64_t value)
{
	assert(field->type == PROTOBUF_C_TYPE_UINT64);
	*(protobuf_c_boolean *)reflect_member(message, field->quantifier_offset) = true;
	*(uint64_t *)reflect_member(message, field->offset) = value;
}
