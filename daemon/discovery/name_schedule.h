/* SPDX-License-Identifier: MIT */
/* Holds searches for names until a time comes or a file changes. Those that wait cost nothing. */
#pragma once

#include "lib/util/util.h"

/* A member of whatever waits. Starts out zeroed. */
struct name_schedule_entry {
	struct name_schedule_group *group; /* NULL unless it waits */
	struct name_schedule_entry *prev, *next;
};

struct name_schedule {
	int inotify_fd; /* -1 if there is none, and then no file can be watched */
	struct name_schedule_group *by_time, *by_watch;
};

void name_schedule_init(struct name_schedule *schedule);

/* Ends all watches for good. Take the remaining entries afterwards, to free the rest. */
void name_schedule_close(struct name_schedule *schedule);

/* Has an entry wait for a monotonic time, in place of what it waited for. Use few distinct times.
 */
void name_schedule_at(struct name_schedule *schedule, struct name_schedule_entry *entry,
		      uint64_t due_ns);

/* Has it wait until a file is written, replaced or removed. Returns whether that is possible. */
bool name_schedule_watch(struct name_schedule *schedule, struct name_schedule_entry *entry,
			 const char *path);

/* Ends an entry's wait, if it waits. */
void name_schedule_remove(struct name_schedule *schedule, struct name_schedule_entry *entry);

/* Removes and returns an entry that is due by then, or NULL. */
struct name_schedule_entry *name_schedule_take(struct name_schedule *schedule, uint64_t now_ns);

/* Blocks until an entry is due, or the descriptor is readable. */
void name_schedule_wait(struct name_schedule *schedule, int fd);
