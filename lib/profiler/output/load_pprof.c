/* SPDX-License-Identifier: MIT */
/* Reads the pprof format, as cgperf and other profilers write it. */
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/input.h"
#include "lib/profiler/output/pprof.pb-c.h"

struct pprof_reader {
	struct profile_input *input;
	Pprof__Profile *message;
	struct intern_entry *mappings, *functions, *locations; /* by id */
	size_t measure;	      /* which of a sample's values is its weight */
	size_t count_measure; /* which is its number of samples, or n_measures */
	bool dangling;	      /* something refers to a part that is missing */
};

/* The functions at an address, the innermost first. */
struct pprof_inline_chain {
	size_t n;
	struct calltree_function *functions[];
};

/* Returns NULL for an empty string. */
static const char *string_at(struct pprof_reader *reader, uint64_t index)
{
	if (index < reader->message->n_strings)
		return *reader->message->strings[index] ? reader->message->strings[index] : NULL;
	reader->dangling = true;
	return NULL;
}

static bool string_is(struct pprof_reader *reader, uint64_t index, const char *text)
{
	return streq(string_at(reader, index) ?: "", text);
}

static void index_by_id(struct pprof_reader *reader, struct intern_entry **table, uint64_t id,
			void *value)
{
	struct intern_entry *entry =
		intern_try(table, &reader->input->scratch, &id, sizeof(id), 0, NULL);

	if (entry)
		entry->value = value;
}

static const void *find_by_id(struct pprof_reader *reader, struct intern_entry *table, uint64_t id)
{
	struct intern_entry *entry;

	HASH_FIND(hh, table, &id, sizeof(id), entry);
	reader->dangling |= !entry;
	return entry ? entry->value : NULL;
}

static void add_location(struct pprof_reader *reader, const Pprof__Location *location)
{
	const Pprof__Mapping *mapping =
		location->mapping_id ? find_by_id(reader, reader->mappings, location->mapping_id) :
				       NULL;
	struct profile_frame frame = { .binary =
					       mapping ? string_at(reader, mapping->path) : NULL };
	size_t n = max_u64(location->n_lines, 1);
	struct pprof_inline_chain *chain =
		arena_try_alloc(&reader->input->scratch, 1, sizeof(*chain) + n * sizeof(void *));

	if (!chain)
		return;
	frame.kernel = frame.binary && profile_binary_is_kernel(frame.binary);

	for (chain->n = 0; chain->n < n; chain->n++) {
		struct calltree_function *added;
		const Pprof__Function *function =
			location->n_lines ? find_by_id(reader, reader->functions,
						       location->lines[chain->n]->function_id) :
					    NULL;

		frame.function = function ? string_at(reader, function->name) : NULL;
		frame.symbol = function ? string_at(reader, function->symbol) : NULL;
		added = calltree_add_frame(reader->input->tree, &frame);
		if (added && chain->n + 1 < n)
			added = calltree_add_function(reader->input->tree, added->name,
						      CALLTREE_INLINED |
							      (frame.kernel ? CALLTREE_KERNEL : 0));
		chain->functions[chain->n] = added;
	}
	index_by_id(reader, &reader->locations, location->id, chain);
}

static void index_parts(struct pprof_reader *reader)
{
	const Pprof__Profile *message = reader->message;

	for (size_t i = 0; i < message->n_mappings; i++)
		index_by_id(reader, &reader->mappings, message->mappings[i]->id,
			    message->mappings[i]);
	for (size_t i = 0; i < message->n_functions; i++)
		index_by_id(reader, &reader->functions, message->functions[i]->id,
			    message->functions[i]);
	for (size_t i = 0; i < message->n_locations; i++)
		add_location(reader, message->locations[i]);
}

/* Chooses the measure that pprof would show. */
static void choose_measure(struct pprof_reader *reader)
{
	const Pprof__Profile *message = reader->message;
	const char *event;

	reader->measure = message->n_measures - 1;
	reader->count_measure = message->n_measures;
	for (size_t i = 0; i < message->n_measures; i++) {
		if (message->default_measure &&
		    message->measures[i]->name == message->default_measure)
			reader->measure = i;
		if (string_is(reader, message->measures[i]->name, PPROF_SAMPLES))
			reader->count_measure = i;
	}

	event = string_at(reader, message->measures[reader->measure]->name) ?: "";
	profile_input_find_event(reader->input, streq(event, PPROF_CLOCK) ? "cpu-clock" : event);
}

static int add_sample(struct pprof_reader *reader, const Pprof__Sample *sample)
{
	struct profile_input *input = reader->input;
	const char *thread = NULL;
	struct calltree_node *node;

	if (sample->n_values != reader->message->n_measures)
		return problem_set(input->why, -EBADMSG,
				   "a sample has too few values, or too many");
	if (sample->values[reader->measure] < 0)
		return problem_set(input->why, -EBADMSG,
				   "a sample is negative, so this is a comparison already");
	if (reader->count_measure < sample->n_values && sample->values[reader->count_measure] > 0)
		input->metadata.events->n_samples += sample->values[reader->count_measure];

	for (size_t i = 0; i < sample->n_labels; i++)
		if (string_is(reader, sample->labels[i]->key, PPROF_THREAD_LABEL))
			thread = string_at(reader, sample->labels[i]->text);
	node = calltree_add_thread(input->tree, thread ?: PROFILE_UNNAMED_THREAD);

	for (size_t i = sample->n_location_ids; i-- > 0;) {
		const struct pprof_inline_chain *chain =
			find_by_id(reader, reader->locations, sample->location_ids[i]);

		for (size_t j = chain ? chain->n : 0; j-- > 0;)
			node = calltree_add_child(input->tree, node, chain->functions[j]);
	}
	return profile_input_count(input, node, sample->values[reader->measure]);
}

int pprof_load(struct profile_input *input)
{
	struct pprof_reader reader = { input };
	ProtobufCAllocator allocator = ARENA_PROTOBUF_ALLOCATOR(&input->scratch);
	struct lines_text file;
	int r = profile_input_peek(input, SIZE_MAX, &file);

	if (r < 0)
		return r;
	reader.message = pprof__profile__unpack(&allocator, file.length, (uint8_t *)file.text);
	if (reader.message)
		index_parts(&reader);
	if (input->scratch.has_failed)
		return profile_input_too_large(input);
	if (!reader.message || reader.message->n_measures == 0)
		return problem_set(input->why, -EBADMSG,
				   "this is neither text nor a whole profile as pprof");

	choose_measure(&reader);
	for (size_t i = 0; r == 0 && i < reader.message->n_samples; i++)
		r = add_sample(&reader, reader.message->samples[i]);
	if (r == 0 && reader.dangling)
		return problem_set(input->why, -EBADMSG,
				   "the profile is damaged: it refers to parts that it lacks");
	return r;
}
