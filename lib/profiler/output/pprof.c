/* SPDX-License-Identifier: MIT */
/*
 * Writes the pprof format, whose parts refer to each other by id and to strings by index. Packed
 * protobuf messages merge when they are joined, so each part is written as a Profile of its own.
 */
#include <inttypes.h>

#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/pprof.pb-c.h"
#include "lib/util/escape.h"

/* Makes a message, of which the fields that are not given are absent. */
#define MESSAGE(Type, type, ...) \
	(&(Pprof__##Type){ PROTOBUF_C_MESSAGE_INIT(&pprof__##type##__descriptor), __VA_ARGS__ })
#define PROFILE(...) MESSAGE(Profile, profile, __VA_ARGS__)

struct pprof_writer {
	FILE *stream;
	struct intern_entry *strings, *mappings, *functions, *samples;
	struct calltree names; /* names frames as the other formats do */
	struct arena arena;
};

/* The samples of one thread with one stack, which are written as one. */
struct pprof_merged_sample {
	const struct profile_sample *first;
	int64_t values[2]; /* their number, and the sum of their periods */
};

static void write_part(struct pprof_writer *writer, const Pprof__Profile *part)
{
	CLEANUP(freep) uint8_t *packed = xmalloc(pprof__profile__get_packed_size(part));

	fwrite_unlocked(packed, 1, pprof__profile__pack(part, packed), writer->stream);
}

/* Returns a string's index. It is made valid UTF-8, or some readers would refuse the whole file. */
static uint64_t add_string(struct pprof_writer *writer, const char *text)
{
	CLEANUP(freep) char *valid = escape_leniently(text ?: "");
	bool is_new;
	size_t index =
		intern(&writer->strings, &writer->arena, valid, strlen(valid), 0, &is_new)->index;

	if (is_new)
		write_part(writer, PROFILE(.n_strings = 1, .strings = &valid));
	return index;
}

/*
 * Addresses count from the start of their binary, so a mapping starts at 0. It ends after the
 * highest address, so it is written last. Returns its id.
 */
static uint64_t add_mapping(struct pprof_writer *writer, const struct profile_frame *frame)
{
	const uint64_t key[] = { add_string(writer,
					    frame->kernel ? PROFILE_KERNEL_BINARY : frame->binary),
				 add_string(writer, frame->kernel ? NULL : frame->build_id) };
	struct intern_entry *entry = intern(&writer->mappings, &writer->arena, key, sizeof(key),
					    sizeof(Pprof__Mapping), NULL);
	Pprof__Mapping *mapping = entry->value;

	*mapping = *MESSAGE(Mapping, mapping, .id = entry->index + 1, .path = key[0],
			    .build_id = key[1], .symbolized = true,
			    .end = max_u64(mapping->end, frame->address + 1));
	return mapping->id;
}

static uint64_t add_function(struct pprof_writer *writer, const struct profile_frame *frame)
{
	const char *name = ALLOC_CHECK(calltree_add_frame(&writer->names, frame))->name;
	const uint64_t key[] = { add_string(writer, name), add_string(writer, frame->symbol) };
	bool is_new;
	uint64_t id =
		intern(&writer->functions, &writer->arena, key, sizeof(key), 0, &is_new)->index + 1;
	Pprof__Function *function =
		MESSAGE(Function, function, .id = id, .name = key[0], .symbol = key[1]);

	if (is_new)
		write_part(writer, PROFILE(.n_functions = 1, .functions = &function));
	return id;
}

static void write_location(struct pprof_writer *writer, const struct profile_frame *frame)
{
	Pprof__Line *line = MESSAGE(Line, line, .function_id = add_function(writer, frame));
	Pprof__Location *location =
		MESSAGE(Location, location, .id = frame->index + 1,
			.mapping_id = add_mapping(writer, frame), .address = frame->address,
			.n_lines = 1, .lines = &line);

	write_part(writer, PROFILE(.n_locations = 1, .locations = &location));
}

static void merge_sample(struct pprof_writer *writer, const struct profile_sample *sample)
{
	const uint64_t key[] = { sample->stack->index, (uintptr_t)sample->thread, sample->pid,
				 sample->tid };
	struct pprof_merged_sample *merged =
		intern(&writer->samples, &writer->arena, key, sizeof(key), sizeof(*merged), NULL)
			->value;

	merged->first = merged->first ?: sample;
	merged->values[0]++;
	merged->values[1] += (int64_t)sample->period;
}

static void write_sample(struct pprof_writer *writer, struct pprof_merged_sample *merged)
{
	const struct profile_sample *first = merged->first;
	size_t n = first->stack->n_frames;
	CLEANUP(freep) uint64_t *ids = xcalloc(n, sizeof(*ids));
	uint64_t thread = add_string(writer, first->thread ?: PROFILE_UNNAMED_THREAD);
	Pprof__Label *labels[] = {
		MESSAGE(Label, label, .key = add_string(writer, PPROF_THREAD_LABEL),
			.text = thread),
		MESSAGE(Label, label, .key = add_string(writer, "pid"), .number = first->pid),
		MESSAGE(Label, label, .key = add_string(writer, "tid"), .number = first->tid),
	};
	Pprof__Sample *sample =
		MESSAGE(Sample, sample, .n_location_ids = n, .location_ids = ids,
			.n_values = ARRAY_SIZE(merged->values), .values = merged->values,
			.n_labels = ARRAY_SIZE(labels), .labels = labels);

	for (size_t i = 0; i < n; i++)
		ids[i] = first->stack->frames[i]->index + 1;
	write_part(writer, PROFILE(.n_samples = 1, .samples = &sample));
}

static void write_header(struct pprof_writer *writer, const struct profile *profile,
			 uint64_t period)
{
	/* The clocks count nanoseconds, and pprof's readers know that measure as "cpu". */
	bool is_clock =
		profile_event_is_time(profile->event) && strcasestr(profile->event, "clock");
	uint64_t count = add_string(writer, "count");
	uint64_t event = add_string(writer, is_clock ? PPROF_CLOCK : profile->event);
	uint64_t unit = is_clock ? add_string(writer, "nanoseconds") : count;
	Pprof__Measure *measures[] = {
		MESSAGE(Measure, measure, .name = add_string(writer, PPROF_SAMPLES), .unit = count),
		MESSAGE(Measure, measure, .name = event, .unit = unit),
	};
	CLEANUP(freep)
	char *text = xasprintf("%s%s%" PRIu64 " samples lost, %" PRIu64 " truncated",
			       profile->target ?: "", profile->target ? ": " : "", profile->n_lost,
			       profile->n_truncated);
	uint64_t comment = add_string(writer, text);

	write_part(writer,
		   PROFILE(.n_measures = ARRAY_SIZE(measures), .measures = measures,
			   .period_measure = measures[1], .period = period,
			   .start_ns = profile->start_ns, .duration_ns = profile->duration_ns,
			   .n_comments = 1, .comments = &comment));
}

void pprof_write(const struct profile *profile, FILE *stream)
{
	struct pprof_writer writer = { stream };
	uint64_t periods = 0;

	for (size_t i = 0; i < profile->n_samples; i++) {
		merge_sample(&writer, &profile->samples[i]);
		periods += profile->samples[i].period;
	}

	/* The format requires the first string to be empty. */
	add_string(&writer, "");
	write_header(&writer, profile, periods / max_u64(profile->n_samples, 1));
	for (struct intern_entry *entry = profile->frames; entry; entry = entry->hh.next)
		write_location(&writer, entry->value);
	for (struct intern_entry *entry = writer.samples; entry; entry = entry->hh.next)
		write_sample(&writer, entry->value);
	for (struct intern_entry *entry = writer.mappings; entry; entry = entry->hh.next) {
		Pprof__Mapping *mapping = entry->value;

		write_part(&writer, PROFILE(.n_mappings = 1, .mappings = &mapping));
	}
	calltree_done(&writer.names);
	arena_done(&writer.arena);
}
