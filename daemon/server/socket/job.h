/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/buffer.h>

#include "daemon/detector/detection.h"
#include "daemon/server/socket/follower.h"
#include "daemon/server/socket/subscription.h"

/*
 * One request, from its bytes to its response, or one snapshot for a subscriber. Whatever goes
 * wrong becomes the response.
 */
struct job;

struct job_context {
	struct monitor *monitor;
	size_t clients;
	const struct detection *detection; /* or NULL */

	/* Of the job's client. */
	struct subscriptions *subscriptions;
	struct follower *follower;
};

enum job_result {
	JOB_DONE,
	JOB_MORE,
	JOB_LARGE,  /* call job_allow_large() before it can go on, even if it had that */
	JOB_FAILED, /* there is no memory even for an error */
};

/* Copies what it needs of the body. Returns NULL if out of memory. */
struct job *job_new(const uint8_t *body, size_t size);
/* Borrows the subscription, and removes it if it fails. */
struct job *job_new_push(struct subscription *subscription);
void job_free(struct job *job);

/* Works until the monotonic deadline. Appends the response only once it is whole. */
enum job_result job_work(struct job *job, const struct job_context *context, uint64_t deadline_ns,
			 struct evbuffer *out);

/* The memory that its unpacked request takes. Accepts NULL. */
size_t job_request_bytes(const struct job *job);

/* Lets it have more than a few containers, and so a lot of memory. */
void job_allow_large(struct job *job);

/* Whether it has given that up once, since its selectors take long. It will not do so again. */
bool job_is_slow(const struct job *job);
