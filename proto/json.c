/* SPDX-License-Identifier: MIT */
/* Builds json-c's tree from a message's descriptors. libcgperf links this, so it never aborts. */
#include "proto/json.h"

#include <assert.h>
#include <math.h>

#include "lib/util/json.h"
#include "proto/reflect.h"

json_object *json_tree_from_double(double value)
{
	json_object *json = json_object_new_double(value);

	/* 17 digits would show 1.2 as 1.1999999999999999, but 15 round DBL_MAX up to infinity. */
	if (json && fabs(value) < 1e308)
		json_object_set_serializer(json, json_object_double_to_json_string, "%.15g", NULL);
	return json;
}

static json_object *value_to_json(const ProtobufCFieldDescriptor *field, const void *value)
{
	const char *text;

	switch (field->type) {
	case PROTOBUF_C_TYPE_UINT64:
		return json_object_new_uint64(*(const uint64_t *)value);
	case PROTOBUF_C_TYPE_DOUBLE:
		return json_tree_from_double(*(const double *)value);
	case PROTOBUF_C_TYPE_BOOL:
		return json_object_new_boolean(*(const protobuf_c_boolean *)value);
	case PROTOBUF_C_TYPE_STRING:
	case PROTOBUF_C_TYPE_ENUM:
		text = reflect_text(field, value);
		return text ? json_object_new_string(text) :
			      json_object_new_int(*(const int *)value);
	case PROTOBUF_C_TYPE_MESSAGE:
		return json_tree_from_message(*(ProtobufCMessage *const *)value);
	default:
		assert(!"the schema uses a type that has no JSON form yet");
		return NULL;
	}
}

/*
 * Adds a value to an object, or with no key to an array, and returns that parent. If either is
 * NULL, or memory runs out, it releases both and returns NULL.
 */
static json_object *add(json_object *parent, const char *key, json_object *value)
{
	if (parent && value &&
	    (key ? json_object_object_add(parent, key, value) :
		   json_object_array_add(parent, value)) == 0)
		return parent;
	json_object_put(value);
	json_object_put(parent);
	return NULL;
}

static json_object *add_entry(json_object *map, const ProtobufCMessage *entry)
{
	const ProtobufCFieldDescriptor *key = &entry->descriptor->fields[0];
	const ProtobufCFieldDescriptor *value = &entry->descriptor->fields[1];

	if (!reflect_count(entry, key) || !reflect_count(entry, value))
		return map;
	return add(map, reflect_text(key, reflect_value(entry, key, 0)),
		   value_to_json(value, reflect_value(entry, value, 0)));
}

static json_object *field_to_json(const ProtobufCMessage *message,
				  const ProtobufCFieldDescriptor *field)
{
	json_object *json;
	bool is_map;

	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return value_to_json(field, reflect_value(message, field, 0));

	is_map = reflect_is_map(field);
	json = is_map ? json_object_new_object() : json_object_new_array();
	for (size_t i = 0; i < reflect_count(message, field); i++) {
		const void *value = reflect_value(message, field, i);

		json = is_map ? add_entry(json, *(ProtobufCMessage *const *)value) :
				add(json, NULL, value_to_json(field, value));
	}
	return json;
}

/* JSON has no NaN and no infinity. */
static bool is_shown(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	return reflect_count(message, field) > 0 &&
	       (field->type != PROTOBUF_C_TYPE_DOUBLE ||
		isfinite(*(const double *)reflect_value(message, field, 0)));
}

json_object *json_tree_from_message(const ProtobufCMessage *message)
{
	json_object *json = json_object_new_object();

	for (size_t i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];

		if (is_shown(message, field))
			json = add(json, field->name, field_to_json(message, field));
	}
	return json;
}

int json_from_tree(json_object *json, char **ret)
{
	const char *text;
	char *copy;

	if (!json)
		return -ENOMEM;

	/* Without memory json-c silently leaves out parts of the text, so only errno tells. */
	errno = 0;
	text = json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE);
	copy = text && errno != ENOMEM ? strdup(text) : NULL;
	if (!copy)
		return -ENOMEM;

	*ret = copy;
	return 0;
}

int json_from_message(const ProtobufCMessage *message, char **ret)
{
	CLEANUP(json_object_putp) json_object *json = json_tree_from_message(message);

	return json_from_tree(json, ret);
}
