/* SPDX-License-Identifier: MIT */
#include "daemon/server/socket/encoder.h"

#include "lib/util/clock.h"
#include "proto/frame.h"

#define CONTAINERS_AT_ONCE 64

/* Fits the CPU's cache, and mostly one of libevent's blocks, whose sizes are powers of two. */
#define PIECE_BYTES (15 << 10)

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
	size += frame_put_varint(FRAME_TAG(CGPERF__V1__RESPONSE__BODY_SNAPSHOT,
					   PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED),
				 head + size);
	size += frame_put_varint(evbuffer_get_length(packed), head + size);
	if (evbuffer_prepend(packed, head, size) < 0)
		return -ENOMEM;

	size = frame_put_varint(evbuffer_get_length(packed), prefix);
	return evbuffer_prepend(packed, prefix, size) < 0 ? -ENOMEM : 0;
}

static int flush(struct snapshot_encoder *encoder)
{
	size_t size = TAKE(encoder->latest.size, 0);

	encoder->packed = encoder->packed ?: evbuffer_new();
	if (!encoder->packed)
		return -ENOMEM;
	return size > 0 && evbuffer_add(encoder->packed, encoder->latest.bytes, size) < 0 ?
		       -ENOMEM :
		       0;
}

int encode_container(void *encoder, const Cgperf__V1__Container *container)
{
	struct packer *latest = &((struct snapshot_encoder *)encoder)->latest;
	int r = packer_add(latest, container);

	return r == 0 && latest->size >= PIECE_BYTES ? flush(encoder) : r;
}

/* Packed messages of one type, laid end to end, read as one that has all their fields. */
int encode_snapshot(struct snapshot_encoder *encoder, const Cgperf__V1__Request *request,
		    const Cgperf__V1__Snapshot *snapshot, uint64_t deadline_ns,
		    struct evbuffer *out)
{
	Cgperf__V1__Snapshot rest = *snapshot;

	for (; encoder->next < snapshot->n_containers; encoder->next++) {
		if (encoder->next % CONTAINERS_AT_ONCE == 0 && monotonic_ns() >= deadline_ns)
			return 0;
		if (encode_container(encoder, snapshot->containers[encoder->next]) < 0)
			return -ENOMEM;
	}

	rest.n_containers = 0;
	if (flush(encoder) < 0 || append_message(&rest.base, false, encoder->packed) < 0 ||
	    wrap(request, encoder->packed) < 0 || evbuffer_add_buffer(out, encoder->packed) < 0)
		return -ENOMEM;
	return 1;
}

void snapshot_encoder_done(struct snapshot_encoder *encoder)
{
	if (encoder->packed)
		evbuffer_free(encoder->packed);
	packer_done(&encoder->latest);
	*encoder = (struct snapshot_encoder){};
}
