/* SPDX-License-Identifier: MIT */
/* Writes samples in Prometheus's text format. Each is a begin, any labels, and an end. */
#pragma once

#include <stdio.h>

#include "lib/util/parse.h"

/* The flags of a metric's kind. Higher bits are the caller's. */
enum {
	EXPOSITION_GAUGE = 0,
	EXPOSITION_COUNTER = 1,
	EXPOSITION_HISTOGRAM = 2,
	EXPOSITION_IN_NS = 4, /* The values are in nanoseconds, and the metric in seconds. */
};

/* The metric that is being written. */
struct exposition {
	FILE *out;
	const char *name;
	unsigned kind;
	const char *help;
	const char *prefix; /* of the name, or NULL */
	const char *id;	    /* a label of every sample, or NULL */
	bool has_header;    /* whether HELP and TYPE are written */
	bool has_labels;    /* whether the current line has an open brace */
};

/* HELP and TYPE come with the first sample, so a metric with none is left out. */
void exposition_begin(struct exposition *writer);
void exposition_begin_suffixed(struct exposition *writer, const char *suffix);

/* A label whose value is NULL is left out. */
void exposition_label(struct exposition *writer, const char *key, const char *value);
void exposition_prefixed_label(struct exposition *writer, const char *prefix, const char *key,
			       const char *value);

void exposition_end(struct exposition *writer, uint64_t value);
void exposition_end_as(struct exposition *writer, uint64_t value, bool in_ns);
void exposition_end_double(struct exposition *writer, double value);

/* Formats a number, or nanoseconds as seconds. Returns a string within the buffer. */
const char *exposition_number(uint64_t value, bool in_ns, struct short_text *buffer);
