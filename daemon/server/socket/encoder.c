/* SPDX-License-Identifier: MIT */
/* Writes protobuf frames into libevent's buffers, without a second copy of a large snapshot. */
#include "daemon/server/socket/encoder.h"

#include "lib/util/alloc.h"
#include "proto/frame.h"

/* This fits the CPU's cache, and mostly one of libevent's blocks, whose sizes are powers of two. */
#define PIECE_BYTES (15 << 10)

#define RESPONSE_COMPACT 7 /* the field's number */

static void append_message(const ProtobufCMessage *message, bool framed, struct evbuffer *out)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	struct evbuffer_iovec space;

	if (evbuffer_reserve_space(out, (ev_ssize_t)(VARINT_MAX_BYTES + size), &space, 1) < 0)
		alloc_fail();
	space.iov_len = framed ? frame_put_varint(size, space.iov_base) : 0;
	space.iov_len +=
		protobuf_c_message_pack(message, (uint8_t *)space.iov_base + space.iov_len);
	evbuffer_commit_space(out, &space, 1);
}

void socket_encoder_put_response(const Cgperf__V1__Response *response, struct evbuffer *out)
{
	append_message(&response->base, true, out);
}

Cgperf__V1__Response socket_encoder_response_to(const Cgperf__V1__Request *request)
{
	Cgperf__V1__Response response = CGPERF__V1__RESPONSE__INIT;

	if (request && request->has_id)
		PROTO_SET(&response, id, request->id);
	PROTO_SET(&response, done, true);
	return response;
}

void socket_encoder_put_error(const Cgperf__V1__Request *request, Cgperf__V1__Error__Code code,
			      const char *text, struct evbuffer *out)
{
	Cgperf__V1__Response response = socket_encoder_response_to(request);
	Cgperf__V1__Error error = CGPERF__V1__ERROR__INIT;

	PROTO_SET(&error, code, code);
	error.text = (char *)text;
	response.body_case = CGPERF__V1__RESPONSE__BODY_ERROR;
	response.error = &error;
	socket_encoder_put_response(&response, out);
}

static void prepend_varint(uint64_t value, struct evbuffer *out)
{
	uint8_t bytes[VARINT_MAX_BYTES];

	evbuffer_prepend(out, bytes, frame_put_varint(value, bytes));
}

static void free_bytes(const void *bytes, size_t size, void *owned)
{
	free(owned);
}

static void append_compact(struct compact_encoder *compact, struct evbuffer *out)
{
	uint8_t head[2 * VARINT_MAX_BYTES];
	size_t size = frame_put_varint(
		FRAME_TAG(RESPONSE_COMPACT, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED), head);
	struct packer message;

	compact_encoder_end(compact);
	message = TAKE(compact->out, (struct packer){});
	evbuffer_add(out, head, size + frame_put_varint(message.size, head + size));
	evbuffer_add_reference(out, message.bytes, message.size, free_bytes, message.bytes);
}

/* Makes a packed snapshot a framed Response. */
static void wrap(const Cgperf__V1__Request *request, struct compact_encoder *compact,
		 struct evbuffer *packed)
{
	Cgperf__V1__Response response = socket_encoder_response_to(request);
	uint8_t head[6 * VARINT_MAX_BYTES];
	size_t size;

	response.has_done = request->body_case != CGPERF__V1__REQUEST__BODY_SUBSCRIBE;
	size = cgperf__v1__response__pack(&response, head);
	size += frame_put_varint(FRAME_TAG(CGPERF__V1__RESPONSE__BODY_SNAPSHOT,
					   PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED),
				 head + size);
	size += frame_put_varint(evbuffer_get_length(packed), head + size);
	evbuffer_prepend(packed, head, size);
	if (compact)
		append_compact(compact, packed);
	prepend_varint(evbuffer_get_length(packed), packed);
}

static void flush(struct socket_encoder *encoder)
{
	encoder->packed = encoder->packed ?: evbuffer_new();
	if (encoder->latest.size > 0)
		evbuffer_add(encoder->packed, encoder->latest.bytes, TAKE(encoder->latest.size, 0));
}

void socket_encoder_add_container(struct socket_encoder *encoder,
				  const Cgperf__V1__Container *container)
{
	packer_add(&encoder->latest, container);
	if (encoder->latest.size >= PIECE_BYTES)
		flush(encoder);
}

/* Packed messages of one type, laid end to end, read as one message that has all their fields. */
void socket_encoder_put_snapshot(struct socket_encoder *encoder, const Cgperf__V1__Request *request,
				 const Cgperf__V1__Snapshot *snapshot, struct evbuffer *out)
{
	flush(encoder);
	append_message(&snapshot->base, false, encoder->packed);
	wrap(request, encoder->compact, encoder->packed);
	evbuffer_add_buffer(out, encoder->packed);
	socket_encoder_done(encoder);
}

void socket_encoder_done(struct socket_encoder *encoder)
{
	if (encoder->packed)
		evbuffer_free(encoder->packed);
	packer_done(&encoder->latest);
	encoder->packed = NULL;
}
