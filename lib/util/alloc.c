/* SPDX-License-Identifier: MIT */
/* Wrappers of libc's allocators that abort when memory runs out. */
#include "lib/util/alloc.h"

#include <stdarg.h>

void alloc_fail(void)
{
	fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
	abort();
}

void *xmalloc(size_t size)
{
	return ALLOC_CHECK(malloc(size));
}

void *xcalloc(size_t n, size_t size)
{
	return ALLOC_CHECK(calloc(n, size));
}

void *xreallocarray(void *memory, size_t n, size_t size)
{
	/* A size of 0 would free the memory and return NULL. */
	return ALLOC_CHECK(reallocarray(memory, n ?: 1, size ?: 1));
}

char *xstrdup(const char *text)
{
	return ALLOC_CHECK(strdup(text));
}

char *xstrndup(const char *text, size_t max_length)
{
	return ALLOC_CHECK(strndup(text, max_length));
}

char *xasprintf(const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		alloc_fail();
	return text;
}

void *xgrow_zeroed(void *array, size_t *capacity, size_t n, size_t size)
{
	size_t old = *capacity;

	if (n <= old)
		return array;
	*capacity = max_u64(n, 2 * old);
	array = xreallocarray(array, *capacity, size);
	memset((char *)array + old * size, 0, (*capacity - old) * size);
	return array;
}
