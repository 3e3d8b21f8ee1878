/* SPDX-License-Identifier: MIT */
#include "daemon/serve/encoder.h"

#include "common/clock.h"
#include "proto/frame.h"

#define CONTAINERS_AT_ONCE 64
#define WIRE_TYPE_BITS 3

static int append_message(const ProtobufCMessage *message, bool framed, struct evbuffer *out)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	struct evbuffer_iovec space;

	if (evbuffer_reserve_space(out, (ev_ssize_t)(VARINT_MAX_BYTES + size), &space, 1) < 0)
		return -ENOMEM;
	space.iov_len = framed ? frame_put_varint(size, space.iov_base) : 0;
	space.iov_len +=
		protobuf_c_message_pack(message, (uint8_t *)space.iov_base + space.iov_len);
	return evbuffer_commit_space(out, &space, 1) < 0 ? -ENOMEM : 0;
}

int encode_response(const Cgperf__V1__Response *response, struct evbuffer *out)
{
	return append_message(&response->base, true, out);
}

Cgperf__V1__Response response_to(const Cgperf__V1__Request *request)
{
	Cgperf__V1__Response response = CGPERF__V1__RESPONSE__INIT;

	if (request && request->has_id)
		PROTO_SET(&response, id, request->id);
	PROTO_SET(&response, done, true);
	return response;
}

int encode_error(const Cgperf__V1__Request *request, Cgperf__V1__Error__Code code, const char *text,
		 struct evbuffer *out)
{
	Cgperf__V1__Response response = response_to(request);
	Cgperf__V1__Error error = CGPERF__V1__ERROR__INIT;

	PROTO_SET(&error, code, code);
	error.text = (char *)text;
	response.body_case = CGPERF__V1__RESPONSE__BODY_ERROR;
	response.error = &error;
	return encode_response(&response, out);
}

/* Puts in front of a packed snapshot all that makes it a framed Response. */
static int wrap(const Cgperf__V1__Request *request, struct evbuffer *packed)
{
	Cgperf__V1__Response response = response_to(request);
	uint8_t head[6 * VARINT_MAX_BYTES], prefix[VARINT_MAX_BYTES];
	size_t size;

	response.has_done = request->body_case != CGPERF__V1__REQUEST__BODY_SUBSCRIBE;
	size = cgperf__v1__response__pack(&response, head);
	size += frame_put_varint(CGPERF__V1__RESPONSE__BODY_SNAPSHOT << WIRE_TYPE_BITS |
					 PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
				 head + size);
	size += frame_put_varint(evbuffer_get_length(packed), head + size);
	if (evbuffer_prepend(packed, head, size) < 0)
		return -ENOMEM;

	size = frame_put_varint(evbuffer_get_length(packed), prefix);
	return evbuffer_prepend(packed, prefix, size) < 0 ? -ENOMEM : 0;
}

/* Packed messages of one type, laid end to end, read as one that has all their fields. */
int encode_snapshot(struct snapshot_encoder *encoder, const Cgperf__V1__Request *request,
		    const Cgperf__V1__Snapshot *snapshot, uint64_t deadline_ns,
		    struct evbuffer *out)
{
	Cgperf__V1__Snapshot part = *snapshot;

	if (!encoder->packed) {
		part.n_containers = 0;
		encoder->packed = evbuffer_new();
		if (!encoder->packed || append_message(&part.base, false, encoder->packed) < 0)
			return -ENOMEM;
	}

	cgperf__v1__snapshot__init(&part);
	for (; encoder->next < snapshot->n_containers; encoder->next += part.n_containers) {
		if (monotonic_ns() >= deadline_ns)
			return 0;
		part.containers = snapshot->containers + encoder->next;
		part.n_containers =
			min_u64(snapshot->n_containers - encoder->next, CONTAINERS_AT_ONCE);
		if (append_message(&part.base, false, encoder->packed) < 0)
			return -ENOMEM;
	}

	if (wrap(request, encoder->packed) < 0 || evbuffer_add_buffer(out, encoder->packed) < 0)
		return -ENOMEM;
	return 1;
}

void snapshot_encoder_done(struct snapshot_encoder *encoder)
{
	if (encoder->packed)
		evbuffer_free(encoder->packed);
	*encoder = (struct snapshot_encoder){};
}
