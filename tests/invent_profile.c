/* SPDX-License-Identifier: MIT */
/*
 * invent-profile EVENT FILE...
 * Writes one profile, whose samples the test chooses, to files of several formats. Standard input
 * has fields that each end with a NUL. A sample is its time in ns, its period, its thread, its
 * number of frames, and for each frame from the leaf a function and a binary.
 */
#include <err.h>

#include "lib/profiler/output/formats.h"
#include "lib/profiler/output/output.h"
#include "lib/util/clock.h"

#define MAX_DEPTH 1024

static const char *next_field(struct profile *profile)
{
	CLEANUP(freep) char *field = NULL;
	size_t size = 0;

	if (getdelim(&field, &size, '\0', stdin) < 0)
		errx(1, "a field is missing");
	return arena_strdup(&profile->arena, field);
}

static uint64_t next_number(struct profile *profile)
{
	return strtoull(next_field(profile), NULL, 10);
}

static void add_sample(struct profile *profile)
{
	const struct profile_frame *frames[MAX_DEPTH];
	struct profile_sample sample = { .pid = 4242, .tid = 4243, .cpu = 1 };
	size_t n;

	sample.time_ns = next_number(profile);
	sample.period = next_number(profile);
	sample.thread = next_field(profile);
	n = min_u64(next_number(profile), MAX_DEPTH);
	for (size_t i = 0; i < n; i++) {
		struct profile_frame frame = { .offset = 0x2f };

		frame.function = next_field(profile);
		frame.binary = next_field(profile);
		frame.kernel = streq(frame.binary, PROFILE_KERNEL_BINARY);
		frame.address = frame.kernel ? 0xffffffff81234567 : 0x1000 + strlen(frame.function);
		frames[i] = profile_add_frame(profile, &frame);
	}
	sample.stack = profile_add_stack(profile, frames, n);
	profile_add_sample(profile, &sample);
}

int main(int argc, char **argv)
{
	CLEANUP(profile_done)
	struct profile profile = { .event = argv[1],
				   .target = "shop/<web>\n1",
				   .start_ns = 1800000000 * NS_PER_S,
				   .duration_ns = 10 * NS_PER_S };

	while (ungetc(getchar(), stdin) != EOF)
		add_sample(&profile);

	for (int i = 2; i < argc; i++) {
		CLEANUP(profile_output_freep) struct profile_output *output = NULL;

		if (profile_output_open(argv[i], &output) < 0 ||
		    profile_output_write(output, profile_format_of_path(argv[i]), &profile) < 0)
			errx(1, "cannot write %s", argv[i]);
	}
	return 0;
}
