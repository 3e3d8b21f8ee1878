/* SPDX-License-Identifier: MIT */
/* Collects the notes below a table: why values are missing, and how far the rest can be trusted. */
#pragma once

#include "lib/util/problem.h"
#include "lib/util/strv.h"
#include "proto/schema.h"

/* Starts out zeroed. */
struct footnotes {
	struct footnotes_missing {
		Cgperf__V1__Missing reason;
		const char *last_subject;
		struct problem subjects;
	} missing[16]; /* There is room for every reason in the schema. */
	size_t n_missing;
	bool partial, estimated, nested;
};

/* Notes that a subject, such as a column, lacks a value, unless the reason is 0. */
void footnotes_add_missing(struct footnotes *notes, const char *subject,
			   Cgperf__V1__Missing reason);

/* Notes whether a container's counts are partial or estimated. The caller sets `nested`. */
void footnotes_add_caveats(struct footnotes *notes, const Cgperf__V1__Container *container);

/* Returns n_missing sentences such as "CPI, MPKI: idle during the window", and then the caveats. */
struct strv footnotes_sentences(const struct footnotes *notes);
