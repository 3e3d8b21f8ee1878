/* SPDX-License-Identifier: MIT */
/*
 * Reads the stacks format, which stacks.c writes and `perf script` prints. A sample lasts until the
 * next header, so blank lines may be lost or added.
 */
#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/input.h"
#include "lib/profiler/output/name_escape.h"
#include "lib/profiler/output/stacks_line.h"

/* This is far deeper than any profiler unwinds, and bounds the array of one sample's frames. */
#define MAX_FRAMES (1 << 20)
/* 64-bit kernels lie above this. */
#define KERNEL_ADDRESSES (UINT64_C(0xff) << 56)

/* What a frame's line says. Most lines have been seen before. */
struct stacks_known_frame {
	struct calltree_function *function;
	uint64_t address;
	bool is_inlined, has_binary;
};

struct stacks_reader {
	struct profile_input *input;
	const struct stacks_layout *layout;
	struct intern_entry *known_frames; /* by line */
	size_t last_line;		   /* the number of the one before, not counting comments */
	bool has_frames, has_names;

	/* The current sample. */
	struct calltree_node *thread; /* NULL if there is none */
	uint64_t period;
	struct stacks_known_frame *frames; /* the leaf first */
	size_t n_frames, capacity;
	struct stacks_known_frame only_frame; /* from its header, or zeroed */
	bool is_whole;			      /* a line that follows the frames has been read */
};

static void reader_done(struct stacks_reader *reader)
{
	free(reader->frames);
}

static bool is_known(const char *name)
{
	return *name && !streq(name, PROFILE_UNKNOWN_FUNCTION);
}

static struct stacks_known_frame know_frame(struct calltree *tree, const struct stacks_frame *line)
{
	CLEANUP(freep) char *function = name_unescape(line->function.start, line->function.length);
	CLEANUP(freep) char *binary = name_unescape(line->binary.start ?: "", line->binary.length);
	struct profile_frame frame = { .function = is_known(function) ? function : NULL,
				       .binary = binary };

	/* A broken chain of frame pointers yields any address, but neither a name nor a binary. */
	frame.kernel = profile_binary_is_kernel(binary) ||
		       (line->address >= KERNEL_ADDRESSES && (frame.function || is_known(binary)) &&
			!streq(binary, "[vsyscall]"));
	return (struct stacks_known_frame){ calltree_add_frame(tree, &frame), line->address,
					    line->is_inlined, line->binary.length > 0 };
}

/*
 * An inlined function has the address of its caller, and counts for that. perf also marks a real
 * frame as inlined if its name in the debug information is not its symbol's.
 */
static bool is_inlined(const struct stacks_reader *reader, size_t i)
{
	return reader->frames[i].is_inlined && i + 1 < reader->n_frames &&
	       reader->frames[i].address == reader->frames[i + 1].address;
}

static void push_frame(struct stacks_reader *reader, const struct stacks_known_frame *frame)
{
	reader->frames = xgrow_zeroed(reader->frames, &reader->capacity, reader->n_frames + 1,
				      sizeof(*frame));
	reader->frames[reader->n_frames++] = *frame;
}

static int end_sample(struct stacks_reader *reader)
{
	struct calltree *tree = reader->input->tree;
	struct calltree_node *node = TAKE_PTR(reader->thread);
	bool in_kernel = false;

	if (!node)
		return 0;
	if (reader->n_frames == 0 && reader->only_frame.function)
		push_frame(reader, &reader->only_frame);
	reader->has_frames |= reader->n_frames > 0;

	for (size_t i = reader->n_frames; i-- > 0;) {
		struct calltree_function *function = reader->frames[i].function;

		/* The kernel calls only itself, and so this finds the frames of its modules. */
		if (in_kernel && !function->kernel)
			function = calltree_add_function(tree, function->name, CALLTREE_KERNEL);
		in_kernel |= reader->frames[i].function->kernel;
		if (!is_inlined(reader, i))
			node = calltree_add_child(tree, node, function);
	}
	return profile_input_count(reader->input, node, reader->period);
}

static int begin_sample(struct stacks_reader *reader, const struct stacks_header *header)
{
	struct profile_input *input = reader->input;
	CLEANUP(freep) char *thread = name_unescape(header->thread.start, header->thread.length);
	CLEANUP(freep) char *name = name_unescape(header->event.start ?: "", header->event.length);
	struct profile_event *event;
	struct stacks_frame frame;
	int r = end_sample(reader);

	reader->is_whole = header->is_record;
	if (r < 0 || header->is_record)
		return r;
	event = profile_input_find_event(input, name);
	if (!event)
		return profile_input_bad_line(input,
					      "more than " STRINGIFY(PROFILE_MAX_EVENTS) " events");
	/* A period and a count of one must not be added up, so an event's first sample decides. */
	if (header->has_period && (event->n_samples == 0 || event->period > 0))
		event->period = max_u64(header->period, 1);
	event->n_samples++;

	reader->period = max_u64(event->period, 1);
	reader->n_frames = 0;
	reader->only_frame = (struct stacks_known_frame){};
	if (stacks_line_last_frame(header, &frame)) {
		reader->only_frame = know_frame(input->tree, &frame);
		reader->is_whole = true;
	}
	reader->thread =
		profile_input_add_thread(input, event, *thread ? thread : PROFILE_UNNAMED_THREAD);
	return reader->thread && !input->tree->arena.has_failed ? 0 :
								  profile_input_too_large(input);
}

static int add_frame(struct stacks_reader *reader, const struct stacks_known_frame *frame)
{
	struct profile_input *input = reader->input;
	int r = 0;

	if (reader->layout->lacks_headers && (reader->is_whole || !reader->thread))
		r = begin_sample(reader, &(struct stacks_header){ .thread.start = "", .rest = "" });
	if (r < 0)
		return r;
	/* Its header may have been taken for a comment. */
	if (!reader->thread || (reader->is_whole && input->n_lines > reader->last_line + 1))
		return profile_input_bad_line(input, "a frame that belongs to no sample");
	if (input->metadata.is_unfinished && !frame->has_binary && reader->known_frames->hh.next)
		return profile_input_bad_line(input, "the file is cut short within a frame");
	if (!frame->function || reader->n_frames == MAX_FRAMES)
		return profile_input_too_large(input);
	push_frame(reader, frame);
	reader->is_whole = false;
	return 0;
}

static int add_new_frame(struct stacks_reader *reader, const struct stacks_frame *frame)
{
	struct profile_input *input = reader->input;
	struct intern_entry *entry =
		intern_try(&reader->known_frames, &input->scratch, input->line, strlen(input->line),
			   sizeof(struct stacks_known_frame), NULL);

	if (!entry)
		return profile_input_too_large(input);
	reader->has_names |= frame->function.length > 0;
	*(struct stacks_known_frame *)entry->value = know_frame(input->tree, frame);
	return add_frame(reader, entry->value);
}

/* perf indents a frame with a tab. Without that, an id or a period could pass for an address. */
static bool is_frame(const struct stacks_reader *reader, const struct stacks_header *header,
		     const struct stacks_frame *frame)
{
	const char *line = reader->input->line;
	struct stacks_frame last;

	/* Node's "LazyCompile: app.js:1" can pass for an event, but no frame follows that. */
	if (*line == '\t' || (frame->binary.length > 0 && !header->has_time &&
			      !(header->event.length > 0 && stacks_line_last_frame(header, &last))))
		return true;
	if (*line != ' ' || header->is_certain)
		return false;
	if (frame->function.length == 0)
		return !reader->has_names && !reader->is_whole && reader->thread;
	return frame->function.start[strspn(frame->function.start, "0123456789[] ")] != '\0';
}

/* Takes what -F can add after a frame or a stack: source lines, instructions and registers. */
static void take_addition(struct stacks_reader *reader)
{
	const char *mark = strrchr(reader->input->line, ' ');

	if (mark && streq(mark, " (inlined)") && reader->n_frames > 0)
		reader->frames[reader->n_frames - 1].is_inlined = true;
	reader->is_whole |= !skip_prefix(reader->input->line, "  ");
}

static int take_line(struct stacks_reader *reader)
{
	const char *line = reader->input->line;
	struct stacks_header header;
	struct stacks_frame frame;
	struct intern_entry *seen;
	bool may_be_bare;

	HASH_FIND(hh, reader->known_frames, line, strlen(line), seen);
	if (seen)
		return add_frame(reader, seen->value);

	header = stacks_line_header(line, reader->layout->lacks_periods);
	if (stacks_line_frame(line, &frame) && is_frame(reader, &header, &frame))
		return add_new_frame(reader, &frame);
	if (*line == '\t' && !header.has_time)
		return profile_input_bad_line(reader->input, "expected an address and a function");

	may_be_bare = reader->layout->has_bare_headers && (*line != ' ' || reader->is_whole);
	if (*line != '|' && (header.is_certain || may_be_bare))
		return begin_sample(reader, &header);
	if (*line != '|' && *line != ' ')
		return profile_input_bad_line(reader->input,
					      "expected a sample's first line, or a frame");
	take_addition(reader);
	return 0;
}

int stacks_load(struct profile_input *input, const struct stacks_layout *layout)
{
	CLEANUP(reader_done) struct stacks_reader reader = { input, layout, .is_whole = true };
	int r;

	while ((r = profile_input_next_line(input)) == 0 && input->line) {
		reader.is_whole |= !*input->line;
		if (*input->line && (r = take_line(&reader)) < 0)
			return r;
		reader.last_line = input->n_lines;
	}
	r = r ?: end_sample(&reader);
	if (r == 0 && !reader.is_whole && !reader.has_frames)
		return problem_set(input->why, -EBADMSG,
				   "the samples have no stacks; perf record needs -g");
	input->metadata.is_unfinished |= !reader.is_whole;
	return r;
}
