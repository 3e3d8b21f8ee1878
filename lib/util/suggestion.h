/* SPDX-License-Identifier: MIT */
#pragma once

#include <getopt.h>

#include "lib/util/util.h"

/* Whether two names differ only in letter case and in the '-', '_' or spaces between words. */
bool name_matches(const char *typed, const char *name);

/* The search for what somebody meant to type. Set the first, and zero the rest. */
struct suggestion {
	const char *typed;
	const char *name; /* the nearest so far, however far; borrowed, and NULL at first */
	size_t distance;  /* letters added, dropped, replaced, or swapped with the next */
	bool is_likely;	  /* few of its letters differ, or one of the two is a part of the other */
};

void suggestion_consider(struct suggestion *nearest, const char *name);

/* Text that can be returned by value and used as suggestion_hint(...).text. */
struct suggestion_text {
	char text[96];
};

/* The end of a sentence, such as '; did you mean "name"?', or nothing if no name is likely. */
struct suggestion_text suggestion_hint(const struct suggestion *nearest);

/* The same for a word of a command line, such as "--intervall=1s". */
struct suggestion_text suggestion_option_hint(const char *word, const struct option *options);
