/* SPDX-License-Identifier: MIT */
#include "proto/pack.h"

#include <endian.h>

#include "proto/frame.h"

#define SNAPSHOT_CONTAINERS 6 /* the field's number */

/* For all of one message but its strings and the messages in it. */
#define NUMBERS_BYTES 256

/* The next byte to write, and the end of the room. Both are NULL once room has run out. */
struct pen {
	uint8_t *at, *end;
};

#define INLINE static inline __attribute__((always_inline))

/* Makes sure of room for that much, and for the numbers that follow it. */
INLINE bool has_room(struct pen *pen, size_t size)
{
	if ((size_t)(pen->end - pen->at) < size + 2 * NUMBERS_BYTES)
		*pen = (struct pen){};
	return pen->at;
}

INLINE void put_varint(struct pen *pen, uint64_t value)
{
	pen->at += frame_put_varint(value, pen->at);
}

INLINE void put_tag(struct pen *pen, unsigned number, ProtobufCWireType type)
{
	put_varint(pen, FRAME_TAG(number, type));
}

INLINE void put_integer(struct pen *pen, unsigned number, bool present, uint64_t value)
{
	if (!present || !pen->at)
		return;
	put_tag(pen, number, PROTOBUF_C_WIRE_TYPE_VARINT);
	put_varint(pen, value);
}

INLINE void put_double(struct pen *pen, unsigned number, bool present, double value)
{
	uint64_t bits;

	if (!present || !pen->at)
		return;
	memcpy(&bits, &value, sizeof(bits));
	bits = htole64(bits);
	put_tag(pen, number, PROTOBUF_C_WIRE_TYPE_64BIT);
	pen->at = mempcpy(pen->at, &bits, sizeof(bits));
}

INLINE void put_string(struct pen *pen, unsigned number, const char *text)
{
	size_t size = text ? strlen(text) : 0;

	if (!text || !has_room(pen, size))
		return;
	put_tag(pen, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	put_varint(pen, size);
	pen->at = mempcpy(pen->at, text, size);
}

#define PUT_INTEGER(pen, number, message, field) \
	put_integer(pen, number, (message)->has_##field, (message)->field)
#define PUT_DOUBLE(pen, number, message, field) \
	put_double(pen, number, (message)->has_##field, (message)->field)

/* Leaves one byte for the message's length, and returns where its body starts. */
INLINE uint8_t *begin_message(struct pen *pen, unsigned number)
{
	if (!has_room(pen, 0))
		return NULL;
	put_tag(pen, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	return ++pen->at;
}

INLINE void end_message(struct pen *pen, uint8_t *body)
{
	uint8_t length[VARINT_MAX_BYTES];
	size_t size, more;

	if (!has_room(pen, 0))
		return;
	size = pen->at - body;
	more = frame_put_varint(size, length) - 1;
	if (more > 0) {
		memmove(body + more, body, size);
		memcpy(body, length + 1, more);
		pen->at += more;
	}
	body[-1] = length[0];
}

INLINE void put_label(struct pen *pen, unsigned number, const Cgperf__V1__Label *label)
{
	uint8_t *body = begin_message(pen, number);

	put_string(pen, 1, label->key);
	put_string(pen, 2, label->value);
	end_message(pen, body);
}

INLINE void put_counter(struct pen *pen, unsigned number, const Cgperf__V1__Counter *counter)
{
	uint8_t *body = begin_message(pen, number);

	put_string(pen, 1, counter->event);
	PUT_INTEGER(pen, 2, counter, total);
	PUT_INTEGER(pen, 3, counter, delta);
	PUT_DOUBLE(pen, 4, counter, coverage);
	PUT_INTEGER(pen, 5, counter, missing);
	PUT_INTEGER(pen, 6, counter, partial);
	PUT_INTEGER(pen, 7, counter, implausible);
	PUT_INTEGER(pen, 8, counter, role);
	end_message(pen, body);
}

/* Reading usage takes far longer than packing it, so that is left to the library. */
INLINE void put_usage(struct pen *pen, unsigned number, const Cgperf__V1__Usage *usage)
{
	uint8_t *body = begin_message(pen, number);

	if (has_room(pen, cgperf__v1__usage__get_packed_size(usage)))
		pen->at += cgperf__v1__usage__pack(usage, pen->at);
	end_message(pen, body);
}

/* A test holds this to the schema. Returns the end of what it wrote, or NULL for lack of room. */
static uint8_t *put_container(struct pen room, unsigned number, const Cgperf__V1__Container *c)
{
	struct pen *pen = &room;
	uint8_t *body = begin_message(pen, number);

	put_string(pen, 1, c->id);
	put_string(pen, 2, c->runtime);
	put_string(pen, 3, c->cgroup);
	PUT_INTEGER(pen, 4, c, cgroup_id);
	put_string(pen, 5, c->parent);
	for (size_t i = 0; i < c->n_labels; i++)
		put_label(pen, 6, c->labels[i]);
	PUT_INTEGER(pen, 7, c, exited);
	PUT_INTEGER(pen, 8, c, since_ns);
	PUT_INTEGER(pen, 9, c, window_ns);
	for (size_t i = 0; i < c->n_counters; i++)
		put_counter(pen, 10, c->counters[i]);
	if (c->usage)
		put_usage(pen, 11, c->usage);
	PUT_DOUBLE(pen, 12, c, cpi);
	PUT_DOUBLE(pen, 13, c, cpus);
	PUT_DOUBLE(pen, 14, c, cache_mpki);
	PUT_DOUBLE(pen, 15, c, cache_miss_ratio);
	PUT_INTEGER(pen, 16, c, cpi_missing);
	PUT_INTEGER(pen, 17, c, cpus_missing);
	PUT_INTEGER(pen, 18, c, cache_mpki_missing);
	PUT_INTEGER(pen, 19, c, cache_miss_ratio_missing);
	put_string(pen, 20, c->name);
	put_string(pen, 21, c->job);
	PUT_INTEGER(pen, 22, c, pid);
	put_string(pen, 23, c->tenant);
	end_message(pen, body);
	return pen->at;
}

static int grow(struct packer *packer)
{
	size_t capacity = packer->capacity ? 2 * packer->capacity : 16 * NUMBERS_BYTES;
	uint8_t *bytes = realloc(packer->bytes, capacity);

	if (!bytes)
		return -ENOMEM;
	packer->bytes = bytes;
	packer->capacity = capacity;
	return 0;
}

int packer_add(struct packer *packer, const Cgperf__V1__Container *container)
{
	int r = packer->bytes ? 0 : grow(packer);

	for (; r == 0; r = grow(packer)) {
		struct pen pen = { packer->bytes + packer->size, packer->bytes + packer->capacity };
		const uint8_t *end = put_container(pen, SNAPSHOT_CONTAINERS, container);

		if (end) {
			packer->size = end - packer->bytes;
			break;
		}
	}
	return r;
}

void packer_done(struct packer *packer)
{
	free(packer->bytes);
	*packer = (struct packer){};
}
