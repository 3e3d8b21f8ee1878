/* SPDX-License-Identifier: MIT */
/* Writes `perf script` text, in the dialect that FlameScope, FlameGraph and speedscope all read. */
#include <inttypes.h>

#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/name_escape.h"
#include "lib/util/clock.h"

/* A deeper stack loses its middle, so that it still leads from main to the leaf. */
#define MAX_FRAMES 256
#define OMISSION "\t0 [frames omitted] (" PROFILE_UNKNOWN_FUNCTION ")\n"

static const char *format_frame(struct arena *arena, const struct profile_frame *frame)
{
	const char *name = frame->function ?: frame->symbol;
	const char *binary = frame->kernel ? PROFILE_KERNEL_BINARY : frame->binary;
	char offset[sizeof("+0x") + 16] = "";
	CLEANUP(freep) char *line = NULL;

	if (name)
		snprintf(offset, sizeof(offset), "+0x%" PRIx64, frame->offset);
	name = name_escape(arena, name ?: PROFILE_UNKNOWN_FUNCTION, NAME_ESCAPE_STACKS_FUNCTION);
	binary = name_escape(arena, binary ?: PROFILE_UNKNOWN_FUNCTION, NAME_ESCAPE_STACKS_WORD);
	line = xasprintf("\t%" PRIx64 " %s%s (%s)\n", frame->address, name, offset, binary);
	return arena_strdup(arena, line);
}

/* The table caches the escaped names by the address of the profile's own. */
static const char *escape_thread(struct intern_entry **table, struct arena *arena, const char *name)
{
	struct intern_entry *entry = intern(table, arena, &name, sizeof(name), 0, NULL);

	if (!entry->value)
		entry->value = name_escape(arena, name ?: PROFILE_UNNAMED_THREAD,
					   NAME_ESCAPE_STACKS_THREAD);
	return entry->value;
}

static void write_comments(const struct profile *profile, const char *event, struct arena *arena,
			   FILE *stream)
{
	const char *target =
		profile->target && *profile->target ? profile->target : PROFILE_UNKNOWN_FUNCTION;
	time_t start = (time_t)(profile->start_ns / NS_PER_S);
	char date[32] = "";
	struct tm parts;

	target = name_escape(arena, target, NAME_ESCAPE_STACKS_WORD);
	if (gmtime_r(&start, &parts))
		strftime(date, sizeof(date), "%FT%TZ", &parts);

	fprintf(stream,
		"# cgperf " PACKAGE_VERSION "\n# target %s\n# event %s\n# start %s\n"
		"# seconds %.3f\n# samples %zu\n# lost %" PRIu64 "\n# truncated %" PRIu64 "\n",
		target, event, date, (double)profile->duration_ns / NS_PER_S, profile->n_samples,
		profile->n_lost, profile->n_truncated);
}

/* `lines` has the text of each frame, by the frame's index. */
static void write_frames(const struct profile_stack *stack, const char *const *lines, FILE *stream)
{
	for (size_t i = 0; i < stack->n_frames; i++) {
		if (i == MAX_FRAMES / 2 && stack->n_frames > MAX_FRAMES) {
			fputs_unlocked(OMISSION, stream);
			i += stack->n_frames - MAX_FRAMES + 1;
		}
		fputs_unlocked(lines[stack->frames[i]->index], stream);
	}
	fputc_unlocked('\n', stream);
}

void stacks_write(const struct profile *profile, FILE *stream)
{
	CLEANUP(arena_done) struct arena arena = {};
	struct intern_entry *threads = NULL;
	const char **lines = arena_alloc(&arena, profile->n_frames, sizeof(*lines));
	const char *event = name_escape(&arena, profile->event, NAME_ESCAPE_STACKS_WORD);
	bool is_time = profile_event_is_time(profile->event);
	const uint64_t us_per_s = NS_PER_S / NS_PER_US;

	write_comments(profile, event, &arena, stream);
	for (struct intern_entry *entry = profile->frames; entry; entry = entry->hh.next)
		lines[entry->index] = format_frame(&arena, entry->value);

	for (size_t i = 0; i < profile->n_samples; i++) {
		const struct profile_sample *sample = &profile->samples[i];
		const char *thread = escape_thread(&threads, &arena, sample->thread);
		uint64_t time_us = sample->time_ns / NS_PER_US;

		/* FlameScope crashes if the last sample is on a whole second. */
		if (i + 1 == profile->n_samples && time_us % us_per_s == 0)
			time_us++;

		fprintf(stream,
			"%s %" PRIu32 "/%" PRIu32 " [%03" PRIu32 "] %" PRIu64 ".%06" PRIu64
			": %" PRIu64 " %s:\n",
			thread, sample->pid, sample->tid, sample->cpu, time_us / us_per_s,
			time_us % us_per_s, is_time ? 1 : sample->period, event);
		write_frames(sample->stack, lines, stream);
	}
}
