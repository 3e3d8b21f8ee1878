/* SPDX-License-Identifier: MIT */
#include "proto/json_parse.h"

#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>

#include "lib/util/escape.h"
#include "lib/util/parse.h"
#include "lib/util/suggestion.h"
#include "proto/reflect.h"

/* An unknown field this near to an absent one is worth a remark. Only so many are looked into. */
#define MAX_SLIP 2
#define MAX_LOOKS 16

DEFINE_CLEANUP(json_tokener *, json_tokener_free)

/* From the opening quote to past the closing one, or to the end. */
static const char *skip_string(const char *text)
{
	for (text++; *text && *text != '"'; text++)
		if (*text == '\\' && text[1])
			text++;
	return *text ? text + 1 : text;
}

/*
 * Refuses what json-c would take: any number of values, and integers that it clamps silently.
 * Gives where a comment starts, or else the end.
 */
static int check_limits(const char *text, struct problem *why, const char **ret_end)
{
	size_t objects = 0, values = 0;
	uint64_t number;

	while (*text && !json_is_comment(text)) {
		if (*text == '"') {
			text = skip_string(text);
		} else if (*text >= '0' && *text <= '9') {
			const char *start = text;
			size_t length = strspn(start, "0123456789.eE+-");

			if (parse_digits(&text, &number) == -ERANGE &&
			    strspn(start, "0123456789") == length)
				return problem_set(why, -EBADMSG, "%.*s does not fit in 64 bits",
						   (int)min_u64(length, 40), start);
			text = start + length;
		} else {
			objects += *text == '{' || *text == '[';
			values += *text++ == ',';
		}
	}
	if (objects > JSON_MAX_OBJECTS || values >= JSON_MAX_VALUES)
		return problem_set(why, -EBADMSG, "more than %d objects or %d values",
				   JSON_MAX_OBJECTS, JSON_MAX_VALUES);
	*ret_end = text;
	return 0;
}

/*
 * Where char is signed, json-c 0.18's strict mode takes every byte past ASCII for a control
 * character. So it gets the text in runs, and is strict about those that are ASCII.
 */
static json_object *parse_strictly(json_tokener *tokener, const char *text, size_t length,
				   size_t *ret_stop)
{
	for (size_t start = 0, end = 0;; start = end) {
		bool is_ascii = isascii(text[start]);
		json_object *json;

		while (end < length && (bool)isascii(text[end]) == is_ascii)
			end++;
		json_tokener_set_flags(tokener, is_ascii ? JSON_TOKENER_STRICT : 0);
		json = json_tokener_parse_ex(tokener, text + start, (int)(end - start));
		if (json && end < length) {
			/* What follows the object is a mistake, which the next run reports. */
			json_object_put(json);
		} else if (end == length ||
			   json_tokener_get_error(tokener) != json_tokener_continue) {
			*ret_stop = start + json_tokener_get_parse_end(tokener);
			return json;
		}
	}
}

int json_parse_object(const char *text, size_t length, struct problem *why, json_object **ret)
{
	CLEANUP(json_tokener_freep) json_tokener *tokener = json_tokener_new_ex(JSON_MAX_DEPTH);
	CLEANUP(json_object_putp) json_object *json = NULL;
	const char *end;
	size_t stop;
	int r;

	if (!tokener)
		return -ENOMEM;
	if (length >= INT_MAX || strlen(text) != length || text[strspn(text, " \t\r\n")] != '{')
		return problem_set(why, -EBADMSG, "not a JSON object");
	r = check_limits(text, why, &end);
	if (r < 0)
		return r;
	length = end - text;

	json = parse_strictly(tokener, text, length + !*end, &stop);
	if (!json && stop >= length)
		return problem_set(why, -ENODATA, "the JSON ends early");
	if (!json)
		return problem_set(why, -EBADMSG, "bad JSON at byte %zu: %s", stop + 1,
				   json_tokener_error_desc(json_tokener_get_error(tokener)));

	*ret = TAKE_PTR(json);
	return 0;
}

json_object *json_member(json_object *object, const char *name)
{
	json_object_iter i;

	json_object_object_foreachC(object, i)
	{
		if (i.val && name_matches(i.key, name))
			return i.val;
	}
	return NULL;
}

/* json-c keeps the text of a number that has a fraction, so its digits are not rounded. */
static bool read_digits(json_object *json, uint64_t *ret)
{
	const char *text = json_object_get_string(json);

	if (!text || parse_digits(&text, ret) < 0)
		return false;
	return !*text || (*text == '.' && !text[1 + strspn(text + 1, "0")]);
}

/* A number, or one in quotes, which is how other protobuf libraries write those of 64 bits. */
static bool read_double(json_object *json, double *ret)
{
	const char *text;
	char *end;

	if (!json_object_is_type(json, json_type_string)) {
		*ret = json_object_get_double(json);
		return isfinite(*ret) && (json_object_is_type(json, json_type_double) ||
					  json_object_is_type(json, json_type_int));
	}
	text = json_object_get_string(json);
	*ret = strtod(text, &end);
	return isfinite(*ret) && end > text && end == text + json_object_get_string_len(json);
}

bool json_to_u64(json_object *json, uint64_t *ret)
{
	uint64_t whole;
	double real;

	if (!read_double(json, &real) || real < 0)
		return false;
	if (json_object_is_type(json, json_type_int)) {
		whole = json_object_get_uint64(json);
	} else if (!read_digits(json, &whole)) {
		/* From 2^53 on, a number with an exponent has been rounded. */
		if (real >= 0x1p53 || real != (double)(uint64_t)real)
			return false;
		whole = (uint64_t)real;
	}
	*ret = whole;
	return true;
}

/*
 * The functions below return 1 if they stored a value, 0 if it is to be left out, or an error.
 * Each level puts its own name in front of why.
 */
struct parser {
	struct arena *arena;
	struct problem *why, *remark;
	size_t *n_looks;
};

static int parse_message(const struct parser *parser, json_object *json,
			 const ProtobufCMessageDescriptor *type, ProtobufCMessage **ret);

static int is_not(const struct parser *parser, const char *kind)
{
	return problem_set(parser->why, -EBADMSG, " is not %s", kind);
}

static int parse_integer(const struct parser *parser, json_object *json, uint64_t max,
			 uint64_t *ret)
{
	return json_to_u64(json, ret) && *ret <= max ?
		       1 :
		       is_not(parser, "an exact integer in its range");
}

static int copy_printable(const struct parser *parser, const char *text, char **ret)
{
	CLEANUP(freep) char *escaped = escape_leniently(text);

	*ret = escaped ? arena_strdup(parser->arena, escaped) : NULL;
	return *ret ? 1 : -ENOMEM;
}

static int parse_string(const struct parser *parser, json_object *json, char **ret)
{
	if (!json_object_is_type(json, json_type_string))
		return is_not(parser, "a string");
	if (strlen(json_object_get_string(json)) != (size_t)json_object_get_string_len(json))
		return is_not(parser, "a string without NUL");
	return copy_printable(parser, json_object_get_string(json), ret);
}

static int parse_enum(const struct parser *parser, json_object *json,
		      const ProtobufCEnumDescriptor *type, int *ret)
{
	uint64_t number;

	/* A writer that is older than its daemon has no name for a new value. */
	if (!json_object_is_type(json, json_type_string)) {
		if (parse_integer(parser, json, INT_MAX, &number) < 0)
			return is_not(parser, "a name");
		*ret = (int)number;
		return 1;
	}

	for (size_t i = 0; i < type->n_values; i++)
		if (name_matches(json_object_get_string(json), type->values[i].name)) {
			*ret = type->values[i].value;
			return 1;
		}
	return 0;
}

static int parse_value(const struct parser *parser, json_object *json,
		       const ProtobufCFieldDescriptor *field, void *ret)
{
	uint64_t number = 0;
	int r;

	if (!json)
		return 0;

	switch (field->type) {
	case PROTOBUF_C_TYPE_UINT64:
		return parse_integer(parser, json, UINT64_MAX, ret);
	case PROTOBUF_C_TYPE_UINT32:
		r = parse_integer(parser, json, UINT32_MAX, &number);
		*(uint32_t *)ret = number;
		return r;
	case PROTOBUF_C_TYPE_DOUBLE:
		return read_double(json, ret) ? 1 : is_not(parser, "a finite number");
	case PROTOBUF_C_TYPE_BOOL:
		*(protobuf_c_boolean *)ret = json_object_get_boolean(json);
		return json_object_is_type(json, json_type_boolean) ?
			       1 :
			       is_not(parser, "true or false");
	case PROTOBUF_C_TYPE_STRING:
		return parse_string(parser, json, ret);
	case PROTOBUF_C_TYPE_ENUM:
		return parse_enum(parser, json, field->descriptor, ret);
	case PROTOBUF_C_TYPE_MESSAGE:
		return parse_message(parser, json, field->descriptor, ret);
	default:
		assert(!"the schema uses a type that has no JSON form yet");
		return 0;
	}
}

static void *member(ProtobufCMessage *message, unsigned offset)
{
	return (char *)message + offset;
}

static size_t value_size(const ProtobufCFieldDescriptor *field)
{
	if (reflect_is_pointer(field))
		return sizeof(void *);
	return field->type == PROTOBUF_C_TYPE_UINT64 || field->type == PROTOBUF_C_TYPE_DOUBLE ? 8 :
												4;
}

static ProtobufCMessage *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
	ProtobufCMessage *message = arena_alloc(arena, 1, type->sizeof_message);

	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

static int parse_single(const struct parser *parser, json_object *json,
			const ProtobufCFieldDescriptor *field, ProtobufCMessage *message)
{
	int r = parse_value(parser, json, field, member(message, field->offset));

	if (r <= 0)
		return r;
	if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
		*(uint32_t *)member(message, field->quantifier_offset) = field->id;
	else if (!reflect_is_pointer(field))
		*(protobuf_c_boolean *)member(message, field->quantifier_offset) = true;
	return 1;
}

static int parse_list(const struct parser *parser, json_object *json,
		      const ProtobufCFieldDescriptor *field, ProtobufCMessage *message)
{
	size_t *n = member(message, field->quantifier_offset), size = value_size(field);
	char *values;

	if (!json_object_is_type(json, json_type_array))
		return is_not(parser, "a list");
	values = arena_alloc(parser->arena, json_object_array_length(json), size);
	if (!values)
		return -ENOMEM;
	*(void **)member(message, field->offset) = values;

	for (size_t i = 0; i < json_object_array_length(json); i++) {
		int r = parse_value(parser, json_object_array_get_idx(json, i), field,
				    values + *n * size);
		if (r < 0)
			return problem_set(parser->why, r, "[%zu]%s", i, parser->why->text);
		*n += r;
	}
	return 1;
}

static int parse_entry(const struct parser *parser, const char *key, json_object *json,
		       const ProtobufCMessageDescriptor *type, ProtobufCMessage **ret)
{
	ProtobufCMessage *entry = message_new(parser->arena, type);
	char **name = entry ? member(entry, type->fields[0].offset) : NULL;
	int r;

	if (!entry || copy_printable(parser, key, name) < 0)
		return -ENOMEM;
	r = parse_single(parser, json, &type->fields[1], entry);
	if (r < 0)
		return problem_set(parser->why, r, ".%.64s%s", *name, parser->why->text);

	*ret = entry;
	return r;
}

static int parse_map(const struct parser *parser, json_object *json,
		     const ProtobufCFieldDescriptor *field, ProtobufCMessage *message)
{
	size_t *n = member(message, field->quantifier_offset);
	ProtobufCMessage **entries;
	json_object_iter i;

	if (!json_object_is_type(json, json_type_object))
		return is_not(parser, "an object");
	entries = arena_alloc(parser->arena, json_object_object_length(json), sizeof(void *));
	if (!entries)
		return -ENOMEM;
	*(void **)member(message, field->offset) = entries;

	json_object_object_foreachC(json, i)
	{
		int r = parse_entry(parser, i.key, i.val, field->descriptor, &entries[*n]);

		if (r < 0)
			return r;
		*n += r;
	}
	return 1;
}

static int parse_field(const struct parser *parser, json_object *json,
		       const ProtobufCFieldDescriptor *field, ProtobufCMessage *message)
{
	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return parse_single(parser, json, field, message);

	/* It may come twice, in two spellings. */
	*(size_t *)member(message, field->quantifier_offset) = 0;
	return reflect_is_map(field) ? parse_map(parser, json, field, message) :
				       parse_list(parser, json, field, message);
}

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
						  const char *key)
{
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(type, key);

	for (size_t i = 0; !field && i < type->n_fields; i++)
		if (name_matches(key, type->fields[i].name))
			field = &type->fields[i];
	return field;
}

/* A later release may have added the field, so it is never an error. */
static void note_unknown(const struct parser *parser, json_object *json, const char *key,
			 const ProtobufCMessageDescriptor *type)
{
	CLEANUP(freep) char *printable = NULL;
	struct suggestion nearest = { key };

	if (parser->remark->text[0] || (*parser->n_looks)++ >= MAX_LOOKS)
		return;
	for (size_t i = 0; i < type->n_fields; i++)
		suggestion_consider(&nearest, type->fields[i].name);
	if (!nearest.is_likely || nearest.distance > MAX_SLIP || json_member(json, nearest.name))
		return;
	printable = escape_leniently(key);
	problem_format(parser->remark, "the unknown field \"%.64s\" is ignored%s", printable ?: "",
		       suggestion_hint(&nearest).text);
}

static int parse_message(const struct parser *parser, json_object *json,
			 const ProtobufCMessageDescriptor *type, ProtobufCMessage **ret)
{
	ProtobufCMessage *message = message_new(parser->arena, type);
	json_object_iter i;

	if (!message)
		return -ENOMEM;
	if (!json_object_is_type(json, json_type_object))
		return is_not(parser, "an object");

	json_object_object_foreachC(json, i)
	{
		const ProtobufCFieldDescriptor *field = find_field(type, i.key);
		int r = field && i.val ? parse_field(parser, i.val, field, message) : 0;

		if (!field)
			note_unknown(parser, json, i.key, type);
		else if (r < 0)
			return problem_set(parser->why, r, ".%s%s", field->name, parser->why->text);
	}

	*ret = message;
	return 1;
}

int json_to_message(json_object *json, const ProtobufCMessageDescriptor *type, struct arena *arena,
		    struct problem *why, ProtobufCMessage **ret)
{
	struct problem where = {}, remark = {};
	int r = parse_message(&(struct parser){ arena, &where, &remark, &(size_t){ 0 } }, json,
			      type, ret);

	/* The path starts with a dot. */
	if (r < 0)
		return problem_set(why, r, "%s", where.text + 1);
	*why = remark;
	return 0;
}
