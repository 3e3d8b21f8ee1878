/* SPDX-License-Identifier: MIT */
/* A container's name, job and labels, and the builder in which they are put together. */
#pragma once

#include "lib/util/util.h"

/* Each part of a value is cut to this length. A pod's name has up to 253 bytes. */
#define NAMES_MAX_PART_BYTES 255

enum names_field {
	NAMES_NAME,
	NAMES_JOB,
	NAMES_LABEL_POD_UID,
	NAMES_LABEL_QOS,
	NAMES_LABEL_NAMESPACE,
	NAMES_LABEL_POD,
	NAMES_LABEL_CONTAINER,
	NAMES_LABEL_IMAGE,
	NAMES_LABEL_COMPOSE_PROJECT,
	NAMES_LABEL_COMPOSE_SERVICE,
	NAMES_LABEL_FRAMEWORK,
	NAMES_LABEL_EXECUTOR,
	NAMES_FIELD_COUNT,
	NAMES_FIRST_LABEL = NAMES_LABEL_POD_UID,
};

/* Values that are not yet escaped. An empty one is absent. */
struct names_builder {
	char values[NAMES_FIELD_COUNT][3 * (NAMES_MAX_PART_BYTES + 1)];
};

/* Sets a value to up to three parts, with slashes between them. The first NULL part ends it. */
void names_builder_join(struct names_builder *builder, enum names_field field, const char *first,
			const char *second, const char *third);

static inline void names_builder_set(struct names_builder *builder, enum names_field field,
				     const char *value)
{
	names_builder_join(builder, field, value, NULL, NULL);
}

/* The escaped values, in one block without pointers, so that memcpy() can copy it. */
struct names {
	uint16_t size;			     /* of the block, in bytes */
	uint16_t offsets[NAMES_FIELD_COUNT]; /* from its start; 0 for an absent value */
	char text[];
};

/* Escapes and packs a builder's values. The caller frees the result. */
struct names *names_new(const struct names_builder *builder);

/* Returns a value, or NULL if it is absent or names is NULL. */
static inline const char *names_get(const struct names *names, enum names_field field)
{
	return names && names->offsets[field] ? (const char *)names + names->offsets[field] : NULL;
}

/* Compares all values. Either argument may be NULL. */
bool names_equal(const struct names *a, const struct names *b);

/* Returns the key that a label has in the schema. */
const char *names_label_key(enum names_field label);
