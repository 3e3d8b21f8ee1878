/* SPDX-License-Identifier: MIT */
#include "lib/profiler/output/profile.h"

#include "lib/profiler/output/intern.h"

const char *profile_add_string(struct profile *profile, const char *text)
{
	struct intern_entry *entry =
		intern(&profile->strings, &profile->arena, text, strlen(text) + 1, 0, NULL);

	return entry ? entry->key : NULL;
}

/* Replaces a string with the profile's copy, and an empty one with NULL. */
static bool intern_string(struct profile *profile, const char **text)
{
	if (*text && **text)
		return (*text = profile_add_string(profile, *text)) != NULL;
	*text = NULL;
	return true;
}

const struct profile_frame *profile_add_frame(struct profile *profile,
					      const struct profile_frame *frame)
{
	struct profile_frame copy = *frame;
	struct intern_entry *entry;
	bool is_new;

	if (!intern_string(profile, &copy.function) || !intern_string(profile, &copy.symbol) ||
	    !intern_string(profile, &copy.binary) || !intern_string(profile, &copy.build_id))
		return NULL;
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
	if (!entry)
		return NULL;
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
		if (!unnamed)
			return NULL;
		frames = &unnamed;
		n = 1;
	}

	entry = intern(&profile->stacks, &profile->arena, frames, n * sizeof(*frames),
		       sizeof(*stack), &is_new);
	if (!entry)
		return NULL;
	stack = entry->value;
	if (is_new)
		*stack = (struct profile_stack){ entry->key, n, profile->n_stacks++ };
	return stack;
}

int profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
	struct profile_sample copy = *sample;

	if (!intern_string(profile, &copy.thread))
		return -ENOMEM;

	if (profile->n_samples == profile->capacity) {
		size_t capacity = max_u64(2 * profile->capacity, 1024);
		void *grown = reallocarray(profile->samples, capacity, sizeof(copy));

		if (!grown)
			return -ENOMEM;
		profile->samples = grown;
		profile->capacity = capacity;
	}
	profile->samples[profile->n_samples++] = copy;
	return 0;
}

const struct profile_frame **profile_frames(const struct profile *profile)
{
	const struct profile_frame **frames = calloc(profile->n_frames + 1, sizeof(*frames));

	for (struct intern_entry *entry = profile->frames; frames && entry; entry = entry->hh.next)
		frames[entry->index] = entry->value;
	return frames;
}

void profile_done(struct profile *profile)
{
	intern_done(&profile->strings);
	intern_done(&profile->frames);
	intern_done(&profile->stacks);
	arena_done(&profile->arena);
	free(profile->samples);
	*profile = (struct profile){};
}

bool profile_event_is_time(const char *event)
{
	static const char *const names[] = { "cpu-clock", "task-clock", "cycles", "cpu-cycles",
					     "ref-cycles" };
	size_t length = strcspn(event, ":");

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strlen(names[i]) == length && strncasecmp(event, names[i], length) == 0)
			return true;
	return false;
}
