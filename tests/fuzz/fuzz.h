/* SPDX-License-Identifier: MIT */
/*
 * What a fuzz target defines and can use. A target is a table of parsers. An input's first byte
 * picks one by its letter, and that one parses the rest. A failed expect() or assertion aborts.
 */
#pragma once

#include "tests/unit/support.h"

struct input {
	char *text; /* a writable copy, with a NUL after it and perhaps some in it */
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

/* Returns a path in a temporary folder that is removed when the program ends. */
struct text fuzz_path(const char *name);

/* Returns the path of a file in memory, which holds the input until the next call. */
const char *fuzz_file(struct input input);

/* Fills an output, so that expect_untouched() can tell that a failed call left it alone. */
#define POISON 0xa5
#define poison(output) memset(&(output), POISON, sizeof(output))
#define expect_untouched(output) expect_poison(#output, &(output), sizeof(output))
void expect_poison(const char *what, const void *output, size_t size);

/* Checks that a call failed as it should: with a negative errno and a message. */
void expect_refusal(int error, const struct problem *why);

/* Checks that the text is printable UTF-8. */
void expect_printable(const char *text);
