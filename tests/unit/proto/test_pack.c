/* SPDX-License-Identifier: MIT */
/* The packer against protobuf-c, on random containers. */
#include "proto/pack.h"

#include "lib/util/arena.h"
#include "tests/unit/support.h"

/* Makes up messages from their descriptors, so that a new field of the schema is in them. */
struct pack_generator {
	struct arena arena;
	unsigned seed;
	int percent_present;
	size_t max_text_bytes;
};

static uint64_t random_number(struct pack_generator *generator)
{
	return UINT64_MAX >> rand_r(&generator->seed) % 64 ^ rand_r(&generator->seed) % 2;
}

static char *random_text(struct pack_generator *generator)
{
	size_t size = rand_r(&generator->seed) % (generator->max_text_bytes + 1);
	char *text = arena_alloc(&generator->arena, size + 1, 1);

	memset(text, 'a' + (int)(size % 26), size);
	text[size] = '\0';
	return text;
}

static void *random_message(struct pack_generator *generator,
			    const ProtobufCMessageDescriptor *type);

static void random_value(struct pack_generator *generator, const ProtobufCFieldDescriptor *field,
			 void *ret)
{
	uint64_t number = random_number(generator);

	switch (field->type) {
	case PROTOBUF_C_TYPE_STRING:
		*(char **)ret = random_text(generator);
		break;
	case PROTOBUF_C_TYPE_MESSAGE:
		*(void **)ret = random_message(generator, field->descriptor);
		break;
	case PROTOBUF_C_TYPE_UINT64:
		*(uint64_t *)ret = number;
		break;
	case PROTOBUF_C_TYPE_UINT32:
		*(uint32_t *)ret = (uint32_t)number;
		break;
	case PROTOBUF_C_TYPE_DOUBLE:
		*(double *)ret = (double)number / 7;
		break;
	case PROTOBUF_C_TYPE_BOOL:
	case PROTOBUF_C_TYPE_ENUM:
		*(int *)ret = (int)(number % (field->type == PROTOBUF_C_TYPE_BOOL ? 2 : 256));
		break;
	default:
		fail_msg("teach this test the type of %s", field->name);
	}
}

static void *random_message(struct pack_generator *generator,
			    const ProtobufCMessageDescriptor *type)
{
	char *message = arena_alloc(&generator->arena, 1, type->sizeof_message);

	protobuf_c_message_init(type, message);
	for (size_t i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];
		void *value = message + field->offset, *count = message + field->quantifier_offset;

		if (rand_r(&generator->seed) % 100 >= generator->percent_present)
			continue;
		if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			size_t n = *(size_t *)count = 1 + rand_r(&generator->seed) % 8;
			void **items = *(void ***)value =
				arena_alloc(&generator->arena, n, sizeof(void *));

			while (n-- > 0)
				random_value(generator, field, &items[n]);
		} else {
			if (field->quantifier_offset)
				*(protobuf_c_boolean *)count = true;
			random_value(generator, field, value);
		}
	}
	return message;
}

static void check_against_the_library(struct pack_generator *generator)
{
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	CLEANUP(packer_done) struct packer packer = {};
	Cgperf__V1__Container *containers[5];
	uint8_t *want;

	for (size_t i = 0; i < ARRAY_SIZE(containers); i++) {
		containers[i] = random_message(generator, &cgperf__v1__container__descriptor);
		packer_add(&packer, containers[i]);
	}
	snapshot.containers = containers;
	snapshot.n_containers = ARRAY_SIZE(containers);

	assert_int_equal(packer.size, cgperf__v1__snapshot__get_packed_size(&snapshot));
	want = arena_alloc(&generator->arena, packer.size, 1);
	cgperf__v1__snapshot__pack(&snapshot, want);
	assert_memory_equal(packer.bytes, want, packer.size);
}

static void test_every_field_is_packed_as_protobuf_c_packs_it(void **state)
{
	static const size_t text_bytes[] = { 0, 10, 200, 20000 };

	for (unsigned seed = 0; seed < 400; seed++) {
		struct pack_generator generator = {
			.seed = seed,
			.percent_present = 25 * (int)(seed % 5),
			.max_text_bytes = text_bytes[seed % ARRAY_SIZE(text_bytes)],
		};

		check_against_the_library(&generator);
		arena_done(&generator.arena);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_field_is_packed_as_protobuf_c_packs_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
