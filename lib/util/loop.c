/* SPDX-License-Identifier: MIT */
/* Creates the event loop, with precise timers and with the log and allocator of this project. */
#include "lib/util/loop.h"

#include "lib/util/alloc.h"
#include "lib/util/log.h"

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

int loop_new(struct problem *why, struct event_base **ret)
{
	struct event_config *options;

	event_set_mem_functions(xmalloc, reallocate, free);
	event_set_log_callback(on_message);

	/* By default, timers follow a clock that moves only every few milliseconds. */
	options = event_config_new();
	event_config_set_flag(options,
			      EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
	*ret = event_base_new_with_config(options);
	event_config_free(options);
	return *ret ? 0 : problem_set(why, last_error(), "cannot set up the event loop: %m");
}

void loop_start_timer(struct event *timer, uint64_t duration_ns)
{
	struct timeval duration = timeval_of(duration_ns);

	event_add(timer, &duration);
}
