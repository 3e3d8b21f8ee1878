/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/util.h"

/* A sentence for a person, passed up to the layer that knows where to show it. */
struct problem {
	char text[768];
};

/* Sets the text, which may be among the arguments, and returns error. */
PRINTF(3) int problem_set(struct problem *problem, int error, const char *format, ...);
