/* SPDX-License-Identifier: MIT */
#include "client/cgperf/recording/anonymize.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/random.h>

#include "client/cgperf/recording/reply.h"
#include "proto/frame.h"
#include "proto/reflect.h"

#define TOKEN_DIGITS 16

/* Strings that come from cgperfd's own vocabulary or name hardware. All others are replaced. */
static const struct {
	const ProtobufCMessageDescriptor *type;
	const char *field;
} harmless_fields[] = {
	{ &cgperf__v1__snapshot__descriptor, "engine" },
	{ &cgperf__v1__snapshot__descriptor, "cpu_model" },
	{ &cgperf__v1__container__descriptor, "runtime" },
	{ &cgperf__v1__counter__descriptor, "event" },
	{ &cgperf__v1__missing_usage__descriptor, "key" },
};

/* Label keys that stay. Any other may be a tenant's own word. */
static const struct {
	const char *key;
	bool harmless_value;
} known_labels[] = {
	{ "qos", true },       { "pod_uid" },	      { "pod" },
	{ "namespace" },       { "container" },	      { "image" },
	{ "compose_project" }, { "compose_service" }, { "framework" },
	{ "executor" },
};

int anonymizer_init(struct anonymizer *anonymizer)
{
	ssize_t n = TEMP_FAILURE_RETRY(getrandom(&anonymizer->key, sizeof(anonymizer->key), 0));

	return n == sizeof(anonymizer->key) ? 0 : last_error();
}

static char *disguise(const struct anonymizer *anonymizer, struct arena *arena, const char *text)
{
	size_t n_parts = 1;
	char *result, *out;

	for (const char *c = text; *c; c++)
		n_parts += *c == '/';
	result = out = arena_alloc(arena, n_parts, TOKEN_DIGITS + 1);
	if (!result)
		return NULL;

	do {
		size_t length = strcspn(text, "/");

		if (length > 0)
			out += snprintf(out, TOKEN_DIGITS + 1, "%0*" PRIx64, TOKEN_DIGITS,
					siphash(&anonymizer->key, text, length));
		text += length;
		*out++ = *text;
	} while (*text++);
	return result;
}

static bool is_harmless_in_label(const Cgperf__V1__Label *label, const char *field)
{
	for (size_t i = 0; label->key && i < ARRAY_SIZE(known_labels); i++)
		if (streq(label->key, known_labels[i].key))
			return streq(field, "key") ||
			       (streq(field, "value") && known_labels[i].harmless_value);
	return false;
}

static bool is_harmless(const ProtobufCMessage *message, const char *field)
{
	if (message->descriptor == &cgperf__v1__label__descriptor)
		return is_harmless_in_label((const Cgperf__V1__Label *)message, field);

	for (size_t i = 0; i < ARRAY_SIZE(harmless_fields); i++)
		if (message->descriptor == harmless_fields[i].type &&
		    streq(field, harmless_fields[i].field))
			return true;
	return false;
}

static int anonymize_field(const struct anonymizer *anonymizer, struct arena *arena,
			   ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	size_t n = reflect_count(message, field);
	int r = 0;

	assert(field->type != PROTOBUF_C_TYPE_BYTES && "bytes could hold anything");

	if (field->type == PROTOBUF_C_TYPE_MESSAGE)
		for (size_t i = 0; r == 0 && i < n; i++)
			r = anonymize_message(
				anonymizer, arena,
				*(ProtobufCMessage *const *)reflect_value(message, field, i));

	if (field->type == PROTOBUF_C_TYPE_STRING && !is_harmless(message, field->name))
		for (size_t i = 0; r == 0 && i < n; i++) {
			char **text = (char **)reflect_value(message, field, i);

			*text = disguise(anonymizer, arena, *text);
			r = *text ? 0 : -ENOMEM;
		}
	return r;
}

int anonymize_message(const struct anonymizer *anonymizer, struct arena *arena,
		      ProtobufCMessage *message)
{
	int r = 0;

	/* What a newer daemon has added. */
	message->n_unknown_fields = 0;

	for (size_t i = 0; r == 0 && i < message->descriptor->n_fields; i++)
		r = anonymize_field(anonymizer, arena, message, &message->descriptor->fields[i]);
	return r;
}

static void *allocate(void *arena, size_t size)
{
	return arena_alloc(arena, 1, size);
}

static void leave_to_arena(void *arena, void *memory)
{
}

int anonymize_reply(const struct anonymizer *anonymizer, const struct cgperf_reply *reply,
		    struct cgperf_reply **ret)
{
	CLEANUP(arena_done) struct arena arena = {};
	ProtobufCAllocator allocator = { allocate, leave_to_arena, &arena };
	Cgperf__V1__Response *copy;
	struct frame frame;
	size_t size;
	const uint8_t *bytes = cgperf_reply_frame(reply, &size);
	int r = frame_parse(bytes, size, size, &frame);

	if (r < 0)
		return r;
	copy = cgperf__v1__response__unpack(&allocator, frame.body_bytes,
					    bytes + frame.prefix_bytes);
	if (!copy)
		return -ENOMEM;
	if (copy->body_case != CGPERF__V1__RESPONSE__BODY_SNAPSHOT)
		return -EINVAL;

	return anonymize_message(anonymizer, &arena, &copy->snapshot->base) ?:
		       reply_from_snapshot(copy->snapshot, ret);
}
