/* SPDX-License-Identifier: MIT */
/* json-c, with CLEANUP(json_object_putp) for its objects. */
#pragma once

#include <json.h>

#include "lib/util/alloc.h"

DEFINE_CLEANUP(struct json_object *, json_object_put)

/* These take over a value that has just been made, and abort if memory has run out. */

static inline void json_put(struct json_object *object, const char *key, struct json_object *value)
{
	if (json_object_object_add(object, key, ALLOC_CHECK(value)) < 0)
		alloc_fail();
}

static inline void json_append(struct json_object *array, struct json_object *value)
{
	if (json_object_array_add(array, value) < 0)
		alloc_fail();
}
