/* SPDX-License-Identifier: MIT */
#pragma once

#include "tests/unit/support.h"

/*
 * A target is a table of parsers. An input's first byte picks one by its letter, and the rest is
 * what that one parses. A broken invariant is a failed expect() or assertion, which aborts.
 */

struct input {
	char *text; /* a copy that may be spoiled, with a NUL after it and perhaps some in it */
	size_t size;
};

struct parser {
	char letter; /* 0 ends the table */
	void (*check)(struct input input);
};

/* Each target defines these. The function is called once, before the first input. */
extern const struct parser fuzz_parsers[];
void fuzz_set_up(void);

/* libFuzzer's entry points, which replay.c calls too. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A path in a temporary folder that goes when the program ends. */
struct text fuzz_path(const char *name);

/* The path of a file in memory, which holds the input until the next call. */
const char *fuzz_file(struct input input);

/* Fills an output, so that expect_untouched() can tell that a failed call left it alone. */
#define POISON 0xa5
#define poison(output) memset(&(output), POISON, sizeof(output))
#define expect_untouched(output) expect_poison(#output, &(output), sizeof(output))
void expect_poison(const char *what, const void *output, size_t size);

/* That a call failed as it should: with a negative errno, and a sentence. */
void expect_refusal(int error, const struct problem *why);

void expect_printable(const char *text);
