/* SPDX-License-Identifier: MIT */
/* The structs that protobuf-c generates from cgperf.proto, with short forms for their names. */
#pragma once

#include <string.h>

#include "proto/cgperf.pb-c.h"

#define MISSING(name) CGPERF__V1__MISSING__##name
#define FIELD(name) CGPERF__V1__SNAPSHOT_REQUEST__FIELD__##name
#define ROLE(name) CGPERF__V1__COUNTER__ROLE__##name
#define CAUSE(name) CGPERF__V1__INCIDENT__CAUSE__##name
#define HARM(name) CGPERF__V1__INCIDENT__HARM__##name
#define SEGMENT_KIND(name) CGPERF__V1__SEGMENT__KIND__##name
#define ERROR_CODE(name) CGPERF__V1__ERROR__CODE__##name

/* Memory counts as full from here on, since reclaim keeps its use a little below the limit. */
#define MEMORY_FULL_SHARE 0.9

/* CPU weights. Best-effort work gets what others leave, so it is meant to wait for far higher. */
#define WEIGHT_BEST_EFFORT 2
#define WEIGHT_DEFAULT 100
#define WEIGHT_FAR_HIGHER_RATIO 10

/* The Evidence.measure of a MEMORY_WAIT that shows mostly as stalls on a disk. */
#define REFAULT_MEASURE "refault_wait"

/* Returns how many levels above the container a limit is set, by its field's name; or 0. */
static inline uint64_t schema_inherited(const Cgperf__V1__Usage *usage, const char *field)
{
	for (size_t i = 0; usage && i < usage->n_inherited; i++)
		if (usage->inherited[i]->key && strcmp(usage->inherited[i]->key, field) == 0)
			return usage->inherited[i]->value;
	return 0;
}

/* Returns the value of one of a container's labels, or NULL. */
static inline char *schema_label(const Cgperf__V1__Container *container, const char *key)
{
	for (size_t i = 0; i < container->n_labels; i++)
		if (container->labels[i]->key && strcmp(container->labels[i]->key, key) == 0)
			return container->labels[i]->value;
	return NULL;
}

/* Sets an optional number, bool or enum, and marks it present. */
#define PROTO_SET(message, field, value) ((message)->has_##field = true, (message)->field = (value))
