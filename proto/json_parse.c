/* SPDX-License-Identifier: MIT */
/* Checks JSON text, and fills in messages from json-c's tree with precise errors. */
#include "proto/json_parse.h"

#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>

#include "lib/util/alloc.h"
#include "lib/util/escape.h"
#include "lib/util/parse.h"
#include "lib/util/suggestion.h"
#include "proto/reflect.h"

/* An unknown field within this many edits of an absent one is reported as a likely typo. */
#define MAX_TYPO_DISTANCE 2
/* The check is slow, so only the first few unknown fields get it. */
#define MAX_TYPO_CHECKS 16

DEFINE_CLEANUP(json_tokener *, json_tokener_free)

/* Skips from an opening quote to just past the closing one, or to the end of the text. */
static const char *skip_string(const char *text)
{
	for (text++; *text && *text != '"'; text++)
		if (*text == '\\' && text[1])
			text++;
	return *text ? text + 1 : text;
}

/*
 * Refuses what json-c would accept: too many values, and integers that it clamps silently. Gives
 * the start of a comment, or else the end of the text.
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
 * character. So the text is parsed in runs, and only the ASCII runs are parsed strictly.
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
	CLEANUP(json_tokener_freep)
	json_tokener *tokener = ALLOC_CHECK(json_tokener_new_ex(JSON_MAX_DEPTH));
	CLEANUP(json_object_putp) json_object *json = NULL;
	const char *end;
	size_t stop;
	int r;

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
		if (i.val && suggestion_name_matches(i.key, name))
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

/* Reads a number. It may be in quotes, which is how other protobuf libraries write 64 bits. */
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
 * The functions below return 1 if they stored a value, 0 if it is to be left out, or a negative
 * errno. As an error passes up, each level puts its own name in front of the message.
 */
struct json_parser {
	struct arena *arena;
	struct problem why, notice;
	size_t n_typo_checks;
};

static int parse_message(struct json_parser *parser, json_object *json,
			 const ProtobufCMessageDescriptor *type, ProtobufCMessage **ret);

static int wrong_type(struct json_parser *parser, const char *kind)
{
	return problem_set(&parser->why, -EBADMSG, " is not %s", kind);
}

static char *copy_printable(struct json_parser *parser, const char *text)
{
	CLEANUP(freep) char *escaped = escape_leniently(text);

	return arena_strdup(parser->arena, escaped);
}

static int parse_string(struct json_parser *parser, json_object *json, char **ret)
{
	if (!json_object_is_type(json, json_type_string))
		return wrong_type(parser, "a string");
	if (strlen(json_object_get_string(json)) != (size_t)json_object_get_string_len(json))
		return wrong_type(parser, "a string without NUL");
	*ret = copy_printable(parser, json_object_get_string(json));
	return 1;
}

static int parse_enum(struct json_parser *parser, json_object *json,
		      const ProtobufCEnumDescriptor *type, int *ret)
{
	uint64_t number;

	/* A writer that is older than its daemon has no name for a new value. */
	if (!json_object_is_type(json, json_type_string)) {
		if (!json_to_u64(json, &number) || number > INT_MAX)
			return wrong_type(parser, "a name");
		*ret = (int)number;
		return 1;
	}

	for (size_t i = 0; i < type->n_values; i++)
		if (suggestion_name_matches(json_object_get_string(json), type->values[i].name)) {
			*ret = type->values[i].value;
			return 1;
		}
	return 0;
}

static int parse_value(struct json_parser *parser, json_object *json,
		       const ProtobufCFieldDescriptor *field, void *ret)
{
	if (!json)
		return 0;

	switch (field->type) {
	case PROTOBUF_C_TYPE_UINT64:
		return json_to_u64(json, ret) ? 1 :
						wrong_type(parser, "an exact integer in its range");
	case PROTOBUF_C_TYPE_DOUBLE:
		return read_double(json, ret) ? 1 : wrong_type(parser, "a finite number");
	case PROTOBUF_C_TYPE_BOOL:
		*(protobuf_c_boolean *)ret = json_object_get_boolean(json);
		return json_object_is_type(json, json_type_boolean) ?
			       1 :
			       wrong_type(parser, "true or false");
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

static ProtobufCMessage *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
	ProtobufCMessage *message = arena_alloc(arena, 1, type->sizeof_message);

	protobuf_c_message_init(type, message);
	return message;
}

static int parse_single(struct json_parser *parser, json_object *json,
			const ProtobufCFieldDescriptor *field, ProtobufCMessage *message)
{
	int r = parse_value(parser, json, field, member(message, field->offset));

	if (r > 0 && !reflect_is_pointer(field))
		*(protobuf_c_boolean *)member(message, field->quantifier_offset) = true;
	return r;
}

static int parse_list(struct json_parser *parser, json_object *json,
		      const ProtobufCFieldDescriptor *field, void ***ret, size_t *n)
{
	if (!json_object_is_type(json, json_type_array))
		return wrong_type(parser, "a list");
	*ret = arena_alloc(parser->arena, json_object_array_length(json), sizeof(void *));

	for (size_t i = 0; i < json_object_array_length(json); i++) {
		int r = parse_value(parser, json_object_array_get_idx(json, i), field, *ret + *n);

		if (r < 0)
			return problem_set(&parser->why, r, "[%zu]%s", i, parser->why.text);
		*n += r;
	}
	return 1;
}

static int parse_map(struct json_parser *parser, json_object *json,
		     const ProtobufCMessageDescriptor *type, void ***ret, size_t *n)
{
	json_object_iter i;

	if (!json_object_is_type(json, json_type_object))
		return wrong_type(parser, "an object");
	*ret = arena_alloc(parser->arena, json_object_object_length(json), sizeof(void *));

	json_object_object_foreachC(json, i)
	{
		ProtobufCMessage *entry = message_new(parser->arena, type);
		char *key = copy_printable(parser, i.key);
		int r = parse_single(parser, i.val, &type->fields[1], entry);

		if (r < 0)
			return problem_set(&parser->why, r, ".%.64s%s", key, parser->why.text);
		*(char **)member(entry, type->fields[0].offset) = key;
		(*ret)[*n] = entry;
		*n += r;
	}
	return 1;
}

static int parse_field(struct json_parser *parser, json_object *json,
		       const ProtobufCFieldDescriptor *field, ProtobufCMessage *message)
{
	size_t *n = member(message, field->quantifier_offset);
	void ***values = member(message, field->offset);

	assert(!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF));
	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return parse_single(parser, json, field, message);

	assert(reflect_is_pointer(field));
	/* The field may come twice, in two spellings. */
	*n = 0;
	return reflect_is_map(field) ? parse_map(parser, json, field->descriptor, values, n) :
				       parse_list(parser, json, field, values, n);
}

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
						  const char *key)
{
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(type, key);

	for (size_t i = 0; !field && i < type->n_fields; i++)
		if (suggestion_name_matches(key, type->fields[i].name))
			field = &type->fields[i];
	return field;
}

/* A later release may have added the field, so it is never an error. */
static void note_unknown(struct json_parser *parser, json_object *json, const char *key,
			 const ProtobufCMessageDescriptor *type)
{
	struct suggestion nearest = { key };

	if (parser->notice.text[0] || parser->n_typo_checks++ >= MAX_TYPO_CHECKS)
		return;
	for (size_t i = 0; i < type->n_fields; i++)
		suggestion_consider(&nearest, type->fields[i].name);
	if (!nearest.is_likely || nearest.distance > MAX_TYPO_DISTANCE ||
	    json_member(json, nearest.name))
		return;
	problem_format(&parser->notice, "the unknown field \"%.64s\" is ignored%s",
		       copy_printable(parser, key), suggestion_hint(&nearest).text);
}

static int parse_message(struct json_parser *parser, json_object *json,
			 const ProtobufCMessageDescriptor *type, ProtobufCMessage **ret)
{
	ProtobufCMessage *message = message_new(parser->arena, type);
	json_object_iter i;

	if (!json_object_is_type(json, json_type_object))
		return wrong_type(parser, "an object");

	json_object_object_foreachC(json, i)
	{
		const ProtobufCFieldDescriptor *field = find_field(type, i.key);
		int r = field && i.val ? parse_field(parser, i.val, field, message) : 0;

		if (!field)
			note_unknown(parser, json, i.key, type);
		else if (r < 0)
			return problem_set(&parser->why, r, ".%s%s", field->name, parser->why.text);
	}

	*ret = message;
	return 1;
}

int json_to_message(json_object *json, const ProtobufCMessageDescriptor *type, struct arena *arena,
		    struct problem *why, ProtobufCMessage **ret)
{
	struct json_parser parser = { arena };
	int r = parse_message(&parser, json, type, ret);

	/* The path starts with a dot. */
	if (r < 0)
		return problem_set(why, r, "%s", parser.why.text + 1);
	*why = parser.notice;
	return 0;
}
