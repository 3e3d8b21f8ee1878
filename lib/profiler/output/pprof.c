/* SPDX-License-Identifier: MIT */
/* Writes the pprof format. Its messages refer to each other by id, and to strings by index. */
#include <inttypes.h>

#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/pprof.pb-c.h"
#include "lib/util/escape.h"

/* Sets an optional field. */
#define SET(message, field, value) ((message)->has_##field = true, (message)->field = (value))

enum {
	VALUE_SAMPLES,
	VALUE_EVENT,
	N_VALUES
};
enum {
	LABEL_THREAD,
	LABEL_PID,
	LABEL_TID,
	N_LABELS
};

/* Messages with the parts that they point to. */
struct pprof_location {
	Pprof__Location message;
	Pprof__Line line, *lines[1];
};

struct pprof_sample {
	Pprof__Sample message;
	int64_t values[N_VALUES];
	Pprof__Label label[N_LABELS], *labels[N_LABELS];
};

struct pprof_builder {
	struct intern_entry *strings, *mappings, *functions, *locations, *samples;
	struct calltree names; /* names frames as the other formats do */
	struct arena arena;
};

static void builder_done(struct pprof_builder *builder)
{
	intern_done(&builder->strings);
	intern_done(&builder->mappings);
	intern_done(&builder->functions);
	intern_done(&builder->locations);
	intern_done(&builder->samples);
	calltree_done(&builder->names);
	arena_done(&builder->arena);
}

/* Returns a string's index. It is made valid UTF-8, or some readers would refuse the whole file. */
static uint64_t add_string(struct pprof_builder *builder, const char *text)
{
	CLEANUP(freep) char *valid = escape_leniently(text ?: "");
	struct intern_entry *entry = intern_string(&builder->strings, &builder->arena, valid);

	entry->value = (void *)entry->key;
	return entry->index;
}

/* Addresses count from the start of their binary, so every mapping starts at 0. */
static Pprof__Mapping *add_mapping(struct pprof_builder *builder, const struct profile_frame *frame)
{
	const uint64_t key[] = { add_string(builder,
					    frame->kernel ? PROFILE_KERNEL_BINARY : frame->binary),
				 add_string(builder, frame->kernel ? NULL : frame->build_id) };
	bool is_new;
	struct intern_entry *entry = intern(&builder->mappings, &builder->arena, key, sizeof(key),
					    sizeof(Pprof__Mapping), &is_new);
	Pprof__Mapping *mapping = entry->value;

	if (is_new) {
		pprof__mapping__init(mapping);
		SET(mapping, id, entry->index + 1);
		SET(mapping, path, key[0]);
		SET(mapping, build_id, key[1]);
		SET(mapping, symbolized, true);
	}
	SET(mapping, end, max_u64(mapping->end, frame->address + 1));
	return mapping;
}

static Pprof__Function *add_function(struct pprof_builder *builder,
				     const struct profile_frame *frame)
{
	const char *name = ALLOC_CHECK(calltree_add_frame(&builder->names, frame))->name;
	const uint64_t key[] = { add_string(builder, name), add_string(builder, frame->symbol) };
	struct intern_entry *entry = intern(&builder->functions, &builder->arena, key, sizeof(key),
					    sizeof(Pprof__Function), NULL);
	Pprof__Function *function = entry->value;

	pprof__function__init(function);
	SET(function, id, entry->index + 1);
	SET(function, name, key[0]);
	SET(function, symbol, key[1]);
	return function;
}

static void add_location(struct pprof_builder *builder, const struct profile_frame *frame)
{
	const Pprof__Mapping *mapping = add_mapping(builder, frame);
	const Pprof__Function *function = add_function(builder, frame);
	struct intern_entry *entry = intern(&builder->locations, &builder->arena, &frame,
					    sizeof(frame), sizeof(struct pprof_location), NULL);
	struct pprof_location *location = entry->value;

	*location = (struct pprof_location){ PPROF__LOCATION__INIT,
					     PPROF__LINE__INIT,
					     { &location->line } };
	SET(&location->line, function_id, function->id);
	SET(&location->message, id, frame->index + 1);
	SET(&location->message, mapping_id, mapping->id);
	SET(&location->message, address, frame->address);
	location->message.lines = location->lines;
	location->message.n_lines = 1;
}

static void sample_init(struct pprof_builder *builder, const struct profile_sample *from,
			struct pprof_sample *sample)
{
	static const char *const keys[N_LABELS] = { PPROF_THREAD_LABEL, "pid", "tid" };
	Pprof__Sample *message = &sample->message;

	pprof__sample__init(message);
	message->location_ids =
		arena_alloc(&builder->arena, from->stack->n_frames, sizeof(uint64_t));
	for (size_t i = 0; i < from->stack->n_frames; i++)
		message->location_ids[message->n_location_ids++] =
			from->stack->frames[i]->index + 1;

	for (size_t i = 0; i < N_LABELS; i++) {
		pprof__label__init(sample->labels[i] = &sample->label[i]);
		SET(&sample->label[i], key, add_string(builder, keys[i]));
	}
	SET(&sample->label[LABEL_THREAD], text,
	    add_string(builder, from->thread ?: PROFILE_UNNAMED_THREAD));
	SET(&sample->label[LABEL_PID], number, from->pid);
	SET(&sample->label[LABEL_TID], number, from->tid);

	message->labels = sample->labels;
	message->n_labels = N_LABELS;
	message->values = sample->values;
	message->n_values = N_VALUES;
}

/* The samples of one thread with one stack are merged. */
static void add_sample(struct pprof_builder *builder, const struct profile_sample *from)
{
	const uint64_t key[] = { from->stack->index, (uintptr_t)from->thread, from->pid,
				 from->tid };
	bool is_new;
	struct pprof_sample *sample = intern(&builder->samples, &builder->arena, key, sizeof(key),
					     sizeof(*sample), &is_new)
					      ->value;

	if (is_new)
		sample_init(builder, from, sample);
	sample->values[VALUE_SAMPLES]++;
	sample->values[VALUE_EVENT] += (int64_t)from->period;
}

/* Returns the values of a table as the array that a repeated field needs. */
static void *list_of(struct pprof_builder *builder, struct intern_entry *table, size_t *ret_n)
{
	void **list = arena_alloc(&builder->arena, HASH_COUNT(table), sizeof(*list));

	*ret_n = HASH_COUNT(table);
	for (struct intern_entry *entry = table; entry; entry = entry->hh.next)
		list[entry->index] = entry->value;
	return list;
}

static Pprof__Measure measure_of(struct pprof_builder *builder, const char *name, const char *unit)
{
	Pprof__Measure measure = PPROF__MEASURE__INIT;

	SET(&measure, name, add_string(builder, name));
	SET(&measure, unit, add_string(builder, unit));
	return measure;
}

static uint64_t add_comment(struct pprof_builder *builder, const struct profile *profile)
{
	char text[1024];

	snprintf(text, sizeof(text), "%.900s%s%" PRIu64 " samples lost, %" PRIu64 " truncated",
		 profile->target ?: "", profile->target ? ": " : "", profile->n_lost,
		 profile->n_truncated);
	return add_string(builder, text);
}

static void pack(struct pprof_builder *builder, const struct profile *profile, uint64_t period,
		 FILE *stream)
{
	/* The clocks count nanoseconds, and pprof's readers know that measure as "cpu". */
	bool is_clock =
		profile_event_is_time(profile->event) && strcasestr(profile->event, "clock");
	Pprof__Measure samples = measure_of(builder, PPROF_SAMPLES, "count");
	Pprof__Measure event = is_clock ? measure_of(builder, PPROF_CLOCK, "nanoseconds") :
					  measure_of(builder, profile->event, "count");
	Pprof__Measure *measures[N_VALUES] = { &samples, &event };
	Pprof__Profile message = PPROF__PROFILE__INIT;
	uint64_t comment = add_comment(builder, profile);
	uint8_t *packed;

	message.measures = measures;
	message.n_measures = N_VALUES;
	message.period_measure = &event;
	message.comments = &comment;
	message.n_comments = 1;
	SET(&message, period, period);
	SET(&message, start_ns, profile->start_ns);
	SET(&message, duration_ns, profile->duration_ns);

	message.samples = list_of(builder, builder->samples, &message.n_samples);
	message.mappings = list_of(builder, builder->mappings, &message.n_mappings);
	message.locations = list_of(builder, builder->locations, &message.n_locations);
	message.functions = list_of(builder, builder->functions, &message.n_functions);
	message.strings = list_of(builder, builder->strings, &message.n_strings);

	packed = arena_alloc(&builder->arena, 1, pprof__profile__get_packed_size(&message));
	fwrite(packed, 1, pprof__profile__pack(&message, packed), stream);
}

void pprof_write(const struct profile *profile, FILE *stream)
{
	CLEANUP(builder_done) struct pprof_builder builder = {};
	uint64_t periods = 0;

	/* The format requires the first string to be empty. */
	add_string(&builder, "");
	for (struct intern_entry *entry = profile->frames; entry; entry = entry->hh.next)
		add_location(&builder, entry->value);
	for (size_t i = 0; i < profile->n_samples; i++) {
		add_sample(&builder, &profile->samples[i]);
		periods += profile->samples[i].period;
	}
	pack(&builder, profile, periods / max_u64(profile->n_samples, 1), stream);
}
