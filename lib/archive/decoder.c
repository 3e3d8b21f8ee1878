/* SPDX-License-Identifier: MIT */
/* Unpacks each layout once, and then changes its numbers in place. */
#include "lib/archive/decoder.h"

#include "lib/util/alloc.h"

/* This bounds the memory that a damaged segment can take. */
#define MAX_TABLE_BYTES (8 * SEGMENT_MAX_BYTES)

struct decoder_layout {
	Cgperf__V1__Container *message;
	struct row_memory *memory; /* NULL before its first row */
	uint64_t masks[ROW_MAX_NUMBERS / 64];
};

void decoder_done(struct decoder *decoder)
{
	arena_done(&decoder->arena);
	free(decoder->layouts);
	free(decoder->causes);
	*decoder = (struct decoder){};
}

static void *unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
		    ProtobufCBinaryData bytes)
{
	ProtobufCAllocator allocator = ARENA_PROTOBUF_ALLOCATOR(&decoder->arena);

	decoder->arena.limit_bytes = MAX_TABLE_BYTES;
	return protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
}

int decoder_begin(struct decoder *decoder, const Cgperf__V1__ArchiveRecord *record)
{
	decoder->rest = *record;
	decoder->last_layout = 0;
	for (size_t i = 0; i < record->n_layouts; i++) {
		void *message =
			unpack(decoder, &cgperf__v1__container__descriptor, record->layouts[i]);

		if (!message)
			return -EBADMSG;
		decoder->layouts = xgrow_zeroed(decoder->layouts, &decoder->layouts_capacity,
						decoder->n_layouts + 1, sizeof(*decoder->layouts));
		decoder->layouts[decoder->n_layouts++].message = message;
	}
	for (size_t i = 0; i < record->n_causes; i++) {
		void *share = unpack(decoder, &cgperf__v1__share__descriptor, record->causes[i]);

		if (!share)
			return -EBADMSG;
		decoder->causes = xgrow_zeroed(decoder->causes, &decoder->causes_capacity,
					       decoder->n_causes + 1, sizeof(void *));
		decoder->causes[decoder->n_causes++] = share;
	}
	return 0;
}

static bool take_from(int64_t **column, size_t *n, uint64_t *ret)
{
	if (*n == 0)
		return false;
	--*n;
	*ret = (uint64_t) * (*column)++;
	return true;
}

/* Takes the next number of a column, and returns whether there was one. */
#define TAKE_NUMBER(decoder, column, ret) \
	take_from(&(decoder)->rest.column, &(decoder)->rest.n_##column, ret)

static bool read_numbers(struct decoder *decoder, struct decoder_layout *layout)
{
	struct row_number numbers[ROW_MAX_NUMBERS];
	int n = row_list_numbers(layout->message, numbers);
	bool is_first = !layout->memory;
	uint64_t code;

	if (n >= 0 && is_first)
		layout->memory = arena_try_alloc(&decoder->arena, n + 1, sizeof(*layout->memory));
	if (n < 0 || !layout->memory)
		return false;
	if (is_first)
		memset(layout->memory, 0, n * sizeof(*layout->memory));

	for (int i = 0; i < n; i++) {
		enum row_precision precision = row_precision_in(&numbers[i], is_first);

		if (i % 64 == 0) {
			if (!TAKE_NUMBER(decoder, masks, &code))
				return false;
			layout->masks[i / 64] ^= code;
		}
		if (layout->masks[i / 64] & BIT(i % 64)) {
			if (precision == ROW_EXACT ? !TAKE_NUMBER(decoder, exact, &code) :
						     !TAKE_NUMBER(decoder, rounded, &code))
				return false;
			row_decode(&layout->memory[i], precision, (int64_t)code);
		}
		*numbers[i].value = layout->memory[i].value;
	}
	return true;
}

static bool read_shares(struct decoder *decoder, struct decoder_row *row)
{
	uint64_t n, cause, weight;

	if (!TAKE_NUMBER(decoder, shares, &n) || n > ROW_MAX_SHARES)
		return false;
	while (row->n_shares < n) {
		if (!TAKE_NUMBER(decoder, shares, &cause) || cause >= decoder->n_causes ||
		    !TAKE_NUMBER(decoder, shares, &weight) || weight - 1 >= ROW_WHOLE_WEIGHT)
			return false;
		row->shares[row->n_shares++] =
			(struct decoder_share){ decoder->causes[cause], weight };
	}
	return true;
}

int decoder_next(struct decoder *decoder, struct decoder_row *ret)
{
	struct decoder_layout *layout;
	uint64_t step, window_ns = 0;

	if (!TAKE_NUMBER(decoder, rows, &step))
		return 0;
	decoder->last_layout += step;
	if (decoder->last_layout >= decoder->n_layouts)
		return -EBADMSG;

	layout = &decoder->layouts[decoder->last_layout];
	if (!layout->memory && !TAKE_NUMBER(decoder, exact, &window_ns))
		return -EBADMSG;
	ret->message = layout->message;
	ret->is_whole_life = (int64_t)window_ns > 0;
	ret->window_ns = ret->is_whole_life ? window_ns : -window_ns;
	ret->earlier_cpu_ns = ret->n_shares = 0;
	if (ret->is_whole_life && !TAKE_NUMBER(decoder, exact, &ret->earlier_cpu_ns))
		return -EBADMSG;
	if (!read_numbers(decoder, layout) ||
	    (layout->message->runqueue && !read_shares(decoder, ret)))
		return -EBADMSG;
	return 1;
}
