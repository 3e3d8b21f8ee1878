/* SPDX-License-Identifier: MIT */
/* Adds samples to a profile, and keeps equal strings, frames and stacks only once. */
#include "lib/profiler/output/profile.h"

#include "lib/util/event_name.h"

/* Returns the profile's copy of a string, or NULL for one that is NULL or empty. */
static const char *add_optional(struct profile *profile, const char *text)
{
	if (!text || !*text)
		return NULL;
	return intern(&profile->strings, &profile->arena, text, strlen(text) + 1, 0, NULL)->key;
}

const struct profile_frame *profile_add_frame(struct profile *profile,
					      const struct profile_frame *frame)
{
	struct profile_frame copy = *frame;
	struct intern_entry *entry;
	bool is_new;

	copy.function = add_optional(profile, frame->function);
	copy.symbol = add_optional(profile, frame->symbol);
	copy.binary = add_optional(profile, frame->binary);
	copy.build_id = add_optional(profile, frame->build_id);
	if (copy.kernel)
		copy.address = copy.offset = 0;

	const uint64_t key[] = { (uintptr_t)copy.function,
				 (uintptr_t)copy.symbol,
				 (uintptr_t)copy.binary,
				 (uintptr_t)copy.build_id,
				 copy.address,
				 copy.offset,
				 copy.kernel };

	entry = intern(&profile->frames, &profile->arena, key, sizeof(key), sizeof(copy), &is_new);
	if (is_new) {
		copy.index = profile->n_frames++;
		memcpy(entry->value, &copy, sizeof(copy));
	}
	return entry->value;
}

const struct profile_stack *profile_add_stack(struct profile *profile,
					      const struct profile_frame *const *frames, size_t n)
{
	const struct profile_frame *unnamed;
	struct profile_stack *stack;
	struct intern_entry *entry;
	bool is_new;

	if (n == 0) {
		unnamed = profile_add_frame(profile, &(struct profile_frame){});
		frames = &unnamed;
		n = 1;
	}

	entry = intern(&profile->stacks, &profile->arena, frames, n * sizeof(*frames),
		       sizeof(*stack), &is_new);
	stack = entry->value;
	if (is_new)
		*stack = (struct profile_stack){ entry->key, n, profile->n_stacks++ };
	return stack;
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
	size_t i = profile->n_samples++;

	if (i == profile->capacity) {
		profile->capacity = 2 * profile->capacity + 1;
		profile->samples =
			xreallocarray(profile->samples, profile->capacity, sizeof(*sample));
	}
	for (; i > 0 && profile->samples[i - 1].time_ns > sample->time_ns; i--)
		profile->samples[i] = profile->samples[i - 1];
	profile->samples[i] = *sample;
	profile->samples[i].thread = add_optional(profile, sample->thread);
}

void profile_done(struct profile *profile)
{
	arena_done(&profile->arena);
	free(profile->samples);
	*profile = (struct profile){};
}

bool profile_binary_is_kernel(const char *binary)
{
	return skip_prefix(binary, PROFILE_KERNEL_BINARY) ||
	       skip_prefix(basename(binary), "vmlinux");
}

bool profile_event_is_time(const char *event)
{
	struct event_name name = event_name_take(&event);

	return streq(name.text, "cpu_clock") || streq(name.text, "task_clock") ||
	       streq(name.text, "cycles") || streq(name.text, "ref_cycles");
}
