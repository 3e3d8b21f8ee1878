/* SPDX-License-Identifier: MIT */
/* The text of `perf script`, in the dialect that FlameScope, FlameGraph and speedscope all read. */
#include <inttypes.h>

#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/spelling.h"
#include "lib/util/clock.h"

#define MAX_FRAMES 256
#define OMISSION "\t0 [frames omitted] (" PROFILE_UNKNOWN_FUNCTION ")\n"

struct stacks_writer {
	const struct profile *profile;
	FILE *stream;
	const char *event;
	const char **lines; /* by the index of a frame */
	struct intern_entry *threads;
	struct arena arena;
};

static void writer_done(struct stacks_writer *writer)
{
	intern_done(&writer->threads);
	arena_done(&writer->arena);
}

static const char *line_of(struct arena *arena, const struct profile_frame *frame)
{
	const char *name = frame->function ?: frame->symbol;
	const char *binary = frame->kernel ? PROFILE_KERNEL_BINARY :
			     frame->binary ?:
					     PROFILE_UNKNOWN_FUNCTION;
	char offset[sizeof("+0x") + 16] = "";
	CLEANUP(freep) char *line = NULL;

	if (name)
		snprintf(offset, sizeof(offset), "+0x%" PRIx64, frame->offset);
	name = spell(arena, name ?: PROFILE_UNKNOWN_FUNCTION, SPELL_STACKS_FUNCTION);
	binary = spell(arena, binary, SPELL_STACKS_WORD);
	if (!name || !binary ||
	    asprintf(&line, "\t%" PRIx64 " %s%s (%s)\n", frame->address, name, offset, binary) < 0)
		return line = NULL;
	return arena_strdup(arena, line);
}

static int prepare(struct stacks_writer *writer)
{
	const struct profile *profile = writer->profile;
	CLEANUP(freep) const struct profile_frame **frames = profile_frames(profile);

	writer->event = spell(&writer->arena, profile->event, SPELL_STACKS_WORD);
	writer->lines = arena_alloc(&writer->arena, profile->n_frames, sizeof(*writer->lines));
	if (!frames || !writer->event || !writer->lines)
		return -ENOMEM;

	for (size_t i = 0; i < profile->n_frames; i++)
		if (!(writer->lines[i] = line_of(&writer->arena, frames[i])))
			return -ENOMEM;
	return 0;
}

static const char *thread_of(struct stacks_writer *writer, const char *name)
{
	struct intern_entry *entry =
		intern(&writer->threads, &writer->arena, &name, sizeof(name), sizeof(name), NULL);
	const char **spelled = entry ? entry->value : NULL;

	if (spelled && !*spelled)
		*spelled =
			spell(&writer->arena, name ?: PROFILE_UNNAMED_THREAD, SPELL_STACKS_THREAD);
	return spelled ? *spelled : NULL;
}

static int write_comments(struct stacks_writer *writer)
{
	const struct profile *profile = writer->profile;
	const char *target =
		profile->target && *profile->target ? profile->target : PROFILE_UNKNOWN_FUNCTION;
	time_t start = (time_t)(profile->start_ns / NS_PER_S);
	char date[32] = "";
	struct tm parts;

	target = spell(&writer->arena, target, SPELL_STACKS_WORD);
	if (!target)
		return -ENOMEM;
	if (gmtime_r(&start, &parts))
		strftime(date, sizeof(date), "%FT%TZ", &parts);

	fprintf(writer->stream,
		"# cgperf " PACKAGE_VERSION "\n# target %s\n# event %s\n# start %s\n"
		"# seconds %.3f\n# samples %zu\n# lost %" PRIu64 "\n# truncated %" PRIu64 "\n",
		target, writer->event, date, (double)profile->duration_ns / NS_PER_S,
		profile->n_samples, profile->n_lost, profile->n_truncated);
	return 0;
}

/* A stack that is too deep loses its middle, so that it still leads from main to the leaf. */
static void write_frames(const struct stacks_writer *writer, const struct profile_stack *stack)
{
	for (size_t i = 0; i < stack->n_frames; i++) {
		if (i == MAX_FRAMES / 2 && stack->n_frames > MAX_FRAMES) {
			fputs_unlocked(OMISSION, writer->stream);
			i += stack->n_frames - MAX_FRAMES + 1;
		}
		fputs_unlocked(writer->lines[stack->frames[i]->index], writer->stream);
	}
	fputc_unlocked('\n', writer->stream);
}

static int compare_times(const void *first, const void *second)
{
	const struct profile_sample *const *a = first, *const *b = second;

	if ((*a)->time_ns != (*b)->time_ns)
		return (*a)->time_ns < (*b)->time_ns ? -1 : 1;
	return (*a > *b) - (*a < *b);
}

int stacks_write(const struct profile *profile, FILE *stream)
{
	CLEANUP(writer_done) struct stacks_writer writer = { profile, stream };
	const struct profile_sample **order =
		arena_alloc(&writer.arena, profile->n_samples, sizeof(*order));
	bool is_time = profile_event_is_time(profile->event);
	const uint64_t us_per_s = NS_PER_S / NS_PER_US;

	if (!order || prepare(&writer) < 0 || write_comments(&writer) < 0)
		return -ENOMEM;

	for (size_t i = 0; i < profile->n_samples; i++)
		order[i] = &profile->samples[i];
	qsort(order, profile->n_samples, sizeof(*order), compare_times);

	for (size_t i = 0; i < profile->n_samples; i++) {
		const struct profile_sample *sample = order[i];
		const char *thread = thread_of(&writer, sample->thread);
		uint64_t time_us = sample->time_ns / NS_PER_US;

		if (!thread)
			return -ENOMEM;
		/* FlameScope crashes if the last sample is on a whole second. */
		if (i + 1 == profile->n_samples && time_us % us_per_s == 0)
			time_us++;

		fprintf(stream,
			"%s %" PRIu32 "/%" PRIu32 " [%03" PRIu32 "] %" PRIu64 ".%06" PRIu64
			": %" PRIu64 " %s:\n",
			thread, sample->pid, sample->tid, sample->cpu, time_us / us_per_s,
			time_us % us_per_s, is_time ? 1 : sample->period, writer.event);
		write_frames(&writer, sample->stack);
	}
	return 0;
}
