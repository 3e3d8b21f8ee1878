/* SPDX-License-Identifier: MIT */
/* Compares each container with what the reader has, and writes a row for those that differ. */
#include "proto/compact_encoder.h"

#include "lib/util/hash.h"
#include "proto/frame.h"
#include "proto/reflect.h"

/* The numbers of Compact's fields. */
#define MEMBERS 4
#define SAME_MEMBERS 5
#define STRINGS 7
#define ROWS 8

/*
 * A neighbour brings up to three strings, and neighbours come and go. So once the table has more
 * than the present containers can account for, the reader starts over.
 */
#define SPARE_STRINGS 1024
#define STRINGS_PER_CONTAINER 4

#define ROW_BYTES 64 /* is enough for most */

struct compact_string {
	UT_hash_handle hh;
	uint64_t index;
	char text[];
};

static void put_number(struct packer *out, uint64_t number)
{
	out->size += frame_put_varint(number, packer_reserve(out, VARINT_MAX_BYTES));
}

static void put_bytes(struct packer *out, unsigned field, const void *bytes, size_t size)
{
	if (size == 0 && field != STRINGS)
		return;
	put_number(out, FRAME_TAG(field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED));
	put_number(out, size);
	memcpy(packer_reserve(out, size), bytes, size);
	out->size += size;
}

static uint64_t index_of(struct compact_encoder *encoder, const char *text)
{
	size_t length = strlen(text);
	struct compact_string *string;

	HASH_FIND(hh, encoder->strings, text, length, string);
	if (string)
		return string->index;

	string = xmalloc(sizeof(*string) + length);
	string->index = HASH_COUNT(encoder->strings);
	memcpy(string->text, text, length);
	HASH_ADD_KEYPTR(hh, encoder->strings, string->text, length, string);
	encoder->string_bytes += sizeof(*string) + length;
	put_bytes(&encoder->out, STRINGS, text, length);
	return string->index;
}

static void put_field(struct compact_encoder *encoder, uint32_t number, enum compact_kind kind,
		      uint64_t value, uint64_t *hash)
{
	put_number(&encoder->rows, number << COMPACT_KIND_BITS | kind);
	if (kind != COMPACT_MESSAGE)
		put_number(&encoder->rows, value);

	/* Each step is one to one, so details that differ in one value never have the same hash. */
	*hash = ((*hash + number) ^ value) * 0x9e3779b97f4a7c15ULL;
	*hash ^= *hash >> 32;
}

static void put_message(struct compact_encoder *encoder, const ProtobufCMessage *message,
			uint64_t *hash)
{
	for (unsigned f = 0; message && f < message->descriptor->n_fields; f++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];

		for (size_t i = 0, n = reflect_count(message, field); i < n; i++) {
			const void *value = reflect_value(message, field, i);
			uint64_t bits;

			switch (field->type) {
			case PROTOBUF_C_TYPE_MESSAGE:
				put_field(encoder, field->id, COMPACT_MESSAGE, 0, hash);
				put_message(encoder, *(ProtobufCMessage *const *)value, hash);
				break;
			case PROTOBUF_C_TYPE_STRING:
				put_field(encoder, field->id, COMPACT_STRING,
					  index_of(encoder, *(char *const *)value), hash);
				break;
			case PROTOBUF_C_TYPE_UINT64:
			case PROTOBUF_C_TYPE_DOUBLE:
				memcpy(&bits, value, sizeof(bits));
				put_field(encoder, field->id,
					  field->type == PROTOBUF_C_TYPE_DOUBLE ? COMPACT_DOUBLE :
										  COMPACT_INTEGER,
					  bits, hash);
				break;
			default: /* A container's other fields are enums and booleans. */
				put_field(encoder, field->id, COMPACT_INTEGER, *(const int *)value,
					  hash);
			}
		}
	}
	put_number(&encoder->rows, COMPACT_END);
}

/* Returns the flags for a row's counters, and notes that the reader has them. */
static unsigned compare_counters(const struct compact_row *row, size_t n, struct compact_sent *sent)
{
	uint64_t start = 0, end = 0;

	if (!row->starts)
		return n > 0 ? COMPACT_NO_COUNTERS : 0;
	for (size_t i = 0; i < n; i++) {
		start += row->starts[i];
		end += row->ends[i];
	}
	return (TAKE(sent->sum, end) != start ? COMPACT_STARTS : 0) |
	       (end != start ? COMPACT_DELTAS : 0);
}

static bool was_sent(const struct compact_encoder *encoder, const struct compact_row *row)
{
	return row->number < encoder->sent_capacity &&
	       encoder->sent[row->number].version == row->version;
}

bool compact_encoder_needs_identity(const struct compact_encoder *encoder,
				    const struct compact_row *row)
{
	const struct compact_identities *identities = encoder->identities;

	return !was_sent(encoder, row) && (row->number >= identities->capacity ||
					   identities->items[row->number].version != row->version);
}

void compact_identities_done(struct compact_identities *identities)
{
	packer_done(&identities->packed);
	free(TAKE(*identities, (struct compact_identities){}).items);
}

static void pack_identity(struct compact_identities *identities, const struct compact_row *row)
{
	struct packer *packed = &identities->packed;
	size_t offset;

	if (identities->stale_bytes > packed->size / 2)
		compact_identities_done(identities);
	identities->items = xgrow_zeroed(identities->items, &identities->capacity, row->number + 1,
					 sizeof(*identities->items));
	offset = packed->size;
	packer_add(packed, row->identity);
	identities->stale_bytes += identities->items[row->number].size;
	identities->items[row->number] =
		(struct compact_identity){ row->version, offset, packed->size - offset };
}

static void put_identity(struct compact_encoder *encoder, const struct compact_row *row)
{
	struct compact_identities *identities = encoder->identities;
	const struct compact_identity *item;

	if (row->identity)
		pack_identity(identities, row);
	item = &identities->items[row->number];
	memcpy(packer_reserve(&encoder->out, item->size), identities->packed.bytes + item->offset,
	       item->size);
	encoder->out.size += item->size;
}

void compact_encoder_add(struct compact_encoder *encoder, const struct compact_row *row)
{
	size_t n = encoder->n_counters, head_at = encoder->rows.size;
	uint8_t *out = packer_reserve(&encoder->rows, (2 * n + 2) * VARINT_MAX_BYTES);
	unsigned flags = row->window_ns != encoder->window_ns ? COMPACT_WINDOW : 0;
	struct compact_sent *sent;

	if (!was_sent(encoder, row)) {
		encoder->sent = xgrow_zeroed(encoder->sent, &encoder->sent_capacity,
					     row->number + 1, sizeof(*sent));
		encoder->sent[row->number] = (struct compact_sent){ row->version };
		put_identity(encoder, row);
		flags |= COMPACT_IDENTITY;
	}
	sent = &encoder->sent[row->number];
	flags |= compare_counters(row, n, sent);

	out += frame_put_varint(encoder->n_skipped << COMPACT_FLAG_BITS | flags, out);
	if (flags & COMPACT_WINDOW)
		out += frame_put_varint(row->window_ns, out);
	for (size_t i = 0; row->starts && (flags & COMPACT_STARTS) && i < n; i++)
		out += frame_put_varint(row->starts[i], out);
	for (size_t i = 0; row->starts && (flags & COMPACT_DELTAS) && i < n; i++)
		out += frame_put_varint(row->ends[i] - row->starts[i], out);
	encoder->rows.size = out - encoder->rows.bytes;

	/* The details are written to get their hash, and taken back if the reader has them. */
	if (row->details || sent->details) {
		size_t details_at = encoder->rows.size;
		uint64_t hash = 0;

		put_message(encoder, (const ProtobufCMessage *)row->details, &hash);
		if (TAKE(sent->details, hash) == hash)
			encoder->rows.size = details_at;
		else
			encoder->rows.bytes[head_at] |= flags |= COMPACT_DETAILS;
	}

	encoder->n_skipped = flags ? 0 : encoder->n_skipped + 1;
	if (!flags)
		encoder->rows.size = head_at;
	put_number(&encoder->members, row->number);
}

void compact_encoder_begin(struct compact_encoder *encoder, Cgperf__V1__Container *idle,
			   const int ratios[RATIO_INDEXES], size_t n_numbers)
{
	Cgperf__V1__Compact head = CGPERF__V1__COMPACT__INIT;

	if (HASH_COUNT(encoder->strings) > SPARE_STRINGS + STRINGS_PER_CONTAINER * n_numbers)
		compact_encoder_done(encoder);
	head.has_first = head.first = !encoder->sent;
	encoder->sent = xgrow_zeroed(encoder->sent, &encoder->sent_capacity, n_numbers + 1,
				     sizeof(*encoder->sent));
	encoder->is_open = true;
	encoder->window_ns = idle->window_ns;
	encoder->n_counters = idle->n_counters;
	encoder->n_skipped = 0;

	/* Mostly all are sent, and this spares them a copy. Pages that stay unused cost nothing. */
	if (head.first)
		packer_reserve(&encoder->out,
			       encoder->identities->packed.size + ROW_BYTES * n_numbers);
	head.idle = idle;
	head.ratios = (int32_t *)ratios;
	head.n_ratios = RATIO_INDEXES;
	encoder->out.size += cgperf__v1__compact__pack(
		&head, packer_reserve(&encoder->out, cgperf__v1__compact__get_packed_size(&head)));
}

void compact_encoder_end(struct compact_encoder *encoder)
{
	struct packer *members = &encoder->members;

	if (members->size > 0 && members->size == encoder->last_members.size &&
	    memcmp(members->bytes, encoder->last_members.bytes, members->size) == 0) {
		put_number(&encoder->out, FRAME_TAG(SAME_MEMBERS, PROTOBUF_C_WIRE_TYPE_VARINT));
		put_number(&encoder->out, true);
	} else {
		put_bytes(&encoder->out, MEMBERS, members->bytes, members->size);
		SWAP(*members, encoder->last_members);
	}
	put_bytes(&encoder->out, ROWS, encoder->rows.bytes, encoder->rows.size);
	members->size = encoder->rows.size = 0;
	encoder->is_open = false;
}

size_t compact_encoder_bytes(const struct compact_encoder *encoder)
{
	return encoder->sent_capacity * sizeof(*encoder->sent) + encoder->string_bytes +
	       encoder->out.capacity + encoder->rows.capacity + 2 * encoder->members.capacity;
}

void compact_encoder_done(struct compact_encoder *encoder)
{
	struct compact_string *string = encoder->strings;

	HASH_CLEAR(hh, encoder->strings);
	while (string)
		free(TAKE(string, string->hh.next));
	free(encoder->sent);
	packer_done(&encoder->out);
	packer_done(&encoder->rows);
	packer_done(&encoder->members);
	packer_done(&encoder->last_members);
	*encoder = (struct compact_encoder){ encoder->identities };
}
