/* SPDX-License-Identifier: MIT */
/*
 * Where a small allocation fails, libevent 2.1 loses a timer, leaves a header out of a response, or
 * crashes. So it gets a reserve to draw on while malloc() has nothing. Large allocations, which are
 * for clients' data, still fail, and their callers check.
 */
#include "lib/util/loop.h"

#include <event2/event.h>
#include <malloc.h>

#include "lib/util/log.h"

/* A block has room for the heap of timers, with every client's. */
#define BLOCK_BYTES 8192
#define N_BLOCKS 256

DEFINE_CLEANUP(struct event_config *, event_config_free)

/* Global, since libevent passes no context. Its pages stay untouched until they are needed. */
static struct {
	_Alignas(max_align_t) char blocks[N_BLOCKS][BLOCK_BYTES];
	bool is_taken[N_BLOCKS];
} reserve;

/* N_BLOCKS or more for memory that is not of the reserve. */
static size_t block_of(const void *memory)
{
	return ((uintptr_t)memory - (uintptr_t)reserve.blocks) / BLOCK_BYTES;
}

static void *take_block(size_t size)
{
	for (size_t i = 0; size <= BLOCK_BYTES && i < N_BLOCKS; i++)
		if (!TAKE(reserve.is_taken[i], true))
			return reserve.blocks[i];
	return NULL;
}

static void *allocate(size_t size)
{
	return malloc(size) ?: take_block(size);
}

void loop_release(void *memory)
{
	if (block_of(memory) < N_BLOCKS)
		reserve.is_taken[block_of(memory)] = false;
	else
		free(memory);
}

static void *reallocate(void *memory, size_t size)
{
	bool is_block = block_of(memory) < N_BLOCKS;
	size_t old_size = is_block ? BLOCK_BYTES : malloc_usable_size(memory);
	void *moved = allocate(size);

	if (moved && memory) {
		memcpy(moved, memory, min_u64(size, old_size));
		loop_release(memory);
	}
	return moved;
}

static void on_message(int severity, const char *message)
{
	log_write(severity == EVENT_LOG_ERR ? LOG_ERR : LOG_DEBUG, "service", NULL, "libevent: %s",
		  message);
}

int loop_new(struct event_base **ret)
{
	CLEANUP(event_config_freep) struct event_config *options = NULL;
	struct event_base *base;

	event_set_mem_functions(allocate, reallocate, loop_release);
	event_set_log_callback(on_message);

	/* By default, timers follow a clock that moves only every few milliseconds. */
	options = event_config_new();
	if (!options || event_config_set_flag(options, EVENT_BASE_FLAG_PRECISE_TIMER |
							       EVENT_BASE_FLAG_NO_CACHE_TIME) < 0)
		return -ENOMEM;
	base = event_base_new_with_config(options);
	if (!base)
		return last_error();

	*ret = base;
	return 0;
}
