/* SPDX-License-Identifier: MIT */
/* Prefetching, for loops over many containers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE_BYTES ((size_t)64)

/* A loop prefetches this many items ahead, which gives the memory time to arrive. */
#define PREFETCH_AHEAD ((size_t)4)

/* Starts to load memory that will soon be read. Any address is harmless. */
static inline void prefetch(const void *memory, size_t size)
{
	size_t offset = (uintptr_t)memory % CACHE_LINE_BYTES;

	for (size_t at = 0; at < offset + size; at += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *)memory + at);
}
