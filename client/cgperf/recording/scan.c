/* SPDX-License-Identifier: MIT */
/* Scans JSON straight into protobuf-c's structs, guided by their descriptors. */
#include "client/cgperf/recording/scan.h"

#include <math.h>

#include "lib/util/parse.h"
#include "proto/json_parse.h"
#include "proto/reflect.h"

/* A line this short cannot exceed the limits of json_parse_object(), so both parsers agree. */
#define MAX_LENGTH (2 * (size_t)JSON_MAX_OBJECTS)
/* Each key of a map is compared with all before it, so larger maps are left to json-c. */
#define MAX_KEYS 64

#define MEMBER(type, message, offset) ((type *)((char *)(message) + (offset)))

/* Each function moves past what it has read, or returns false. */
struct scan_state {
	const char *at;
	struct arena *arena;
};

static bool scan_message(struct scan_state *scan, const ProtobufCMessageDescriptor *type,
			 void **ret);

/* Skips a character and the white space after it. */
static bool skip(struct scan_state *scan, char c)
{
	if (*scan->at != c)
		return false;
	do
		scan->at++;
	while (*scan->at == ' ' || *scan->at == '\r');
	return true;
}

static bool skip_word(struct scan_state *scan, const char *word)
{
	const char *at = scan->at;

	while (*word)
		if (*at++ != *word++)
			return false;
	scan->at = at;
	return true;
}

/* Takes only printable ASCII, without escapes. */
static bool scan_string(struct scan_state *scan, char **ret)
{
	const char *start = scan->at + 1;
	size_t length = 0;

	if (*scan->at != '"')
		return false;
	for (; start[length] != '"'; length++)
		if (start[length] < ' ' || start[length] > '~' || start[length] == '\\')
			return false;

	*ret = arena_alloc(scan->arena, 1, length + 1);
	*(char *)mempcpy(*ret, start, length) = '\0';
	scan->at = start + length + 1;
	return true;
}

static bool scan_integer(struct scan_state *scan, uint64_t *ret)
{
	const char *start = scan->at;

	return parse_digits(&scan->at, ret) == 0 && (*start != '0' || scan->at == start + 1);
}

static bool skip_digits(struct scan_state *scan)
{
	const char *start = scan->at;

	while (*scan->at >= '0' && *scan->at <= '9')
		scan->at++;
	return scan->at > start;
}

static bool scan_double(struct scan_state *scan, double *ret)
{
	const char *start = scan->at;
	uint64_t whole;
	char *end;

	if (!scan_integer(scan, &whole) || (skip_word(scan, ".") && !skip_digits(scan)) ||
	    ((skip_word(scan, "e-") || skip_word(scan, "e+")) && !skip_digits(scan)))
		return false;
	*ret = strtod(start, &end);
	return end == scan->at && isfinite(*ret);
}

static bool scan_enum(struct scan_state *scan, const ProtobufCEnumDescriptor *type, int *ret)
{
	const ProtobufCEnumValue *known = NULL;
	char *name;

	if (scan_string(scan, &name))
		known = protobuf_c_enum_descriptor_get_value_by_name(type, name);
	if (known)
		*ret = known->value;
	return known != NULL;
}

static bool scan_value(struct scan_state *scan, const ProtobufCFieldDescriptor *field, void *ret)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_UINT64:
		return scan_integer(scan, ret);
	case PROTOBUF_C_TYPE_DOUBLE:
		return scan_double(scan, ret);
	case PROTOBUF_C_TYPE_BOOL:
		*(protobuf_c_boolean *)ret = *scan->at == 't';
		return skip_word(scan, "true") || skip_word(scan, "false");
	case PROTOBUF_C_TYPE_STRING:
		return scan_string(scan, ret);
	case PROTOBUF_C_TYPE_ENUM:
		return scan_enum(scan, field->descriptor, ret);
	case PROTOBUF_C_TYPE_MESSAGE:
		return scan_message(scan, field->descriptor, ret);
	default:
		return false;
	}
}

static bool scan_single(struct scan_state *scan, const ProtobufCFieldDescriptor *field,
			void *message)
{
	if (field->quantifier_offset)
		*MEMBER(protobuf_c_boolean, message, field->quantifier_offset) = true;
	return !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) &&
	       scan_value(scan, field, MEMBER(void, message, field->offset));
}

static void *new_message(struct scan_state *scan, const ProtobufCMessageDescriptor *type)
{
	void *message = arena_alloc(scan->arena, 1, type->sizeof_message);

	type->message_init(message);
	return message;
}

/* Adds an entry to a map that has n, unless its key is among them. */
static bool scan_entry(struct scan_state *scan, const ProtobufCMessageDescriptor *type,
		       void **entries, size_t n)
{
	unsigned offset = type->fields[0].offset;

	entries[n] = n < MAX_KEYS ? new_message(scan, type) : NULL;
	if (!entries[n] || !scan_single(scan, &type->fields[0], entries[n]))
		return false;
	for (size_t i = 0; i < n; i++)
		if (streq(*MEMBER(char *, entries[i], offset), *MEMBER(char *, entries[n], offset)))
			return false;
	return skip(scan, ':') && scan_single(scan, &type->fields[1], entries[n]);
}

static bool scan_repeated(struct scan_state *scan, const ProtobufCFieldDescriptor *field,
			  void *message)
{
	bool is_map = reflect_is_map(field);
	size_t n = 0, capacity = 0;
	void **items = NULL;

	if (!reflect_is_pointer(field) || !skip(scan, is_map ? '{' : '['))
		return false;
	for (; !skip(scan, is_map ? '}' : ']'); n++) {
		if (n == capacity) {
			void **old = items;

			capacity = 2 * capacity + 8;
			items = arena_alloc(scan->arena, capacity, sizeof(*items));
			if (old)
				memcpy(items, old, n * sizeof(*items));
		}
		if ((n > 0 && !skip(scan, ',')) ||
		    !(is_map ? scan_entry(scan, field->descriptor, items, n) :
			       scan_value(scan, field, &items[n])))
			return false;
	}

	*MEMBER(size_t, message, field->quantifier_offset) = n;
	*MEMBER(void **, message, field->offset) = items;
	return true;
}

/* Fields mostly come in the schema's order, so the search starts at *next, and moves that on. */
static const ProtobufCFieldDescriptor *
scan_key(struct scan_state *scan, const ProtobufCMessageDescriptor *type, size_t *next)
{
	const char *start = scan->at;

	for (size_t tries = 0; *start == '"' && tries < type->n_fields; tries++) {
		const ProtobufCFieldDescriptor *field = &type->fields[*next];

		*next = *next + 1 < type->n_fields ? *next + 1 : 0;
		scan->at = start + 1;
		if (skip_word(scan, field->name) && skip_word(scan, "\"") && skip(scan, ':'))
			return field;
	}
	return NULL;
}

static bool scan_message(struct scan_state *scan, const ProtobufCMessageDescriptor *type,
			 void **ret)
{
	void *message = new_message(scan, type);
	size_t next = 0;

	if (!skip(scan, '{'))
		return false;
	do {
		const ProtobufCFieldDescriptor *field = scan_key(scan, type, &next);

		if (!field || !(field->label == PROTOBUF_C_LABEL_REPEATED ?
					scan_repeated(scan, field, message) :
					scan_single(scan, field, message)))
			return false;
	} while (skip(scan, ','));

	*ret = message;
	return skip(scan, '}');
}

Cgperf__V1__Snapshot *scan_snapshot(const char *text, size_t length, struct arena *arena)
{
	struct scan_state scan = { text, arena };
	void *snapshot;

	if (length > MAX_LENGTH ||
	    !scan_message(&scan, &cgperf__v1__snapshot__descriptor, &snapshot))
		return NULL;
	return scan.at == text + length ? snapshot : NULL;
}
