/* SPDX-License-Identifier: MIT */
/* Creates the event loop, with precise timers and with the log and allocator of this project. */
#include "lib/util/loop.h"

#include <event2/event.h>

#include "lib/util/alloc.h"
#include "lib/util/log.h"

DEFINE_CLEANUP(struct event_config *, event_config_free)

/* libevent 2.1 loses timers and headers when an allocation fails, so none is allowed to. */
static void *reallocate(void *memory, size_t size)
{
	return xreallocarray(memory, 1, size);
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

	event_set_mem_functions(xmalloc, reallocate, free);
	event_set_log_callback(on_message);

	/* By default, timers follow a clock that moves only every few milliseconds. */
	options = event_config_new();
	event_config_set_flag(options,
			      EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
	base = event_base_new_with_config(options);
	if (!base)
		return last_error();

	*ret = base;
	return 0;
}
