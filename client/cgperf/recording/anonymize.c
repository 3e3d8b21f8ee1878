/* SPDX-License-Identifier: MIT */
/* Walks a message by its descriptors, so that any string that the schema gains is hidden too. */
#include "client/cgperf/recording/anonymize.h"

#include <assert.h>

#include "lib/util/alloc.h"
#include "proto/reflect.h"

#define TOKEN_DIGITS (2 * crypto_shorthash_BYTES)

/* These strings come from cgperfd's own vocabulary, or name hardware. */
static const struct {
	const ProtobufCMessageDescriptor *type;
	const char *field;
} harmless_fields[] = {
	{ &cgperf__v1__snapshot__descriptor, "engine" },
	{ &cgperf__v1__snapshot__descriptor, "cpu_model" },
	{ &cgperf__v1__container__descriptor, "runtime" },
	{ &cgperf__v1__counter__descriptor, "event" },
	{ &cgperf__v1__placement__descriptor, "cpus" },
	{ &cgperf__v1__missing_usage__descriptor, "key" },
	{ &cgperf__v1__inherited_limit__descriptor, "key" },
};

/* These keys of labels stay, as does the value of "qos". A tenant may have chosen any other. */
static const char *const harmless_keys[] = {
	"qos",
	"pod_uid",
	"pod",
	"namespace",
	"container",
	"image",
	"compose_project",
	"compose_service",
	"framework",
	"executor",
};

void anonymizer_init(struct anonymizer *anonymizer)
{
	/* This fails only if it cannot take a lock. */
	if (sodium_init() < 0)
		abort();
	crypto_shorthash_keygen(anonymizer->key);
}

static char *hash_parts(const struct anonymizer *anonymizer, struct arena *arena, const char *text)
{
	unsigned char hash[crypto_shorthash_BYTES];
	size_t n_parts = 1;
	char *result, *out;

	for (const char *c = text; *c; c++)
		n_parts += *c == '/';
	result = out = arena_alloc(arena, n_parts, TOKEN_DIGITS + 1);

	do {
		size_t length = strcspn(text, "/");

		crypto_shorthash(hash, (const unsigned char *)text, length, anonymizer->key);
		if (length > 0)
			out = sodium_bin2hex(out, TOKEN_DIGITS + 1, hash, sizeof(hash)) +
			      TOKEN_DIGITS;
		text += length;
		*out++ = *text;
	} while (*text++);
	return result;
}

static bool is_harmless(const ProtobufCMessage *message, const char *field)
{
	if (message->descriptor == &cgperf__v1__label__descriptor) {
		const char *key = ((const Cgperf__V1__Label *)message)->key ?: "";

		for (size_t i = 0; i < ARRAY_SIZE(harmless_keys); i++)
			if (streq(key, harmless_keys[i]))
				return streq(field, "key") ||
				       (streq(field, "value") && streq(key, "qos"));
	}
	for (size_t i = 0; i < ARRAY_SIZE(harmless_fields); i++)
		if (message->descriptor == harmless_fields[i].type &&
		    streq(field, harmless_fields[i].field))
			return true;
	return false;
}

static void anonymize(const struct anonymizer *anonymizer, struct arena *arena,
		      ProtobufCMessage *message)
{
	message->n_unknown_fields = 0;
	for (size_t i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];

		assert(field->type != PROTOBUF_C_TYPE_BYTES && "bytes could hold anything");
		for (size_t j = 0; reflect_is_pointer(field) && j < reflect_count(message, field);
		     j++) {
			void **value = (void **)reflect_value(message, field, j);

			if (field->type == PROTOBUF_C_TYPE_MESSAGE)
				anonymize(anonymizer, arena, *value);
			else if (!is_harmless(message, field->name))
				*value = hash_parts(anonymizer, arena, *value);
		}
	}
}

void *anonymizer_copy(const struct anonymizer *anonymizer, struct arena *arena,
		      const ProtobufCMessage *message)
{
	ProtobufCAllocator allocator = ARENA_PROTOBUF_ALLOCATOR(arena);
	uint8_t *bytes = arena_alloc(arena, 1, protobuf_c_message_get_packed_size(message));
	ProtobufCMessage *copy = ALLOC_CHECK(protobuf_c_message_unpack(
		message->descriptor, &allocator, protobuf_c_message_pack(message, bytes), bytes));

	anonymize(anonymizer, arena, copy);
	return copy;
}
