/* SPDX-License-Identifier: MIT */
/*
 * Allocation that cannot fail: without memory, the process says so and aborts. libcgperf must not
 * use these, since it runs in other people's programs.
 */
#pragma once

#include "lib/util/util.h"

#define RETURNS_NONNULL __attribute__((returns_nonnull))

__attribute__((noreturn, cold)) void alloc_fail(void);

/* Passes on the result of any function that returns NULL only for lack of memory. */
#define ALLOC_CHECK(pointer)                              \
	({                                                \
		__typeof__(pointer) checked_ = (pointer); \
		if (!checked_)                            \
			alloc_fail();                     \
		checked_;                                 \
	})

/* These behave as their namesakes in libc. The caller frees the result with free(). */
RETURNS_NONNULL void *xmalloc(size_t size);
RETURNS_NONNULL void *xcalloc(size_t n, size_t size);
RETURNS_NONNULL void *xreallocarray(void *memory, size_t n, size_t size);
RETURNS_NONNULL char *xstrdup(const char *text);
RETURNS_NONNULL char *xstrndup(const char *text, size_t max_length);
RETURNS_NONNULL PRINTF(1) char *xasprintf(const char *format, ...);

/* Gives an array room for at least n elements, of which the new ones are zeroed. */
void *xgrow_zeroed(void *array, size_t *capacity, size_t n, size_t size);
