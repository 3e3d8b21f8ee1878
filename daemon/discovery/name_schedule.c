/* SPDX-License-Identifier: MIT */
/* Groups the entries that wait for the same time or inotify watch, and looks only at the groups. */
#include "daemon/discovery/name_schedule.h"

#include <poll.h>
#include <sys/inotify.h>

#include "lib/util/clock.h"
#include "lib/util/hash.h"

/* A file that is replaced or removed loses a link, which inotify reports as IN_ATTRIB. */
#define FILE_EVENTS (IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE_SELF | IN_ONESHOT)

/* Events on files carry no names, so one read takes this many. */
#define EVENTS_PER_READ 256

/* A group exists only while it has entries. */
struct name_schedule_group {
	uint64_t key; /* a time, or a watch descriptor */
	struct name_schedule_group **table;
	struct name_schedule_entry *entries;
	UT_hash_handle hh;
};

static struct name_schedule_group *find(struct name_schedule_group *table, uint64_t key)
{
	struct name_schedule_group *group;

	HASH_FIND(hh, table, &key, sizeof(key), group);
	return group;
}

static void join(struct name_schedule_group **table, uint64_t key,
		 struct name_schedule_entry *entry)
{
	struct name_schedule_group *group = find(*table, key);

	if (!group) {
		group = xmalloc(sizeof(*group));
		*group = (struct name_schedule_group){ key, table };
		HASH_ADD(hh, *table, key, sizeof(key), group);
	}
	entry->group = group;
	DL_APPEND(group->entries, entry);
}

void name_schedule_remove(struct name_schedule *schedule, struct name_schedule_entry *entry)
{
	struct name_schedule_group *group = TAKE_PTR(entry->group);

	if (!group)
		return;
	DL_DELETE(group->entries, entry);
	if (group->entries)
		return;
	if (group->table == &schedule->by_watch)
		inotify_rm_watch(schedule->inotify_fd, (int)group->key);
	HASH_DEL(*group->table, group);
	free(group);
}

void name_schedule_at(struct name_schedule *schedule, struct name_schedule_entry *entry,
		      uint64_t due_ns)
{
	name_schedule_remove(schedule, entry);
	join(&schedule->by_time, due_ns, entry);
}

bool name_schedule_watch(struct name_schedule *schedule, struct name_schedule_entry *entry,
			 const char *path)
{
	int wd;

	name_schedule_remove(schedule, entry);
	wd = inotify_add_watch(schedule->inotify_fd, path, FILE_EVENTS);
	if (wd >= 0)
		join(&schedule->by_watch, wd, entry);
	return wd >= 0;
}

static struct name_schedule_group *earliest(const struct name_schedule *schedule)
{
	struct name_schedule_group *first = schedule->by_time;

	for (struct name_schedule_group *group = first; group; group = group->hh.next)
		if (group->key < first->key)
			first = group;
	return first;
}

struct name_schedule_entry *name_schedule_take(struct name_schedule *schedule, uint64_t now_ns)
{
	const struct name_schedule_group *group = earliest(schedule);
	struct name_schedule_entry *entry = group && group->key <= now_ns ? group->entries : NULL;

	if (entry)
		name_schedule_remove(schedule, entry);
	return entry;
}

static void end_all_watches(struct name_schedule *schedule)
{
	while (schedule->by_watch)
		name_schedule_at(schedule, schedule->by_watch->entries, 0);
}

static void read_events(struct name_schedule *schedule)
{
	_Alignas(struct inotify_event) char buffer[EVENTS_PER_READ * sizeof(struct inotify_event)];
	ssize_t size = read(schedule->inotify_fd, buffer, sizeof(buffer));
	const struct name_schedule_group *group;
	const struct inotify_event *event;

	for (const char *at = buffer; at - buffer < size; at = event->name + event->len) {
		event = (const void *)at;
		if (event->mask & IN_Q_OVERFLOW)
			end_all_watches(schedule);
		while ((group = find(schedule->by_watch, event->wd)))
			name_schedule_at(schedule, group->entries, 0);
	}
}

void name_schedule_wait(struct name_schedule *schedule, int fd)
{
	struct pollfd fds[] = { { fd, POLLIN }, { schedule->inotify_fd, POLLIN } };

	do {
		const struct name_schedule_group *next = earliest(schedule);
		uint64_t left_ns = next ? saturating_sub(next->key, monotonic_ns()) : 0;
		struct timespec left = { (time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S) };

		if (ppoll(fds, ARRAY_SIZE(fds), next ? &left : NULL, NULL) <= 0)
			return;
		if (fds[1].revents)
			read_events(schedule);
	} while (!fds[0].revents);
}

void name_schedule_init(struct name_schedule *schedule)
{
	*schedule = (struct name_schedule){ inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
}

void name_schedule_close(struct name_schedule *schedule)
{
	closep(&schedule->inotify_fd);
	end_all_watches(schedule);
}
