/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

/* Whatever a runtime's file says is cut to this many bytes. A pod's name has up to 253. */
#define NAME_PART_MAX 255

enum name_field {
	NAMES_NAME,
	NAMES_JOB,
	LABEL_POD_UID,
	LABEL_QOS,
	LABEL_NAMESPACE,
	LABEL_POD,
	LABEL_CONTAINER,
	LABEL_IMAGE,
	LABEL_COMPOSE_PROJECT,
	LABEL_COMPOSE_SERVICE,
	LABEL_FRAMEWORK,
	LABEL_EXECUTOR,
	NAME_FIELD_COUNT,
	FIRST_LABEL = LABEL_POD_UID,
};

/* Names that are being put together, not yet escaped. An empty value is absent. */
struct draft {
	char values[NAME_FIELD_COUNT][3 * (NAME_PART_MAX + 1)];
};

/* Sets a value to up to three parts, with slashes between them. It ends before a NULL part. */
void draft_join(struct draft *draft, enum name_field field, const char *first, const char *second,
		const char *third);

static inline void draft_set(struct draft *draft, enum name_field field, const char *value)
{
	draft_join(draft, field, value, NULL, NULL);
}

/* A container's name, job and labels, escaped. One block with no pointers: memcpy() copies it. */
struct names {
	uint16_t size;			    /* of the block, in bytes */
	uint16_t offsets[NAME_FIELD_COUNT]; /* from its start; 0 for an absent value */
	char text[];
};

/* The caller frees the result; NULL if out of memory. */
struct names *names_new(const struct draft *draft);

/* NULL for an absent value, or if names is NULL. */
static inline const char *names_get(const struct names *names, enum name_field field)
{
	return names && names->offsets[field] ? (const char *)names + names->offsets[field] : NULL;
}

bool names_equal(const struct names *a, const struct names *b);

const char *label_key(enum name_field label);
