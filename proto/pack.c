/* SPDX-License-Identifier: MIT */
/* Writes the wire format of Container by hand. A unit test compares it with protobuf-c's. */
#include "proto/pack.h"

#include <endian.h>

#include "lib/util/alloc.h"
#include "proto/frame.h"

#define SNAPSHOT_CONTAINERS 6 /* the field's number */

/* This is room for all of one message except its strings and the messages inside it. */
#define NUMBERS_BYTES 256
#define FIRST_CAPACITY 4096

/* The next byte to write, and the end of the room. Both are NULL once room has run out. */
struct packer_cursor {
	uint8_t *at, *end;
};

#define INLINE static inline __attribute__((always_inline))

/* Checks for room for that many bytes, and for the numbers that follow them. */
INLINE bool has_room(struct packer_cursor *out, size_t size)
{
	if ((size_t)(out->end - out->at) < size + 2 * NUMBERS_BYTES)
		*out = (struct packer_cursor){};
	return out->at;
}

INLINE void put_varint(struct packer_cursor *out, uint64_t value)
{
	out->at += frame_put_varint(value, out->at);
}

INLINE void put_tag(struct packer_cursor *out, unsigned number, ProtobufCWireType type)
{
	put_varint(out, FRAME_TAG(number, type));
}

INLINE void put_integer(struct packer_cursor *out, unsigned number, bool present, uint64_t value)
{
	if (!present || !out->at)
		return;
	put_tag(out, number, PROTOBUF_C_WIRE_TYPE_VARINT);
	put_varint(out, value);
}

INLINE void put_double(struct packer_cursor *out, unsigned number, bool present, double value)
{
	uint64_t bits;

	if (!present || !out->at)
		return;
	memcpy(&bits, &value, sizeof(bits));
	bits = htole64(bits);
	put_tag(out, number, PROTOBUF_C_WIRE_TYPE_64BIT);
	out->at = mempcpy(out->at, &bits, sizeof(bits));
}

INLINE void put_string(struct packer_cursor *out, unsigned number, const char *text)
{
	size_t size = text ? strlen(text) : 0;

	if (!text || !has_room(out, size))
		return;
	put_tag(out, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	put_varint(out, size);
	out->at = mempcpy(out->at, text, size);
}

#define PUT_INTEGER(out, number, message, field) \
	put_integer(out, number, (message)->has_##field, (message)->field)
#define PUT_DOUBLE(out, number, message, field) \
	put_double(out, number, (message)->has_##field, (message)->field)

/* Leaves one byte for the message's length, and returns where its body starts. */
INLINE uint8_t *begin_message(struct packer_cursor *out, unsigned number)
{
	if (!has_room(out, 0))
		return NULL;
	put_tag(out, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	return ++out->at;
}

INLINE void end_message(struct packer_cursor *out, uint8_t *body)
{
	uint8_t length[VARINT_MAX_BYTES];
	size_t size, more;

	if (!has_room(out, 0))
		return;
	size = out->at - body;
	more = frame_put_varint(size, length) - 1;
	if (more > 0) {
		memmove(body + more, body, size);
		memcpy(body, length + 1, more);
		out->at += more;
	}
	body[-1] = length[0];
}

INLINE void put_label(struct packer_cursor *out, unsigned number, const Cgperf__V1__Label *label)
{
	uint8_t *body = begin_message(out, number);

	put_string(out, 1, label->key);
	put_string(out, 2, label->value);
	end_message(out, body);
}

INLINE void put_counter(struct packer_cursor *out, unsigned number,
			const Cgperf__V1__Counter *counter)
{
	uint8_t *body = begin_message(out, number);

	put_string(out, 1, counter->event);
	PUT_INTEGER(out, 2, counter, total);
	PUT_INTEGER(out, 3, counter, delta);
	PUT_DOUBLE(out, 4, counter, coverage);
	PUT_INTEGER(out, 5, counter, missing);
	PUT_INTEGER(out, 6, counter, partial);
	PUT_INTEGER(out, 7, counter, implausible);
	PUT_INTEGER(out, 8, counter, role);
	end_message(out, body);
}

/* Reading usage takes far longer than packing it, so that is left to the library. */
INLINE void put_usage(struct packer_cursor *out, unsigned number, const Cgperf__V1__Usage *usage)
{
	uint8_t *body = begin_message(out, number);

	if (has_room(out, cgperf__v1__usage__get_packed_size(usage)))
		out->at += cgperf__v1__usage__pack(usage, out->at);
	end_message(out, body);
}

static void put_shares(struct packer_cursor *out, unsigned number, Cgperf__V1__Share *const *shares,
		       size_t n)
{
	for (size_t i = 0; i < n; i++) {
		uint8_t *body = begin_message(out, number);

		PUT_INTEGER(out, 1, shares[i], cause);
		put_string(out, 2, shares[i]->id);
		PUT_INTEGER(out, 3, shares[i], delta_ns);
		put_string(out, 4, shares[i]->name);
		put_string(out, 5, shares[i]->job);
		PUT_INTEGER(out, 6, shares[i], total_ns);
		end_message(out, body);
	}
}

INLINE void put_bucket(struct packer_cursor *out, unsigned number,
		       const Cgperf__V1__WaitBucket *bucket)
{
	uint8_t *body = begin_message(out, number);

	PUT_INTEGER(out, 1, bucket, limit_ns);
	PUT_INTEGER(out, 2, bucket, waits);
	end_message(out, body);
}

/* The cursor goes by value, so that the caller can keep its own in registers. */
static struct packer_cursor put_runqueue(struct packer_cursor room, unsigned number,
					 const Cgperf__V1__Runqueue *runqueue)
{
	struct packer_cursor *out = &room;
	uint8_t *body = begin_message(out, number);

	PUT_INTEGER(out, 1, runqueue, total_ns);
	PUT_INTEGER(out, 2, runqueue, delta_ns);
	PUT_INTEGER(out, 3, runqueue, waits);
	PUT_INTEGER(out, 4, runqueue, p50_ns);
	PUT_INTEGER(out, 5, runqueue, p99_ns);
	put_shares(out, 6, runqueue->shares, runqueue->n_shares);
	PUT_INTEGER(out, 7, runqueue, ran_ns);
	PUT_INTEGER(out, 8, runqueue, preempted_waits);
	PUT_INTEGER(out, 9, runqueue, low_priority_waits);
	put_shares(out, 10, runqueue->jobs, runqueue->n_jobs);
	put_shares(out, 11, runqueue->totals, runqueue->n_totals);
	for (size_t i = 0; i < runqueue->n_buckets; i++)
		put_bucket(out, 12, runqueue->buckets[i]);
	end_message(out, body);
	return room;
}

INLINE void put_placement(struct packer_cursor *out, unsigned number,
			  const Cgperf__V1__Placement *placement)
{
	uint8_t *body = begin_message(out, number);

	put_string(out, 1, placement->cpus);
	PUT_INTEGER(out, 2, placement, cores);
	PUT_INTEGER(out, 3, placement, caches);
	PUT_INTEGER(out, 4, placement, nodes);
	end_message(out, body);
}

/* Returns the end of what it wrote, or NULL if there was no room. */
static uint8_t *put_container(struct packer_cursor room, unsigned number,
			      const Cgperf__V1__Container *c)
{
	struct packer_cursor *out = &room;
	uint8_t *body = begin_message(out, number);

	put_string(out, 1, c->id);
	put_string(out, 2, c->runtime);
	put_string(out, 3, c->cgroup);
	PUT_INTEGER(out, 4, c, cgroup_id);
	put_string(out, 5, c->parent);
	for (size_t i = 0; i < c->n_labels; i++)
		put_label(out, 6, c->labels[i]);
	PUT_INTEGER(out, 7, c, exited);
	PUT_INTEGER(out, 8, c, since_ns);
	PUT_INTEGER(out, 9, c, window_ns);
	for (size_t i = 0; i < c->n_counters; i++)
		put_counter(out, 10, c->counters[i]);
	if (c->usage)
		put_usage(out, 11, c->usage);
	PUT_DOUBLE(out, 12, c, cpi);
	PUT_DOUBLE(out, 13, c, cpus);
	PUT_DOUBLE(out, 14, c, cache_mpki);
	PUT_DOUBLE(out, 15, c, cache_miss_ratio);
	PUT_INTEGER(out, 16, c, cpi_missing);
	PUT_INTEGER(out, 17, c, cpus_missing);
	PUT_INTEGER(out, 18, c, cache_mpki_missing);
	PUT_INTEGER(out, 19, c, cache_miss_ratio_missing);
	put_string(out, 20, c->name);
	put_string(out, 21, c->job);
	PUT_INTEGER(out, 22, c, pid);
	put_string(out, 23, c->tenant);
	if (c->runqueue)
		*out = put_runqueue(*out, 24, c->runqueue);
	PUT_INTEGER(out, 25, c, runqueue_missing);
	if (c->placement)
		put_placement(out, 26, c->placement);
	for (size_t i = 0; i < c->n_members; i++)
		put_string(out, 27, c->members[i]);
	end_message(out, body);
	return out->at;
}

void packer_grow(struct packer *packer, size_t size)
{
	packer->capacity = max_u64(2 * packer->capacity, packer->size + size + FIRST_CAPACITY);
	packer->bytes = xreallocarray(packer->bytes, packer->capacity, 1);
}

void packer_add(struct packer *packer, const Cgperf__V1__Container *container)
{
	packer_reserve(packer, 0);
	for (;;) {
		struct packer_cursor room = { packer->bytes + packer->size,
					      packer->bytes + packer->capacity };
		const uint8_t *end = put_container(room, SNAPSHOT_CONTAINERS, container);

		if (end) {
			packer->size = end - packer->bytes;
			return;
		}
		packer_grow(packer, 0);
	}
}

void packer_done(struct packer *packer)
{
	free(packer->bytes);
	*packer = (struct packer){};
}
