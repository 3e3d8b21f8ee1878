/* SPDX-License-Identifier: MIT */
/* Holds a finished profile in memory: its samples, their stacks, and their named frames. */
#pragma once

#include "lib/profiler/output/intern.h"

#define PROFILE_UNKNOWN_FUNCTION "[unknown]"
#define PROFILE_UNNAMED_THREAD "[unnamed]"
/* This follows the name of a kernel function in tables and graphs. */
#define PROFILE_KERNEL_MARK " [kernel]"
/* perf and the tools around it give this as the binary of a kernel frame. */
#define PROFILE_KERNEL_BINARY "[kernel.kallsyms]"

/* A place in the code. Strings may hold any bytes, and are NULL where unknown. */
struct profile_frame {
	const char *function; /* demangled */
	const char *symbol;   /* mangled */
	const char *binary;   /* a path, as the process sees it */
	const char *build_id; /* in hex */
	uint64_t address;     /* within the binary */
	uint64_t offset;      /* from the function's start */
	bool kernel;	      /* its address and offset are then not kept */
	size_t index;	      /* set by the profile: below n_frames */
};

struct profile_stack {
	const struct profile_frame *const *frames; /* the leaf first */
	size_t n_frames;
	size_t index; /* below n_stacks */
};

struct profile_sample {
	uint64_t time_ns; /* on any one clock */
	uint64_t period;  /* how much of the event it stands for */
	uint32_t pid, tid, cpu;
	const char *thread; /* its name, or NULL */
	const struct profile_stack *stack;
};

/*
 * The samples of one event. It starts out zeroed. Equal strings and frames have the same address,
 * and equal stacks the same index. All stay where they are until profile_done().
 */
struct profile {
	/* The caller sets these before writing. The strings are borrowed. */
	const char *event;    /* such as "cycles" or "cpu-clock" */
	const char *target;   /* what was sampled, for titles; may be NULL */
	uint64_t start_ns;    /* on the wall clock */
	uint64_t duration_ns; /* how long sampling was on */
	uint64_t n_lost;      /* samples */
	uint64_t n_truncated; /* samples whose stack is incomplete */

	struct profile_sample *samples; /* sorted by time */
	size_t n_samples, n_frames, n_stacks;

	size_t capacity;
	struct intern_entry *strings, *stacks;
	struct intern_entry *frames; /* the values are struct profile_frame, in order of index */
	struct arena arena;
};

/* Each copies what it is given, including the strings. */
const struct profile_frame *profile_add_frame(struct profile *profile,
					      const struct profile_frame *frame);
/* Takes frames from profile_add_frame(), the leaf first. With none, it has one unnamed frame. */
const struct profile_stack *profile_add_stack(struct profile *profile,
					      const struct profile_frame *const *frames, size_t n);
/* Samples may be added in any order, but it is only fast if they come nearly sorted by time. */
void profile_add_sample(struct profile *profile, const struct profile_sample *sample);

void profile_done(struct profile *profile);

/* Returns whether a binary is the kernel, as any profiler names it. */
bool profile_binary_is_kernel(const char *binary);

/*
 * Returns whether an event is a clock or cycles, whose samples count as one each. Samples of any
 * other event are weighted by their period: the kernel varies it to keep the frequency, so their
 * number measures time and not the event.
 */
bool profile_event_is_time(const char *event);
