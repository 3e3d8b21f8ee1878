/* SPDX-License-Identifier: MIT */
/* Reads the fields of a record by name, and renders records as JSON or for Mesos. */
#include "client/libcgperf/internal.h"
#include "proto/json.h"
#include "proto/mesos.h"
#include "proto/reflect.h"

/* The field that a dotted name refers to. */
struct record_location {
	const ProtobufCMessage *message; /* NULL if it, or one on the way, is absent */
	const ProtobufCFieldDescriptor *field;
	size_t count; /* of its values */
};

static int locate(const struct cgperf_record *record, const char *path, struct record_location *ret)
{
	const ProtobufCMessage *message = (const ProtobufCMessage *)record;
	const ProtobufCMessageDescriptor *type;

	if (!message)
		return -ENODATA;

	for (type = message->descriptor;;) {
		size_t length = strcspn(path, ".");
		const ProtobufCFieldDescriptor *field;
		char name[64];

		if (length >= sizeof(name))
			return -ENOENT;
		*(char *)mempcpy(name, path, length) = '\0';
		field = protobuf_c_message_descriptor_get_field_by_name(type, name);
		if (!field)
			return -ENOENT;
		*ret = (struct record_location){ message, field,
						 message ? reflect_count(message, field) : 0 };
		if (path[length] == '\0')
			return 0;

		if (field->type != PROTOBUF_C_TYPE_MESSAGE ||
		    field->label == PROTOBUF_C_LABEL_REPEATED)
			return -EINVAL;
		message = ret->count ? *(void *const *)reflect_value(message, field, 0) : NULL;
		type = field->descriptor;
		path += length + 1;
	}
}

/* Finds a single value. Both strings and enums count as PROTOBUF_C_TYPE_STRING. */
static int get(const struct cgperf_record *record, const char *path, ProtobufCType type, void *ret,
	       size_t size)
{
	const char *text;
	struct record_location at;
	const void *value;
	int r;

	r = locate(record, path, &at);
	if (r < 0)
		return r;
	if ((at.field->type == PROTOBUF_C_TYPE_ENUM ? PROTOBUF_C_TYPE_STRING : at.field->type) !=
		    type ||
	    at.field->label == PROTOBUF_C_LABEL_REPEATED)
		return -EINVAL;
	if (at.count == 0)
		return -ENODATA;

	value = reflect_value(at.message, at.field, 0);
	if (type == PROTOBUF_C_TYPE_STRING) {
		text = reflect_text(at.field, value) ?: "UNKNOWN";
		value = &text;
	}
	memcpy(ret, value, size);
	return 0;
}

int cgperf_get_u64(const struct cgperf_record *record, const char *field, uint64_t *ret)
{
	return get(record, field, PROTOBUF_C_TYPE_UINT64, ret, sizeof(*ret));
}

int cgperf_get_double(const struct cgperf_record *record, const char *field, double *ret)
{
	return get(record, field, PROTOBUF_C_TYPE_DOUBLE, ret, sizeof(*ret));
}

int cgperf_get_string(const struct cgperf_record *record, const char *field, const char **ret)
{
	return get(record, field, PROTOBUF_C_TYPE_STRING, ret, sizeof(*ret));
}

int cgperf_get_bool(const struct cgperf_record *record, const char *field, bool *ret)
{
	protobuf_c_boolean value;
	int r = get(record, field, PROTOBUF_C_TYPE_BOOL, &value, sizeof(value));

	if (r == 0)
		*ret = value;
	return r;
}

size_t cgperf_count(const struct cgperf_record *record, const char *field)
{
	struct record_location at;

	return locate(record, field, &at) < 0 ? 0 : at.count;
}

static const void *pointer_at(const struct cgperf_record *record, const char *field,
			      ProtobufCType type, size_t i)
{
	struct record_location at;

	if (locate(record, field, &at) < 0 || at.field->type != type || i >= at.count)
		return NULL;
	return *(void *const *)reflect_value(at.message, at.field, i);
}

const struct cgperf_record *cgperf_item(const struct cgperf_record *record, const char *field,
					size_t i)
{
	return record_of(pointer_at(record, field, PROTOBUF_C_TYPE_MESSAGE, i));
}

const char *cgperf_item_string(const struct cgperf_record *record, const char *field, size_t i)
{
	return pointer_at(record, field, PROTOBUF_C_TYPE_STRING, i);
}

const struct cgperf_record *cgperf_find(const struct cgperf_record *record, const char *field,
					const char *key)
{
	const ProtobufCMessage *item;

	for (size_t i = 0; (item = pointer_at(record, field, PROTOBUF_C_TYPE_MESSAGE, i)); i++) {
		const char *name =
			cgperf_item_string(record_of(item), item->descriptor->fields[0].name, 0);

		if (name && streq(name, key))
			return record_of(item);
	}
	return NULL;
}

int cgperf_to_json(const struct cgperf_record *record, char **ret)
{
	return record ? json_from_message((const ProtobufCMessage *)record, ret) : -ENODATA;
}

static bool is_snapshot(const struct cgperf_record *record)
{
	return record &&
	       ((const ProtobufCMessage *)record)->descriptor == &cgperf__v1__snapshot__descriptor;
}

int cgperf_to_mesos_json(const struct cgperf_record *snapshot, char **ret)
{
	return is_snapshot(snapshot) ? mesos_json((const void *)snapshot, ret) : -EINVAL;
}

int cgperf_to_mesos_protobuf(const struct cgperf_record *snapshot, void **ret, size_t *ret_size)
{
	return is_snapshot(snapshot) ? mesos_protobuf((const void *)snapshot, ret, ret_size) :
				       -EINVAL;
}
