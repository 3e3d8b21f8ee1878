/* SPDX-License-Identifier: MIT */
/* Finds the name that a user probably meant, for "did you mean" messages. */
#pragma once

#include <getopt.h>

#include "lib/util/util.h"

/* Returns whether two names differ only in letter case and in any '-', '_' or spaces. */
bool suggestion_name_matches(const char *typed, const char *name);

/* The state of one search. Set typed, and zero the rest. */
struct suggestion {
	const char *typed;
	const char *name; /* the nearest so far, however far; borrowed, and NULL at first */
	size_t distance;  /* letters added, dropped, replaced, or swapped with the next */
	bool is_likely;	  /* few of its letters differ, or one of the two is a part of the other */
};

/* Keeps a known name if it is nearer to what was typed than any before it. */
void suggestion_consider(struct suggestion *nearest, const char *name);

/* Text that can be returned by value and used as suggestion_hint(...).text. */
struct suggestion_text {
	char text[96];
};

/* Returns the end of a sentence, such as '; did you mean "name"?', or "" if none is likely. */
struct suggestion_text suggestion_hint(const struct suggestion *nearest);

/* Does the same for an argument on a command line, such as "--intervall=1s". */
struct suggestion_text suggestion_option_hint(const char *word, const struct option *options);
