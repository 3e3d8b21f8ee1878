/* SPDX-License-Identifier: MIT */
/* Linked into a copy of cgperf-profiled, this cuts a wait of one minute and a little to 50 ms. */
#include <event2/event.h>

int real_event_add(struct event *event, const struct timeval *wait) __asm__("__real_event_add");
/* The linker wants it visible to libevent_extra, which also calls event_add(). */
__attribute__((visibility("default"))) int
hasty_event_add(struct event *event, const struct timeval *wait) __asm__("__wrap_event_add");

int hasty_event_add(struct event *event, const struct timeval *wait)
{
	const struct timeval moment = { .tv_usec = 50000 };

	return real_event_add(event, wait && wait->tv_sec == 61 ? &moment : wait);
}
