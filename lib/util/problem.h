/* SPDX-License-Identifier: MIT */
/* An error message for a person, passed up to the layer that knows where to show it. */
#pragma once

#include "lib/util/util.h"

struct problem {
	char text[768];
};

/* Sets the text. The old text may be among the arguments. */
PRINTF(2) void problem_format(struct problem *problem, const char *format, ...);

/* Sets the text and returns the error. It is a macro so that analysers can follow the value. */
#define problem_set(problem, error, ...)              \
	({                                            \
		int error_ = (error);                 \
		problem_format(problem, __VA_ARGS__); \
		error_;                               \
	})

/* Returns whether the text ends in a question mark, so that more needs a new sentence. */
static inline bool problem_is_question(const struct problem *problem)
{
	return streq(strrchr(problem->text, '?') ?: "", "?");
}
