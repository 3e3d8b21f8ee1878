/* SPDX-License-Identifier: MIT */
/* Joins, escapes and packs the values that name a container. */
#include "daemon/discovery/names.h"

#include "lib/util/alloc.h"
#include "lib/util/escape.h"

/* Escaping makes a value up to three times as long. */
#define MAX_NAMES_BYTES (sizeof(struct names) + 3 * sizeof(struct names_builder))
_Static_assert(MAX_NAMES_BYTES <= UINT16_MAX, "offsets have 16 bits");

void names_builder_join(struct names_builder *builder, enum names_field field, const char *first,
			const char *second, const char *third)
{
	const char *parts[] = { first, second, third };
	char *out = builder->values[field];

	for (size_t i = 0; i < ARRAY_SIZE(parts) && parts[i]; i++) {
		if (i > 0)
			*out++ = '/';
		out = mempcpy(out, parts[i], strnlen(parts[i], NAMES_MAX_PART_BYTES));
	}
	*out = '\0';
}

struct names *names_new(const struct names_builder *builder)
{
	CLEANUP(freep) struct names *names = xmalloc(MAX_NAMES_BYTES);

	*names = (struct names){ .size = sizeof(*names) };
	for (size_t i = 0; i < NAMES_FIELD_COUNT; i++) {
		if (!builder->values[i][0])
			continue;

		CLEANUP(freep) char *escaped = escape(builder->values[i]);
		names->offsets[i] = names->size;
		names->size = stpcpy((char *)names + names->size, escaped) + 1 - (char *)names;
	}
	return memcpy(xmalloc(names->size), names, names->size);
}

bool names_equal(const struct names *a, const struct names *b)
{
	return a && b ? a->size == b->size && memcmp(a, b, a->size) == 0 : a == b;
}

const char *names_label_key(enum names_field label)
{
	static const char *const keys[NAMES_FIELD_COUNT] = {
		[NAMES_LABEL_POD_UID] = "pod_uid",
		[NAMES_LABEL_QOS] = "qos",
		[NAMES_LABEL_NAMESPACE] = "namespace",
		[NAMES_LABEL_POD] = "pod",
		[NAMES_LABEL_CONTAINER] = "container",
		[NAMES_LABEL_IMAGE] = "image",
		[NAMES_LABEL_COMPOSE_PROJECT] = "compose_project",
		[NAMES_LABEL_COMPOSE_SERVICE] = "compose_service",
		[NAMES_LABEL_FRAMEWORK] = "framework",
		[NAMES_LABEL_EXECUTOR] = "executor",
	};

	return keys[label];
}
