/* SPDX-License-Identifier: MIT */
/* Parses what a caller of cgperf-profiled asks for. */
#pragma once

#include "lib/profiler/output/output.h"
#include "lib/util/problem.h"

struct profile_request {
	/* These are the parameters as they were given. All but the container may be NULL. */
	char *container, *event, *seconds, *format_name, *unwind;

	uint64_t duration_ns;
	const struct profile_format *format;
	bool gzip, frame_pointers;
};

/* Parses the query of a URL. Returns 0, or -EINVAL and why. */
MUST_CHECK int profile_request_parse(const char *query, unsigned max_seconds, struct problem *why,
				     struct profile_request *ret);
void profile_request_done(struct profile_request *request);
