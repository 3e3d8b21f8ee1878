/* SPDX-License-Identifier: MIT */
/*
 * Reads JSON straight into protobuf-c's structs, guided by their descriptors. json-c only decodes
 * the escapes in strings, since building its tree would make an analysis ten times slower.
 */
#include "proto/json_parse.h"

#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>

#include "lib/util/alloc.h"
#include "lib/util/escape.h"
#include "lib/util/json.h"
#include "lib/util/parse.h"
#include "lib/util/suggestion.h"
#include "proto/reflect.h"

/* An unknown field within this many edits of an absent one is reported as a likely typo. */
#define MAX_TYPO_DISTANCE 2
/* The check is slow, so only the first few unknown fields get it. */
#define MAX_TYPO_CHECKS 16
/* Any integer of so many digits fits exactly in a double, and in 64 bits. */
#define DOUBLE_DIGITS 15
#define U64_DIGITS 19

/* Keeps what is rare out of the loops, which are the larger part of an analysis. */
#define COLD __attribute__((cold))

/*
 * The parse functions move past a value. They return 1 if they stored it, 0 if it is to be left
 * out, or a negative errno. As -EINVAL passes up, each level puts its name in front of `why`.
 */
struct json_parser {
	const char *start, *at;
	struct arena *arena;
	size_t depth, n_objects, n_values, n_typo_checks;
	struct problem why, notice;
};

static int parse_message(struct json_parser *parser, const ProtobufCMessageDescriptor *type,
			 void **ret);

COLD static int bad_syntax(struct json_parser *parser, const char *reason)
{
	if (!*parser->at)
		return problem_set(&parser->why, -ENODATA, "the JSON ends early");
	return problem_set(&parser->why, -EBADMSG, "bad JSON at byte %td: %s",
			   parser->at - parser->start + 1, reason);
}

COLD static int too_large(struct json_parser *parser)
{
	return problem_set(&parser->why, -EBADMSG, "more than %d objects or %d values",
			   JSON_MAX_OBJECTS, JSON_MAX_VALUES);
}

static inline void skip_space(struct json_parser *parser)
{
	while (*parser->at == ' ' || *parser->at == '\t' || *parser->at == '\r' ||
	       *parser->at == '\n')
		parser->at++;
}

/* Skips a character, if it comes next, and the white space around it. */
static inline bool skip(struct json_parser *parser, char c)
{
	if (*parser->at != c)
		skip_space(parser);
	if (*parser->at != c)
		return false;
	parser->at++;
	skip_space(parser);
	return true;
}

static int open_or_close(struct json_parser *parser, bool is_first, char closing)
{
	if (is_first) {
		if (++parser->depth > JSON_MAX_DEPTH)
			return bad_syntax(parser, "nesting too deep");
		if (++parser->n_objects > JSON_MAX_OBJECTS)
			return too_large(parser);
		skip(parser, *parser->at);
	}
	if (!skip(parser, closing))
		return is_first ? 1 : bad_syntax(parser, "expected a comma or a closing bracket");
	parser->depth--;
	return 0;
}

/* Moves from an opening bracket, or from an item, to the next item. Returns 1, or 0 at the end. */
static inline int next_item(struct json_parser *parser, bool is_first, char closing)
{
	if (is_first || !skip(parser, ','))
		return open_or_close(parser, is_first, closing);
	return ++parser->n_values < JSON_MAX_VALUES ? 1 : too_large(parser);
}

static int skip_string(struct json_parser *parser)
{
	if (*parser->at != '"')
		return bad_syntax(parser, "expected a string");
	for (parser->at++; *parser->at && *parser->at != '"'; parser->at++)
		parser->at += *parser->at == '\\' && parser->at[1];
	return skip(parser, '"') ? 0 : bad_syntax(parser, "expected a quote");
}

static int skip_colon(struct json_parser *parser)
{
	return skip(parser, ':') ? 0 : bad_syntax(parser, "expected a colon");
}

/* A word is a value without quotes or brackets, such as a number. */
static inline bool is_in_word(char c)
{
	return isalnum((unsigned char)c) || c == '.' || c == '-' || c == '+';
}

static inline bool is_word(const char *value, const char *word)
{
	return *value == *word && skip_prefix(value, word) && !is_in_word(value[strlen(word)]);
}

/* Returns the end of one or more digits, or NULL if there is none. */
static inline const char *skip_digits(const char *at)
{
	const char *start = at;

	while (*at >= '0' && *at <= '9')
		at++;
	return at > start ? at : NULL;
}

/* Returns the end of a number in JSON's grammar, which is stricter than strtod()'s; or NULL. */
static inline const char *skip_number(const char *at)
{
	at += *at == '-';
	at = *at == '0' ? at + 1 : skip_digits(at);
	if (at && *at == '.')
		at = skip_digits(at + 1);
	if (at && (*at == 'e' || *at == 'E'))
		at = skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
	return at;
}

static int skip_word(struct json_parser *parser)
{
	const char *start = parser->at, *number_end = skip_number(start);
	const char *end = number_end ?: start;

	while (is_in_word(*end))
		end++;
	/* A word that ends the text may be the start of a good one. */
	if (*end && end != number_end && !is_word(start, "true") && !is_word(start, "false") &&
	    !is_word(start, "null"))
		return bad_syntax(parser, "expected a value, such as 12, 0.5 or true");
	parser->at = end;
	return *end ? 0 : bad_syntax(parser, "expected more");
}

/* Skips any value. Returns 0 or a negative errno. */
static int skip_value(struct json_parser *parser)
{
	const char *start = parser->at, closing = *start == '{' ? '}' : ']';
	int r;

	if (*start == '"')
		return skip_string(parser);
	if (*start != '{' && *start != '[')
		return skip_word(parser);

	for (bool is_first = true; (r = next_item(parser, is_first, closing)) > 0;
	     is_first = false) {
		r = *start == '{' ? (skip_string(parser) ?: skip_colon(parser)) : 0;
		r = r ?: skip_value(parser);
		if (r < 0)
			break;
	}
	return r;
}

/* Refuses the value that comes next, unless its syntax gives a better reason. */
static int wrong_type(struct json_parser *parser, const char *kind)
{
	return skip_value(parser) ?: problem_set(&parser->why, -EINVAL, " is not %s", kind);
}

/* A number may be in quotes, which is how other protobuf libraries write 64 bits. */
static inline bool is_end_of_number(const char *value, const char *end)
{
	return *value == '"' ? *end == '"' : !is_in_word(*end);
}

/* Reads a number such as 1.25 by one division, which is as exact as strtod() and much faster. */
static bool to_short_double(const char *value, double *ret)
{
	uint64_t digits = 0, divisor = 0;
	const char *at = value;

	for (; at - value < DOUBLE_DIGITS &&
	       (isdigit((unsigned char)*at) || (*at == '.' && !divisor));
	     at++) {
		digits = *at == '.' ? digits : 10 * digits + (*at - '0');
		divisor = *at == '.' ? 1 : 10 * divisor;
	}
	*ret = (double)digits / (double)(divisor ?: 1);
	return isdigit((unsigned char)*value) && !is_in_word(*at);
}

static bool to_double(const char *value, double *ret)
{
	const char *digits = value + (*value == '"');
	char *end;

	*ret = strtod(digits, &end) ?: 0; /* not -0 */
	return isfinite(*ret) && end > digits && is_end_of_number(value, end);
}

bool json_to_u64(const char *value, uint64_t *ret)
{
	const char *end = value + (*value == '"');
	double real;

	if (parse_digits(&end, ret) == 0 &&
	    is_end_of_number(value, *end == '.' ? end + 1 + strspn(end + 1, "0") : end))
		return true;

	/* From 2^53 on, a number with an exponent has been rounded. */
	if (!to_double(value, &real) || real < 0 || real >= 0x1p53)
		return false;
	*ret = (uint64_t)real;
	return real == (double)*ret;
}

COLD static int parse_escaped_string(struct json_parser *parser, char **ret)
{
	CLEANUP(json_object_putp) json_object *json = NULL;
	CLEANUP(freep) char *text = NULL;
	const char *start = parser->at;
	int r = skip_string(parser);

	if (r < 0)
		return r;
	text = xstrndup(start, parser->at - start);
	json = json_tokener_parse(text);
	if (!json ||
	    strlen(json_object_get_string(json)) != (size_t)json_object_get_string_len(json))
		return problem_set(&parser->why, -EINVAL,
				   " is not a string without NUL and unknown escapes");

	free(text);
	text = escape_leniently(json_object_get_string(json));
	*ret = arena_strdup(parser->arena, text);
	return 1;
}

static int parse_string(struct json_parser *parser, char **ret)
{
	const char *text = parser->at + 1;
	size_t length = 0;

	if (*parser->at != '"')
		return wrong_type(parser, "a string");
	for (; text[length] != '"'; length++)
		if (text[length] < ' ' || text[length] > '~' || text[length] == '\\')
			return parse_escaped_string(parser, ret);

	*ret = arena_alloc(parser->arena, 1, length + 1);
	*(char *)mempcpy(*ret, text, length) = '\0';
	parser->at = text + length + 1;
	return 1;
}

/* Moves past a member's name and its colon. Returns 0 or a negative errno. */
static int parse_key(struct json_parser *parser, char **ret)
{
	const char *start = parser->at;

	if (*start == '"' && parse_string(parser, ret) > 0)
		return skip_colon(parser);
	parser->at = start;
	return skip_string(parser) ?: bad_syntax(parser, "a bad escape in a name");
}

const char *json_member(const char *text, const char *name)
{
	CLEANUP(arena_done) struct arena arena = {};
	struct json_parser parser = { text, text, &arena };
	char *key;

	for (bool is_first = true; next_item(&parser, is_first, '}') > 0; is_first = false) {
		if (parse_key(&parser, &key) < 0)
			break;
		if (suggestion_name_matches(key, name) && !is_word(parser.at, "null"))
			return parser.at;
		if (skip_value(&parser) < 0)
			break;
	}
	return NULL;
}

static int parse_enum(struct json_parser *parser, const ProtobufCEnumDescriptor *type, int *ret)
{
	const ProtobufCEnumValue *known;
	uint64_t number;
	char *name;
	int r;

	/* A writer that is older than its daemon has no name for a new value. */
	if (*parser->at != '"') {
		if (!json_to_u64(parser->at, &number) || number > INT_MAX)
			return wrong_type(parser, "a name");
		*ret = (int)number;
		return skip_value(parser) ?: 1;
	}

	r = parse_string(parser, &name);
	if (r < 0)
		return r;
	known = protobuf_c_enum_descriptor_get_value_by_name(type, name);
	for (size_t i = 0; !known && i < type->n_values; i++)
		if (suggestion_name_matches(name, type->values[i].name))
			known = &type->values[i];
	if (known)
		*ret = known->value;
	return known != NULL;
}

/* Most of a recording is integers of plain digits, too few to overflow, so they take one pass. */
static inline bool parse_plain_integer(struct json_parser *parser, uint64_t *ret)
{
	const char *start = parser->at, *end = start;
	uint64_t value = 0;

	for (; *end >= '0' && *end <= '9'; end++)
		value = 10 * value + (*end - '0');
	if (end == start || end - start > (*start == '0' ? 1 : U64_DIGITS) ||
	    (*end != ',' && *end != '}'))
		return false;
	parser->at = end;
	*ret = value;
	return true;
}

static inline int parse_value(struct json_parser *parser, const ProtobufCFieldDescriptor *field,
			      void *ret)
{
	if (is_word(parser->at, "null"))
		return skip_value(parser);

	switch (field->type) {
	case PROTOBUF_C_TYPE_UINT64:
		if (parse_plain_integer(parser, ret))
			return 1;
		if (!json_to_u64(parser->at, ret))
			return wrong_type(parser, "an exact integer in its range");
		return skip_value(parser) ?: 1;
	case PROTOBUF_C_TYPE_DOUBLE:
		if (!to_short_double(parser->at, ret) && !to_double(parser->at, ret))
			return wrong_type(parser, "a finite number");
		return skip_value(parser) ?: 1;
	case PROTOBUF_C_TYPE_BOOL:
		if (!is_word(parser->at, "true") && !is_word(parser->at, "false"))
			return wrong_type(parser, "true or false");
		*(protobuf_c_boolean *)ret = *parser->at == 't';
		return skip_value(parser) ?: 1;
	case PROTOBUF_C_TYPE_STRING:
		return parse_string(parser, ret);
	case PROTOBUF_C_TYPE_ENUM:
		return parse_enum(parser, field->descriptor, ret);
	default:
		assert(field->type == PROTOBUF_C_TYPE_MESSAGE);
		return parse_message(parser, field->descriptor, ret);
	}
}

static void *new_message(struct json_parser *parser, const ProtobufCMessageDescriptor *type)
{
	void *message = arena_alloc(parser->arena, 1, type->sizeof_message);

	type->message_init(message);
	return message;
}

static inline int parse_single(struct json_parser *parser, const ProtobufCFieldDescriptor *field,
			       void *message)
{
	int r = parse_value(parser, field, reflect_member(message, field->offset));

	if (r > 0 && field->quantifier_offset)
		*(protobuf_c_boolean *)reflect_member(message, field->quantifier_offset) = true;
	return r;
}

/* Makes a message of a key and a value from a member of an object. */
static int parse_entry(struct json_parser *parser, const ProtobufCMessageDescriptor *type,
		       void **ret)
{
	void *entry = *ret = new_message(parser, type);
	char **key = reflect_member(entry, type->fields[0].offset);
	int r = parse_key(parser, key) ?: parse_single(parser, &type->fields[1], entry);

	return r == -EINVAL ? problem_set(&parser->why, r, ".%.64s%s", *key, parser->why.text) : r;
}

static int parse_repeated(struct json_parser *parser, const ProtobufCFieldDescriptor *field,
			  void *message)
{
	void ***items = reflect_member(message, field->offset);
	size_t *n = reflect_member(message, field->quantifier_offset), capacity = 0;
	bool is_map = reflect_is_map(field);
	int r;

	assert(reflect_is_pointer(field));
	if (is_word(parser->at, "null"))
		return skip_value(parser);
	if (*parser->at != (is_map ? '{' : '['))
		return wrong_type(parser, is_map ? "an object" : "a list");

	/* The field may come twice, in two spellings. */
	*n = 0;
	for (size_t i = 0; (r = next_item(parser, i == 0, is_map ? '}' : ']')) > 0; i++) {
		if (*n == capacity) {
			void **grown =
				arena_alloc(parser->arena, capacity = 2 * *n + 8, sizeof(*grown));

			*items = *n > 0 ? memcpy(grown, *items, *n * sizeof(*grown)) : grown;
		}
		r = is_map ? parse_entry(parser, field->descriptor, *items + *n) :
			     parse_value(parser, field, *items + *n);
		if (r == -EINVAL && !is_map)
			problem_format(&parser->why, "[%zu]%s", i, parser->why.text);
		if (r < 0)
			break;
		*n += r;
	}
	return r;
}

/*
 * Moves past a key that is spelt as cgperf spells it, or returns NULL. Fields mostly come in the
 * schema's order, so the search starts at *next, and moves that on.
 */
static const ProtobufCFieldDescriptor *
match_key(struct json_parser *parser, const ProtobufCMessageDescriptor *type, size_t *next)
{
	for (size_t tries = 0; *parser->at == '"' && tries < type->n_fields; tries++) {
		const ProtobufCFieldDescriptor *field = &type->fields[*next];
		const char *name = field->name, *at = parser->at + 1;

		*next = *next + 1 < type->n_fields ? *next + 1 : 0;
		for (; *name && *name == *at; name++)
			at++;
		if (!*name && at[0] == '"' && at[1] == ':') {
			parser->at = at + 2;
			skip_space(parser);
			return field;
		}
	}
	return NULL;
}

/* Finds a field by any spelling. An unknown one may be from a later release, so it is no error. */
COLD static const ProtobufCFieldDescriptor *find_field(struct json_parser *parser,
						       const char *object,
						       const ProtobufCMessageDescriptor *type,
						       const char *key)
{
	struct suggestion nearest = { key };

	for (size_t i = 0; i < type->n_fields; i++)
		if (suggestion_name_matches(key, type->fields[i].name))
			return &type->fields[i];

	if (parser->notice.text[0] || parser->n_typo_checks++ >= MAX_TYPO_CHECKS)
		return NULL;
	for (size_t i = 0; i < type->n_fields; i++)
		suggestion_consider(&nearest, type->fields[i].name);
	if (nearest.is_likely && nearest.distance <= MAX_TYPO_DISTANCE &&
	    !json_member(object, nearest.name))
		problem_format(&parser->notice, "the unknown field \"%.64s\" is ignored%s", key,
			       suggestion_hint(&nearest).text);
	return NULL;
}

static int parse_message(struct json_parser *parser, const ProtobufCMessageDescriptor *type,
			 void **ret)
{
	const char *object = parser->at;
	size_t next = 0;
	int r;

	if (*object != '{')
		return wrong_type(parser, "an object");
	*ret = new_message(parser, type);

	for (bool is_first = true; (r = next_item(parser, is_first, '}')) > 0; is_first = false) {
		const ProtobufCFieldDescriptor *field = match_key(parser, type, &next);
		char *key = "";

		if (!field && (r = parse_key(parser, &key)) < 0)
			break;
		field = field ?: find_field(parser, object, type, key);

		if (!field)
			r = skip_value(parser);
		else if (field->label == PROTOBUF_C_LABEL_REPEATED)
			r = parse_repeated(parser, field, *ret);
		else
			r = parse_single(parser, field, *ret);
		if (field && r == -EINVAL)
			problem_format(&parser->why, ".%s%s", field->name, parser->why.text);
		if (r < 0)
			break;
	}
	return r ?: 1;
}

int json_to_message(const char *text, const ProtobufCMessageDescriptor *type, struct arena *arena,
		    struct problem *why, ProtobufCMessage **ret)
{
	struct json_parser parser = { text, text, arena };
	void *message;
	int r;

	skip_space(&parser);
	if (*parser.at != '{')
		return problem_set(why, -EBADMSG, "not a JSON object");
	r = parse_message(&parser, type, &message);
	if (r > 0 && *parser.at && !json_is_comment(parser.at))
		r = bad_syntax(&parser, "text after the object");

	/* A path starts with a dot. */
	if (r < 0)
		return problem_set(why, r, "%s", parser.why.text + (r == -EINVAL));
	*why = parser.notice;
	*ret = message;
	return 0;
}
