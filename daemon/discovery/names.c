/* SPDX-License-Identifier: MIT */
#include "daemon/discovery/names.h"

#include "lib/util/escape.h"

/* Escaping makes a value up to three times as long. */
#define MAX_NAMES_BYTES (sizeof(struct names) + 3 * sizeof(struct draft))
_Static_assert(MAX_NAMES_BYTES <= UINT16_MAX, "offsets have 16 bits");

void draft_join(struct draft *draft, enum name_field field, const char *first, const char *second,
		const char *third)
{
	const char *parts[] = { first, second, third };
	char *out = draft->values[field];

	for (size_t i = 0; i < ARRAY_SIZE(parts) && parts[i]; i++) {
		if (i > 0)
			*out++ = '/';
		out = mempcpy(out, parts[i], strnlen(parts[i], NAME_PART_MAX));
	}
	*out = '\0';
}

struct names *names_new(const struct draft *draft)
{
	CLEANUP(freep) struct names *names = malloc(MAX_NAMES_BYTES);
	struct names *fitted;

	if (!names)
		return NULL;
	*names = (struct names){ .size = sizeof(*names) };

	for (size_t i = 0; i < NAME_FIELD_COUNT; i++) {
		if (!draft->values[i][0])
			continue;

		CLEANUP(freep) char *escaped = escape(draft->values[i]);
		if (!escaped)
			return NULL;
		names->offsets[i] = names->size;
		names->size = stpcpy((char *)names + names->size, escaped) + 1 - (char *)names;
	}

	fitted = malloc(names->size);
	return fitted ? memcpy(fitted, names, names->size) : NULL;
}

bool names_equal(const struct names *a, const struct names *b)
{
	return a && b ? a->size == b->size && memcmp(a, b, a->size) == 0 : a == b;
}

const char *label_key(enum name_field label)
{
	static const char *const keys[NAME_FIELD_COUNT] = {
		[LABEL_POD_UID] = "pod_uid",
		[LABEL_QOS] = "qos",
		[LABEL_NAMESPACE] = "namespace",
		[LABEL_POD] = "pod",
		[LABEL_CONTAINER] = "container",
		[LABEL_IMAGE] = "image",
		[LABEL_COMPOSE_PROJECT] = "compose_project",
		[LABEL_COMPOSE_SERVICE] = "compose_service",
		[LABEL_FRAMEWORK] = "framework",
		[LABEL_EXECUTOR] = "executor",
	};

	return keys[label];
}
