/* SPDX-License-Identifier: MIT */
/* Answers requests for the stored history. One thread reads for them in turn. */
#pragma once

#include "lib/util/io_job.h"
#include "proto/schema.h"

/* Set the first three fields, and zero the rest. */
struct archive_request {
	Cgperf__V1__Segment segment; /* has no kind, for the list */

	/* Gets the answer, which it borrows, or NULL and why. It may free the request. */
	void (*on_answer)(void *context, const Cgperf__V1__History *history, const char *why);
	void *context;

	struct archive_requests *queue; /* NULL unless it is waiting */
	struct archive_request *prev, *next;
};

/* Set the first two fields, with this as the slot's owner, and zero the rest. */
struct archive_requests {
	struct io_job_slot slot;
	const char *path;
	struct archive_request *waiting;
	struct archive_request *served; /* the first of those, unless that has been cancelled */
};

/* Borrows the request until its answer, which never comes from within this call. */
MUST_CHECK int archive_requests_add(struct archive_requests *queue,
				    struct archive_request *request);

/* Does nothing to a request that is not waiting. */
void archive_request_cancel(struct archive_request *request);
