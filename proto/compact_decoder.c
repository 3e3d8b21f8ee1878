/* SPDX-License-Identifier: MIT */
/* Applies the rows to what is known of each container, and writes all of them as protobuf. */
#include "proto/compact_decoder.h"

#include <endian.h>

#include "proto/compact.h"
#include "proto/frame.h"
#include "proto/ratios.h"

#define SNAPSHOT_CONTAINERS 6 /* the field's number */

/* These are far above what the daemon sends, and bound what a broken one can make us allocate. */
#define MAX_NUMBER (1 << 20)
#define MAX_COUNTERS 256
#define MAX_DEPTH 16

struct compact_bytes {
	uint8_t *bytes;
	size_t size, capacity;
};

/* The two parts are packed Container messages. */
struct compact_known {
	struct compact_bytes identity, details;
	uint64_t *totals;
	size_t n_totals;
};

/* The state of one call. After the first error, each step does nothing that matters. */
struct compact_reading {
	struct compact_decoder *decoder;
	const Cgperf__V1__Compact *compact;
	size_t max_bytes;
	size_t next_number, next_identity;
	int error;
};

static void *resize(struct compact_reading *r, void *array, size_t n, size_t size)
{
	void *resized = r->error ? NULL : reallocarray(array, n ?: 1, size);

	if (!resized)
		r->error = r->error ?: -ENOMEM;
	return resized ?: array;
}

static bool check(struct compact_reading *r, bool condition)
{
	if (!condition)
		r->error = r->error ?: -EPROTO;
	return !r->error;
}

static uint64_t take_number(struct compact_reading *r)
{
	return check(r, r->next_number < r->compact->n_rows) ? r->compact->rows[r->next_number++] :
							       0;
}

/* Appends room for that many bytes, and returns it or NULL. */
static uint8_t *extend(struct compact_reading *r, struct compact_bytes *out, size_t size)
{
	if (check(r, out->size + size <= r->max_bytes) && out->size + size >= out->capacity) {
		size_t capacity = max_u64(out->size + size + 1, 2 * out->capacity);

		out->bytes = resize(r, out->bytes, capacity, 1);
		out->capacity = r->error ? out->capacity : capacity;
	}
	return r->error ? NULL : out->bytes + TAKE(out->size, out->size + size);
}

/* Inserts bytes at a position, which is mostly the end. */
static void insert(struct compact_reading *r, struct compact_bytes *out, size_t at,
		   const void *bytes, size_t size)
{
	if (size == 0 || !extend(r, out, size))
		return;
	memmove(out->bytes + at + size, out->bytes + at, out->size - size - at);
	memcpy(out->bytes + at, bytes, size);
}

/* Inserts a field's tag and a varint, which is its value or its length. */
static void insert_head(struct compact_reading *r, struct compact_bytes *out, size_t at,
			uint64_t tag, uint64_t value)
{
	uint8_t head[2 * VARINT_MAX_BYTES];
	size_t size = tag ? frame_put_varint(tag, head) : 0;

	insert(r, out, at, head, size + frame_put_varint(value, head + size));
}

/* Makes all that follows a position the value of a field. */
static void enclose(struct compact_reading *r, struct compact_bytes *out, size_t at, uint64_t field)
{
	insert_head(r, out, at, FRAME_TAG(field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED),
		    out->size - at);
}

static void append_message(struct compact_reading *r, struct compact_bytes *out,
			   const ProtobufCMessage *message)
{
	uint8_t *room = extend(r, out, protobuf_c_message_get_packed_size(message));

	if (room)
		protobuf_c_message_pack(message, room);
}

static void read_fields(struct compact_reading *r, struct compact_bytes *out, int depth)
{
	for (uint64_t head;
	     check(r, depth < MAX_DEPTH) && (head = take_number(r)) != COMPACT_END;) {
		uint64_t field = head >> COMPACT_KIND_BITS, kind = head % BIT(COMPACT_KIND_BITS);
		uint64_t value = kind == COMPACT_MESSAGE ? 0 : take_number(r),
			 bits = htole64(value);
		size_t at = out->size;

		if (kind == COMPACT_INTEGER) {
			insert_head(r, out, at, FRAME_TAG(field, PROTOBUF_C_WIRE_TYPE_VARINT),
				    value);
		} else if (kind == COMPACT_DOUBLE) {
			insert_head(r, out, at, 0, FRAME_TAG(field, PROTOBUF_C_WIRE_TYPE_64BIT));
			insert(r, out, out->size, &bits, sizeof(bits));
		} else if (kind == COMPACT_MESSAGE) {
			read_fields(r, out, depth + 1);
			enclose(r, out, at, field);
		} else if (check(r, value < r->decoder->n_strings)) {
			insert(r, out, at, r->decoder->strings[value],
			       strlen(r->decoder->strings[value]));
			enclose(r, out, at, field);
		}
	}
}

/* Reads a row's window and counters. It uses the counters of Compact.idle for the result. */
static Cgperf__V1__Container read_counters(struct compact_reading *r, struct compact_known *known,
					   unsigned flags)
{
	Cgperf__V1__Container c = *r->compact->idle;

	if (flags & COMPACT_NO_COUNTERS)
		cgperf__v1__container__init(&c);
	PROTO_SET(&c, window_ns,
		  flags & COMPACT_WINDOW ? take_number(r) : r->compact->idle->window_ns);
	if (known->n_totals < c.n_counters)
		known->totals = resize(r, known->totals, c.n_counters, sizeof(*known->totals));
	if (r->error)
		return c;

	for (; known->n_totals < c.n_counters; known->n_totals++)
		known->totals[known->n_totals] = 0;
	for (size_t i = 0; (flags & COMPACT_STARTS) && i < c.n_counters; i++)
		known->totals[i] = take_number(r);
	for (size_t i = 0; i < c.n_counters; i++) {
		c.counters[i]->delta = flags & COMPACT_DELTAS ? take_number(r) : 0;
		c.counters[i]->total = known->totals[i] += c.counters[i]->delta;
	}
	if (c.n_counters > 0 && r->compact->n_ratios >= RATIO_INDEXES)
		ratios_set(&c, r->compact->ratios);
	return c;
}

static void write_container(struct compact_reading *r, struct compact_known *known, unsigned flags,
			    struct compact_bytes *out)
{
	Cgperf__V1__Container counters;
	size_t at = out->size;

	if ((flags & COMPACT_IDENTITY) && check(r, r->next_identity < r->compact->n_identities)) {
		ProtobufCBinaryData identity = r->compact->identities[r->next_identity++];

		known->identity.size = known->details.size = known->n_totals = 0;
		insert(r, &known->identity, 0, identity.data, identity.len);
	}
	check(r, known->identity.size > 0);
	counters = read_counters(r, known, flags);
	if (flags & COMPACT_DETAILS) {
		known->details.size = 0;
		read_fields(r, &known->details, 0);
	}

	insert(r, out, out->size, known->identity.bytes, known->identity.size);
	append_message(r, out, &counters.base);
	insert(r, out, out->size, known->details.bytes, known->details.size);
	enclose(r, out, at, SNAPSHOT_CONTAINERS);
}

static void write_containers(struct compact_reading *r, struct compact_bytes *out)
{
	const struct compact_decoder *decoder = r->decoder;

	for (size_t i = 0; i < decoder->n_members && !r->error;) {
		bool has_row = r->next_number < r->compact->n_rows;
		uint64_t head = has_row ? take_number(r) : 0;
		uint64_t n_skipped = has_row ? head >> COMPACT_FLAG_BITS : decoder->n_members - i;

		if (!check(r, n_skipped + has_row <= decoder->n_members - i))
			return;
		for (; n_skipped > 0; n_skipped--)
			write_container(r, &decoder->known[decoder->members[i++]], 0, out);
		if (has_row)
			write_container(r, &decoder->known[decoder->members[i++]],
					head % BIT(COMPACT_FLAG_BITS), out);
	}
	check(r, r->next_number == r->compact->n_rows);
}

static void read_strings(struct compact_reading *r)
{
	struct compact_decoder *decoder = r->decoder;

	decoder->strings = resize(r, decoder->strings, decoder->n_strings + r->compact->n_strings,
				  sizeof(char *));
	for (size_t i = 0; i < r->compact->n_strings && !r->error; i++) {
		decoder->strings[decoder->n_strings] = strdup(r->compact->strings[i]);
		r->error = decoder->strings[decoder->n_strings++] ? 0 : -ENOMEM;
	}
}

static void read_members(struct compact_reading *r)
{
	struct compact_decoder *decoder = r->decoder;
	const Cgperf__V1__Compact *compact = r->compact;
	size_t n_known = decoder->n_known;

	decoder->members = resize(r, decoder->members, compact->n_members, sizeof(uint32_t));
	for (size_t i = 0; i < compact->n_members && check(r, compact->members[i] < MAX_NUMBER);
	     i++) {
		decoder->members[i] = compact->members[i];
		n_known = max_u64(n_known, compact->members[i] + 1);
	}
	decoder->n_members = compact->n_members;
	decoder->known = resize(r, decoder->known, n_known, sizeof(*decoder->known));
	while (!r->error && decoder->n_known < n_known)
		decoder->known[decoder->n_known++] = (struct compact_known){};
}

int compact_decoder_expand(struct compact_decoder *decoder, const Cgperf__V1__Response *response,
			   size_t max_bytes, uint8_t **ret, size_t *ret_size)
{
	struct compact_reading r = { decoder, response->compact, max_bytes };
	Cgperf__V1__Response rest = *response;
	struct compact_bytes out = {};

	if (response->body_case != CGPERF__V1__RESPONSE__BODY_SNAPSHOT || !r.compact->idle ||
	    r.compact->idle->n_counters > MAX_COUNTERS)
		return -EPROTO;
	if (r.compact->first)
		compact_decoder_done(decoder);
	read_strings(&r);
	if (!r.compact->same_members)
		read_members(&r);

	write_containers(&r, &out);
	append_message(&r, &out, &response->snapshot->base);
	enclose(&r, &out, 0, CGPERF__V1__RESPONSE__BODY_SNAPSHOT);
	rest.body_case = CGPERF__V1__RESPONSE__BODY__NOT_SET;
	rest.compact = NULL;
	append_message(&r, &out, &rest.base);
	insert_head(&r, &out, 0, 0, out.size);
	if (r.error) {
		free(out.bytes);
		compact_decoder_done(decoder);
		return r.error;
	}
	*ret = out.bytes;
	*ret_size = out.size;
	return 0;
}

void compact_decoder_done(struct compact_decoder *decoder)
{
	for (size_t i = 0; i < decoder->n_known; i++) {
		free(decoder->known[i].identity.bytes);
		free(decoder->known[i].details.bytes);
		free(decoder->known[i].totals);
	}
	for (size_t i = 0; i < decoder->n_strings; i++)
		free(decoder->strings[i]);
	free(decoder->known);
	free(decoder->strings);
	free(decoder->members);
	*decoder = (struct compact_decoder){};
}
