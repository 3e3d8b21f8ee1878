/* SPDX-License-Identifier: MIT */
#include "lib/cgroup/watches.h"

#include <sys/ioctl.h>

#define DIRECTORY_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_ONLYDIR)

int watches_init(struct watches *watches)
{
	*watches = (struct watches){ .fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
	return watches->fd < 0 ? last_error() : 0;
}

void watches_done(struct watches *watches)
{
	struct watch *watch = watches->by_wd;

	HASH_CLEAR(hh, watches->by_wd);
	while (watch)
		free(TAKE(watch, watch->hh.next));
	closep(&watches->fd);
}

static void forget(struct watches *watches, struct watch *watch)
{
	watch->node->watches[watch->index] = NULL;
	if (watch->prev)
		DL_DELETE(watches->expendable, watch);
	assert(watches->by_wd);
	HASH_DEL(watches->by_wd, watch);
	free(watch);
}

void watches_remove(struct watches *watches, struct watch *watch)
{
	if (!watch)
		return;
	inotify_rm_watch(watches->fd, watch->wd);
	forget(watches, watch);
}

int watches_add(struct watches *watches, struct cgroup_node *node, int index, const char *path,
		bool expendable)
{
	int wd = inotify_add_watch(watches->fd, path,
				   index >= TASKS_WATCH ? IN_MODIFY : DIRECTORY_EVENTS);
	struct watch *watch;

	if (wd < 0)
		return last_error();

	HASH_FIND_INT(watches->by_wd, &wd, watch);
	if (watch && watch == node->watches[index])
		return 0;
	if (watch) /* v1 can rename a cgroup, and the watch follows it */
		forget(watches, watch);
	watches_remove(watches, node->watches[index]);

	watch = malloc(sizeof(*watch));
	if (watch) {
		*watch = (struct watch){ .wd = wd, .index = index, .node = node };
		HASH_ADD_INT(watches->by_wd, wd, watch);
	}
	if (!watch || !HASH_ADDED(watch->hh)) {
		free(watch);
		inotify_rm_watch(watches->fd, wd);
		return -ENOMEM;
	}
	if (expendable)
		DL_PREPEND(watches->expendable, watch);
	node->watches[index] = watch;
	return 1;
}

static void hand_over(struct watches *watches, const struct inotify_event *event,
		      watch_listener *listener, void *context)
{
	struct watch *watch;

	HASH_FIND_INT(watches->by_wd, &event->wd, watch);
	if (watch && (event->mask & IN_IGNORED))
		forget(watches, watch);
	else if (watch || (event->mask & IN_Q_OVERFLOW))
		listener(context, watch, event->len > 0 ? event->name : NULL);
}

void watches_read(struct watches *watches, watch_listener *listener, void *context)
{
	_Alignas(struct inotify_event) char buffer[16384];
	int pending = 0;

	/* Only what is there now, or a steady stream of events would never let go. */
	ioctl(watches->fd, FIONREAD, &pending);
	while (pending > 0) {
		ssize_t size = read(watches->fd, buffer, sizeof(buffer));

		if (size <= 0)
			break;
		pending -= (int)size;
		for (const char *at = buffer; at < buffer + size;) {
			const struct inotify_event *event = (const void *)at;

			hand_over(watches, event, listener, context);
			at += sizeof(*event) + event->len;
		}
	}
}
