/* SPDX-License-Identifier: MIT */
/* Splits each message into a layout, numbers and shares, and writes what has changed. */
#include "lib/archive/encoder.h"

#include <assert.h>
#include <math.h>

#include "lib/archive/row.h"
#include "lib/util/alloc.h"
#include "lib/util/hash.h"

/*
 * A neighbour or a job is named if it took this part of the waiting, or this part of the window.
 * Shares would otherwise be most of what is stored.
 */
#define NAMED_WAITING_DIVISOR 8
#define NAMED_WINDOW_DIVISOR 200
#define MAX_NAMED_NEIGHBOURS 8
#define MAX_NAMED_JOBS 4

/* No snapshot has more shares and jobs. */
#define MAX_PARTS 64

struct encoder_layout {
	UT_hash_handle hh;
	char *id;
	size_t index, size;
	uint8_t *bytes;
	uint64_t masks[ROW_MAX_NUMBERS / 64];
	struct row_memory memory[];
};

struct encoder_cause {
	UT_hash_handle hh;
	size_t index;
	uint8_t bytes[];
};

static void put(struct encoder *encoder, enum encoder_column which, int64_t number)
{
	struct encoder_numbers *column = &encoder->columns[which];

	column->items =
		xgrow_zeroed(column->items, &column->capacity, column->n + 1, sizeof(number));
	column->items[column->n++] = number;
}

static void pack(struct encoder *encoder, const ProtobufCMessage *message)
{
	encoder->packed.size = 0;
	encoder->packed.size = protobuf_c_message_pack(
		message,
		packer_reserve(&encoder->packed, protobuf_c_message_get_packed_size(message)));
}

static void put_packed(struct encoder *encoder, struct encoder_blobs *blobs)
{
	size_t size = encoder->packed.size;

	blobs->items =
		xgrow_zeroed(blobs->items, &blobs->capacity, blobs->n + 1, sizeof(*blobs->items));
	blobs->items[blobs->n++] =
		(ProtobufCBinaryData){ size, memcpy(arena_alloc(&encoder->arena, size + 1, 1),
						    encoder->packed.bytes, size) };
}

static size_t index_of_cause(struct encoder *encoder, Cgperf__V1__Share share)
{
	struct encoder_cause *cause;

	share.has_delta_ns = false;
	pack(encoder, &share.base);
	HASH_FIND(hh, encoder->causes, encoder->packed.bytes, encoder->packed.size, cause);
	if (cause)
		return cause->index;

	cause = xmalloc(sizeof(*cause) + encoder->packed.size);
	cause->index = HASH_COUNT(encoder->causes);
	memcpy(cause->bytes, encoder->packed.bytes, encoder->packed.size);
	HASH_ADD_KEYPTR(hh, encoder->causes, cause->bytes, encoder->packed.size, cause);
	put_packed(encoder, &encoder->new_causes);
	return cause->index;
}

/* The waiting of one row, in parts that do not overlap. */
struct encoder_parts {
	Cgperf__V1__Share items[MAX_PARTS];
	size_t n;
};

/* The first two. The second is for neighbours whose names and jobs are not kept. */
enum {
	PART_UNKNOWN,
	PART_UNNAMED,
	PART_FIRST_NAMED
};

static void add_to_job(struct encoder_parts *parts, const Cgperf__V1__Share *share)
{
	size_t i = PART_FIRST_NAMED;

	while (share->job && i < parts->n &&
	       (parts->items[i].id || !streq(parts->items[i].job ?: "", share->job)))
		i++;
	if (!share->job || i == MAX_PARTS)
		i = PART_UNNAMED;
	if (i == parts->n) {
		parts->items[parts->n++] = parts->items[PART_UNKNOWN];
		parts->items[i].job = share->job;
		parts->items[i].delta_ns = 0;
	}
	parts->items[i].delta_ns += share->delta_ns;
}

static int compare_times(const void *a, const void *b)
{
	const Cgperf__V1__Share *x = a, *y = b;

	return (x->delta_ns < y->delta_ns) - (x->delta_ns > y->delta_ns);
}

/* The lesser neighbours count for their jobs, and the lesser jobs for no name. */
static void divide(const Cgperf__V1__Runqueue *runqueue, uint64_t least_ns,
		   struct encoder_parts *parts)
{
	Cgperf__V1__Share *unknown = parts->items, *unnamed = parts->items + PART_UNNAMED;
	Cgperf__V1__Share *named = parts->items + PART_FIRST_NAMED;
	size_t n_neighbours = 0, n_jobs = 0;

	cgperf__v1__share__init(unknown);
	PROTO_SET(unknown, cause, CAUSE(UNKNOWN));
	*unnamed = *unknown;
	unnamed->cause = CAUSE(NEIGHBOUR);
	parts->n = PART_FIRST_NAMED;
	for (size_t i = 0; i < runqueue->n_shares; i++) {
		const Cgperf__V1__Share *share = runqueue->shares[i];

		if (share->cause == CAUSE(UNKNOWN) || parts->n == MAX_PARTS)
			unknown->delta_ns += share->delta_ns;
		else if (share->id &&
			 (share->delta_ns < least_ns || ++n_neighbours > MAX_NAMED_NEIGHBOURS))
			add_to_job(parts, share);
		else
			parts->items[parts->n++] = *share;
	}
	for (size_t i = 0; i < runqueue->n_jobs; i++) {
		unknown->delta_ns = saturating_sub(unknown->delta_ns, runqueue->jobs[i]->delta_ns);
		add_to_job(parts, runqueue->jobs[i]);
	}

	qsort(named, parts->n - PART_FIRST_NAMED, sizeof(*named), compare_times);
	for (Cgperf__V1__Share *part = named; part < parts->items + parts->n; part++)
		if (part->job && !part->id &&
		    (part->delta_ns < least_ns || ++n_jobs > MAX_NAMED_JOBS))
			unnamed->delta_ns += TAKE(part->delta_ns, 0);
}

static void put_shares(struct encoder *encoder, const Cgperf__V1__Runqueue *runqueue,
		       uint64_t window_ns)
{
	struct encoder_numbers *column = &encoder->columns[ENCODER_SHARES];
	size_t count_at = column->n;
	struct encoder_parts parts;

	put(encoder, ENCODER_SHARES, 0);
	divide(runqueue,
	       min_u64(runqueue->delta_ns / NAMED_WAITING_DIVISOR,
		       window_ns / NAMED_WINDOW_DIVISOR),
	       &parts);
	for (size_t i = 0; runqueue->delta_ns > 0 && i < min_u64(parts.n, ROW_MAX_SHARES); i++) {
		long weight = lround(ROW_WHOLE_WEIGHT * (double)parts.items[i].delta_ns /
				     (double)runqueue->delta_ns);

		if (weight == 0)
			continue;
		column->items[count_at]++;
		put(encoder, ENCODER_SHARES, (int64_t)index_of_cause(encoder, parts.items[i]));
		put(encoder, ENCODER_SHARES, weight);
	}
}

/* Removes what a reader derives, and makes the same layout of windows that differ only in that. */
static void remove_derived(Cgperf__V1__Container *message)
{
	Cgperf__V1__Runqueue *runqueue = message->runqueue;

	message->has_window_ns = message->has_cpus = false;
	message->has_cpi = message->has_cache_mpki = message->has_cache_miss_ratio = false;
	message->has_cpi_missing = message->has_cache_mpki_missing = false;
	message->has_cache_miss_ratio_missing = false;
	message->placement = NULL;
	for (size_t i = 0; i < message->n_counters; i++) {
		Cgperf__V1__Counter *counter = message->counters[i];

		counter->delta = counter->has_coverage ?
					 (uint64_t)ceil(counter->coverage * ROW_WHOLE_COVERAGE) :
					 0;
		counter->has_coverage = false;
	}
	if (!runqueue)
		return;
	runqueue->n_shares = runqueue->n_jobs = 0;
	runqueue->has_delta_ns = runqueue->has_ran_ns = false;
	runqueue->has_p50_ns = runqueue->has_p99_ns = false;
}

static void forget_layout(struct encoder_layout **table, struct encoder_layout *layout)
{
	HASH_DEL(*table, layout);
	free(layout->id);
	free(layout->bytes);
	free(layout);
}

static void forget_container(struct encoder *encoder, const char *id)
{
	struct encoder_layout *layout;

	for (size_t i = 0; i < ARRAY_SIZE(encoder->layouts); i++) {
		HASH_FIND_STR(encoder->layouts[i], id, layout);
		if (layout)
			forget_layout(&encoder->layouts[i], layout);
	}
}

/* Returns the layout that has just been packed, and whether it is new. */
static struct encoder_layout *find_layout(struct encoder *encoder, struct encoder_layout **table,
					  const char *id, size_t n_numbers, bool *ret_is_new)
{
	const struct packer *packed = &encoder->packed;
	struct encoder_layout *layout;

	HASH_FIND_STR(*table, id, layout);
	*ret_is_new = !layout || layout->size != packed->size ||
		      memcmp(layout->bytes, packed->bytes, packed->size) != 0;
	if (!*ret_is_new)
		return layout;
	if (layout)
		forget_layout(table, layout);

	layout = xcalloc(1, sizeof(*layout) + n_numbers * sizeof(*layout->memory));
	layout->id = xstrdup(id);
	layout->index = encoder->n_layouts++;
	layout->size = packed->size;
	layout->bytes = memcpy(xmalloc(packed->size + 1), packed->bytes, packed->size);
	HASH_ADD_KEYPTR(hh, *table, layout->id, strlen(id), layout);
	put_packed(encoder, &encoder->new_layouts);
	return layout;
}

/* The CPU time at the window's start. A cgroup has some from before its counting began. */
static uint64_t earlier_cpu_ns(const Cgperf__V1__Container *message)
{
	uint64_t used_ns = llround(message->cpus * (double)message->window_ns);

	return message->usage ? saturating_sub(message->usage->cpu_ns, used_ns) : 0;
}

void encoder_add(struct encoder *encoder, Cgperf__V1__Container *message)
{
	uint64_t values[ROW_MAX_NUMBERS], masks[ROW_MAX_NUMBERS / 64] = {};
	struct row_number numbers[ROW_MAX_NUMBERS];
	int n = row_list_numbers(message, numbers);
	struct encoder_layout **table = &encoder->layouts[row_is_light(message)], *layout;
	uint64_t earlier_ns = earlier_cpu_ns(message);
	bool is_whole_life = true, is_new;

	assert(n >= 0);
	for (size_t i = 0; i < message->n_counters; i++)
		is_whole_life &= message->counters[i]->delta == message->counters[i]->total;
	if (message->runqueue)
		put_shares(encoder, message->runqueue, message->window_ns);
	remove_derived(message);
	for (int i = 0; i < n; i++)
		values[i] = TAKE(*numbers[i].value, 0);
	pack(encoder, &message->base);
	layout = find_layout(encoder, table, message->id ?: "", n, &is_new);
	put(encoder, ENCODER_ROWS,
	    (int64_t)(layout->index - TAKE(encoder->last_layout, layout->index)));
	if (is_new)
		put(encoder, ENCODER_EXACT, (is_whole_life ? 1 : -1) * (int64_t)message->window_ns);
	if (is_new && is_whole_life && message->window_ns > 0)
		put(encoder, ENCODER_EXACT, (int64_t)earlier_ns);

	for (int i = 0; i < n; i++) {
		enum row_precision precision = row_precision_in(&numbers[i], is_new);
		int64_t code = row_encode(&layout->memory[i], precision, values[i]);

		if (code == 0)
			continue;
		row_decode(&layout->memory[i], precision, code);
		put(encoder, precision == ROW_EXACT ? ENCODER_EXACT : ENCODER_ROUNDED, code);
		masks[i / 64] |= BIT(i % 64);
	}
	for (int i = 0; i * 64 < n; i++)
		put(encoder, ENCODER_MASKS, (int64_t)(TAKE(layout->masks[i], masks[i]) ^ masks[i]));
	if (message->exited)
		forget_container(encoder, message->id ?: "");
}

#define TAKE_LIST(record, field, list) \
	((record)->field = (list).items, (record)->n_##field = TAKE((list).n, 0))

void encoder_finish(struct encoder *encoder, Cgperf__V1__ArchiveRecord record, struct packer *out)
{
	if (!TAKE(encoder->has_begun, true))
		PROTO_SET(&record, version, SEGMENT_VERSION);
	TAKE_LIST(&record, layouts, encoder->new_layouts);
	TAKE_LIST(&record, causes, encoder->new_causes);
	TAKE_LIST(&record, rows, encoder->columns[ENCODER_ROWS]);
	TAKE_LIST(&record, masks, encoder->columns[ENCODER_MASKS]);
	TAKE_LIST(&record, exact, encoder->columns[ENCODER_EXACT]);
	TAKE_LIST(&record, rounded, encoder->columns[ENCODER_ROUNDED]);
	TAKE_LIST(&record, shares, encoder->columns[ENCODER_SHARES]);
	segment_frame(&record, out);
	encoder->last_layout = 0;
	arena_done(&encoder->arena);
}

void encoder_done(struct encoder *encoder)
{
	struct encoder_cause *cause = encoder->causes;

	for (size_t i = 0; i < ARRAY_SIZE(encoder->layouts); i++)
		while (encoder->layouts[i])
			forget_layout(&encoder->layouts[i], encoder->layouts[i]);
	HASH_CLEAR(hh, encoder->causes);
	while (cause)
		free(TAKE(cause, cause->hh.next));
	for (size_t i = 0; i < ENCODER_COLUMNS; i++)
		free(encoder->columns[i].items);
	free(encoder->new_layouts.items);
	free(encoder->new_causes.items);
	arena_done(&encoder->arena);
	packer_done(&encoder->packed);
	*encoder = (struct encoder){};
}
