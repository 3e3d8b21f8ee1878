/* SPDX-License-Identifier: MIT */
/* Unpacks a response, and keeps its frame beside it. */
#include "client/libcgperf/internal.h"
#include "proto/frame.h"

int reply_new(uint8_t *frame, size_t size, struct cgperf_reply **ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = malloc(sizeof(*reply));
	struct frame parts;

	if (!reply) {
		free(frame);
		return -ENOMEM;
	}
	*reply = (struct cgperf_reply){ frame, size };

	if (frame_parse(frame, size, RESPONSE_MAX_BYTES, &parts) < 0 ||
	    parts.prefix_bytes + parts.body_bytes != size)
		return -EPROTO;
	errno = 0;
	reply->response =
		cgperf__v1__response__unpack(NULL, parts.body_bytes, frame + parts.prefix_bytes);
	if (!reply->response)
		return errno == ENOMEM ? -ENOMEM : -EPROTO;

	*ret = TAKE_PTR(reply);
	return 0;
}

int reply_repack(struct cgperf_reply *reply)
{
	size_t size = cgperf__v1__response__get_packed_size(reply->response);
	uint8_t *frame = realloc(reply->frame, VARINT_MAX_BYTES + size);

	if (!frame)
		return -ENOMEM;
	reply->frame = frame;
	reply->size = frame_put_varint(size, frame);
	reply->size += cgperf__v1__response__pack(reply->response, frame + reply->size);
	return 0;
}

int cgperf_reply_from_frame(const void *frame, size_t size, struct cgperf_reply **ret)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	uint8_t *copy = malloc(size ?: 1);
	int r = copy ? reply_new(memcpy(copy, frame, size), size, &reply) : -ENOMEM;

	if (r != 0)
		return r;
	if (!cgperf_reply_record(reply) || reply->response->compact)
		return -EPROTO;

	*ret = TAKE_PTR(reply);
	return 0;
}

const struct cgperf_record *cgperf_reply_record(const struct cgperf_reply *reply)
{
	const Cgperf__V1__Response *response = reply->response;

	if (response->body_case == CGPERF__V1__RESPONSE__BODY_SNAPSHOT)
		return record_of(&response->snapshot->base);
	if (response->body_case == CGPERF__V1__RESPONSE__BODY_STATUS)
		return record_of(&response->status->base);
	if (response->body_case == CGPERF__V1__RESPONSE__BODY_INCIDENT)
		return record_of(&response->incident->base);
	return NULL;
}

const void *cgperf_reply_frame(const struct cgperf_reply *reply, size_t *ret_size)
{
	*ret_size = reply->size;
	return reply->frame;
}

void cgperf_reply_free(struct cgperf_reply *reply)
{
	if (!reply)
		return;
	cgperf__v1__response__free_unpacked(reply->response, NULL);
	free(reply->frame);
	free(reply);
}
