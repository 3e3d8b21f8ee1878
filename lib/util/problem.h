/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

/* A sentence for a person, passed up to the layer that knows where to show it. */
struct problem {
	char text[768];
};

/* Sets the text, which may be among the arguments. */
PRINTF(2) void problem_format(struct problem *problem, const char *format, ...);

/* The same, and gives the error. A macro, so that static analysis can follow the value. */
#define problem_set(problem, error, ...)              \
	({                                            \
		int error_ = (error);                 \
		problem_format(problem, __VA_ARGS__); \
		error_;                               \
	})

/* Whether the text is a question, after which more needs a sentence of its own. */
static inline bool problem_asks(const struct problem *problem)
{
	return streq(strrchr(problem->text, '?') ?: "", "?");
}
