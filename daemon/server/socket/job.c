/* SPDX-License-Identifier: MIT */
#include "daemon/server/socket/job.h"

#include "daemon/monitor/batch.h"
#include "daemon/monitor/status.h"
#include "daemon/server/socket/encoder.h"
#include "proto/frame.h"

#define SMALL_CONTAINERS 64
#define ID_IN_USE "this connection has a subscription with that id"
#define TOO_SLOW "the selectors take too long to match; use fewer or simpler globs"
#define TOO_MANY_SUBSCRIPTIONS \
	"the daemon has its " STRINGIFY(MAX_SUBSCRIPTIONS) " subscriptions; end one, or poll"

/* A frame of tiny fields unpacks to some fifty times its size, and takes as long. */
#define MAX_UNPACKED_BYTES (3 * REQUEST_MAX_BYTES)

struct job {
	struct arena arena;
	int unpack_error;		    /* 0 unless for want of memory */
	const Cgperf__V1__Request *request; /* NULL if it could not be unpacked */
	struct subscription *subscription;  /* or NULL */

	bool large, slow;
	struct batch *batch;
	struct snapshot_encoder encoder;
	struct follower list; /* of incidents */
};

static void *allocate(void *context, size_t size)
{
	struct job *job = context;
	void *memory;

	/* The arena's limit sets no errno. */
	errno = 0;
	memory = arena_try_alloc(&job->arena, 1, size);
	if (!memory)
		job->unpack_error = errno == ENOMEM ? -ENOMEM : -E2BIG;
	return memory;
}

static void leave_to_arena(void *context, void *memory)
{
}

struct job *job_new(const uint8_t *body, size_t size)
{
	struct job *job = calloc(1, sizeof(*job));
	ProtobufCAllocator allocator = { allocate, leave_to_arena, job };

	if (!job)
		return NULL;
	job->arena.limit_bytes = MAX_UNPACKED_BYTES;
	job->request = cgperf__v1__request__unpack(&allocator, size, body);
	return job;
}

struct job *job_new_push(struct subscription *subscription)
{
	struct job *job = malloc(sizeof(*job));

	if (job)
		*job = (struct job){ .request = subscription->request,
				     .subscription = subscription };
	return job;
}

void job_free(struct job *job)
{
	if (!job)
		return;
	snapshot_encoder_done(&job->encoder);
	batch_free(job->batch);
	arena_done(&job->arena);
	free(job);
}

size_t job_request_bytes(const struct job *job)
{
	return job ? job->arena.total_bytes : 0;
}

void job_allow_large(struct job *job)
{
	job->large = true;
}

bool job_is_slow(const struct job *job)
{
	return job->slow;
}

static enum job_result refuse(const struct job *job, Cgperf__V1__Error__Code code, const char *text,
			      struct evbuffer *out)
{
	return encode_error(job->request, code, text, out) < 0 ? JOB_FAILED : JOB_DONE;
}

static enum job_result fail(const struct job *job, int error, const char *text,
			    struct evbuffer *out)
{
	if (error == -EINVAL)
		return refuse(job, ERROR_CODE(BAD_REQUEST), text, out);
	return refuse(job, error == -E2BIG ? ERROR_CODE(LIMIT_EXCEEDED) : ERROR_CODE(INTERNAL),
		      text, out);
}

static enum job_result answer_status(struct job *job, const struct job_context *context,
				     struct evbuffer *out)
{
	Cgperf__V1__Response response = response_to(job->request);
	Cgperf__V1__Status status = CGPERF__V1__STATUS__INIT;
	CLEANUP(arena_done) struct arena arena = {};
	int r;

	response.body_case = CGPERF__V1__RESPONSE__BODY_STATUS;
	response.status = &status;
	PROTO_SET(&status, clients, context->clients);
	PROTO_SET(&status, subscriptions, *context->subscriptions->n_in_all);

	r = status_fill(context->monitor, &arena, &status)		       ?:
		    detection_fill_status(context->detection, &arena, &status) ?:
		    encode_response(&response, out);
	return r < 0 ? fail(job, r, strerror(-r), out) : JOB_DONE;
}

static enum job_result fail_snapshot(struct job *job, const struct job_context *context, int error,
				     const char *text, struct evbuffer *out)
{
	enum job_result result = fail(job, error, text, out);

	if (job->subscription)
		subscriptions_remove(context->subscriptions, TAKE_PTR(job->subscription));
	return result;
}

static enum job_result answer_snapshot(struct job *job, const struct job_context *context,
				       uint64_t deadline_ns, struct evbuffer *out)
{
	struct subscription *subscription = job->subscription;
	struct problem why;
	int r;

	if (!job->batch) {
		r = batch_new(context->monitor,
			      subscription ? &subscription->wanted : job->request->snapshot,
			      job->large ? 0 : SMALL_CONTAINERS, &why, &job->batch);
		if (r < 0)
			return fail_snapshot(job, context, r, why.text, out);
		if (subscription)
			batch_follow(job->batch, &subscription->cursor);
		batch_divert(job->batch, encode_container, &job->encoder);
	}

	r = batch_work(job->batch, deadline_ns);
	if (r == -E2BIG || (r == 0 && job->large && !job->slow && batch_is_slow(job->batch))) {
		job->slow = TAKE(job->large, false);
		batch_free(TAKE_PTR(job->batch));
		return JOB_LARGE;
	}
	if (r == -ETIME)
		return fail_snapshot(job, context, -E2BIG, TOO_SLOW, out);
	if (r > 0)
		r = encode_snapshot(&job->encoder, job->request, batch_snapshot(job->batch),
				    deadline_ns, out);
	if (r < 0)
		return fail_snapshot(job, context, r, strerror(-r), out);
	return r > 0 ? JOB_DONE : JOB_MORE;
}

static bool follows_as(const struct job_context *context, uint64_t id)
{
	return context->follower->incident_log && context->follower->head.id == id;
}

static enum job_result answer_subscribe(struct job *job, const struct job_context *context,
					uint64_t deadline_ns, struct evbuffer *out)
{
	int r = 0;

	if (follows_as(context, job->request->id))
		r = -EEXIST;
	else if (!job->subscription)
		r = subscriptions_add(context->subscriptions, context->monitor, job->request,
				      &job->arena, &job->subscription);
	if (r == -EEXIST)
		return fail(job, -EINVAL, ID_IN_USE, out);
	if (r == -E2BIG)
		return fail(job, r, TOO_MANY_SUBSCRIPTIONS, out);
	return r < 0 ? fail(job, r, strerror(-r), out) :
		       answer_snapshot(job, context, deadline_ns, out);
}

static enum job_result answer_incidents(struct job *job, const struct job_context *context,
					uint64_t deadline_ns, struct evbuffer *out)
{
	const struct incident_log *incident_log = detection_incident_log(context->detection);
	const Cgperf__V1__Request *request = job->request;

	if (!incident_log)
		return refuse(job, ERROR_CODE(UNKNOWN_REQUEST),
			      "the detector is off; set detect = on, and restart cgperfd", out);
	if (request->incidents->follow && context->follower->incident_log)
		return fail(job, -EINVAL, "this connection follows incidents already", out);
	if (request->incidents->follow && subscriptions_find(context->subscriptions, request->id))
		return fail(job, -EINVAL, ID_IN_USE, out);

	if (!job->list.incident_log)
		follower_init(&job->list, incident_log, request);
	if (follower_work(&job->list, deadline_ns, out) < 0)
		return JOB_FAILED;
	if (follower_is_due(&job->list))
		return JOB_MORE;
	if (job->list.incident_log)
		*context->follower = job->list;
	return JOB_DONE;
}

static enum job_result answer_cancel(struct job *job, const struct job_context *context,
				     struct evbuffer *out)
{
	struct subscription *subscription =
		subscriptions_find(context->subscriptions, job->request->cancel->id);
	Cgperf__V1__Response last, own = response_to(job->request);

	if (subscription) {
		last = response_to(subscription->request);
		subscriptions_remove(context->subscriptions, subscription);
	} else if (follows_as(context, job->request->cancel->id)) {
		last = TAKE(*context->follower, (struct follower){}).head;
	} else {
		return fail(job, -EINVAL, "this connection has no subscription with that id", out);
	}
	return encode_response(&last, out) < 0 || encode_response(&own, out) < 0 ? JOB_FAILED :
										   JOB_DONE;
}

enum job_result job_work(struct job *job, const struct job_context *context, uint64_t deadline_ns,
			 struct evbuffer *out)
{
	if (!job->request && job->unpack_error == -ENOMEM)
		return fail(job, -ENOMEM, "out of memory", out);
	if (!job->request && job->unpack_error)
		return fail(job, -E2BIG, "the request has too many fields", out);
	if (!job->request)
		return fail(job, -EINVAL,
			    "not a cgperf.v1.Request; each must follow its length, as a varint",
			    out);

	switch (job->request->body_case) {
	case CGPERF__V1__REQUEST__BODY_SNAPSHOT:
		return answer_snapshot(job, context, deadline_ns, out);
	case CGPERF__V1__REQUEST__BODY_STATUS:
		return answer_status(job, context, out);
	case CGPERF__V1__REQUEST__BODY_SUBSCRIBE:
		return answer_subscribe(job, context, deadline_ns, out);
	case CGPERF__V1__REQUEST__BODY_CANCEL:
		return answer_cancel(job, context, out);
	case CGPERF__V1__REQUEST__BODY_INCIDENTS:
		return answer_incidents(job, context, deadline_ns, out);
	default:
		return refuse(job, ERROR_CODE(UNKNOWN_REQUEST),
			      "cgperfd " PACKAGE_VERSION
			      " serves snapshot, subscribe, cancel, status and incidents",
			      out);
	}
}
