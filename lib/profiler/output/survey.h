/* SPDX-License-Identifier: MIT */
/* Tells from the start of a text which format it has, and where its samples begin. */
#pragma once

#include "lib/profiler/output/formats.h"

struct survey {
	enum {
		SURVEY_NOTHING,
		SURVEY_NO_PROFILE,
		SURVEY_FOLDED,
		SURVEY_STACKS
	} format;
	size_t n_title_lines; /* up to the last that is neither a sample, a comment nor blank */
	struct stacks_layout layout;
};

/* Overwrites the text. */
struct survey survey_text(char *text);
