/* SPDX-License-Identifier: MIT */
/* Keeps the table of inotify watches, and maps each event to the cgroup that it is about. */
#include "lib/cgroup/watches.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "lib/util/hash.h"

/* One read then takes some 150 events with a container's id in each. */
#define READ_BYTES 16384

#define DIRECTORY_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_ONLYDIR)

struct watches_entry {
	int wd;
	int kind;
	struct watches_slots *slots;
	struct tenant_quota_entry quota;
	UT_hash_handle hh;
};

static void free_entry(struct watches *watches, struct watches_entry *entry)
{
	entry->slots->of[entry->kind] = NULL;
	tenant_quota_remove(&watches->quota, &entry->quota);
	assert(watches->by_wd);
	HASH_DEL(watches->by_wd, entry);
	free(entry);
}

int watches_init(struct watches *watches)
{
	*watches = (struct watches){ .fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
				     .quota.evicts_newest = true };
	return watches->fd < 0 ? last_error() : 0;
}

void watches_done(struct watches *watches)
{
	while (watches->by_wd)
		free_entry(watches, watches->by_wd);
	closep(&watches->fd);
}

static void remove_entry(struct watches *watches, struct watches_entry *entry)
{
	if (!entry)
		return;
	inotify_rm_watch(watches->fd, entry->wd);
	free_entry(watches, entry);
}

void watches_remove(struct watches *watches, struct watches_slots *slots, int kind)
{
	if (kind == WATCHES_TASKS)
		remove_entry(watches, slots->of[WATCHES_MEMORY]);
	remove_entry(watches, slots->of[kind]);
}

bool watches_evict(struct watches *watches, const char *claimant)
{
	struct tenant_quota_entry *victim = tenant_quota_victim(&watches->quota, claimant);
	struct watches_entry *entry;

	if (!victim)
		return false;

	/* The two watches on files are restored together, so they go together. */
	entry = CONTAINER_OF(victim, struct watches_entry, quota);
	watches_remove(watches, entry->slots,
		       entry->kind == WATCHES_MEMORY ? WATCHES_TASKS : entry->kind);
	return true;
}

int watches_add(struct watches *watches, struct watches_slots *slots, int kind, const char *path,
		const char *tenant)
{
	int wd = inotify_add_watch(watches->fd, path,
				   kind >= WATCHES_TASKS ? IN_MODIFY : DIRECTORY_EVENTS);
	struct watches_entry *entry;

	if (wd < 0)
		return last_error();

	HASH_FIND_INT(watches->by_wd, &wd, entry);
	if (entry && entry == slots->of[kind])
		return 0;
	if (entry) /* On v1 a cgroup can be renamed, and its watch follows it. */
		free_entry(watches, entry);
	remove_entry(watches, slots->of[kind]);

	entry = slots->of[kind] = xmalloc(sizeof(*entry));
	*entry = (struct watches_entry){ .wd = wd, .kind = kind, .slots = slots };
	HASH_ADD_INT(watches->by_wd, wd, entry);
	tenant_quota_add(&watches->quota, &entry->quota, tenant);
	return 1;
}

size_t watches_count(const struct watches *watches)
{
	return HASH_COUNT(watches->by_wd);
}

void watches_read(struct watches *watches, watches_listener *listener, void *context)
{
	_Alignas(struct inotify_event) char buffer[READ_BYTES];
	const struct inotify_event *event;
	struct watches_entry *entry;
	int pending = 0;
	ssize_t size;

	ioctl(watches->fd, FIONREAD, &pending);
	while (pending > 0 && (size = read(watches->fd, buffer, sizeof(buffer))) > 0) {
		pending -= (int)size;
		for (const char *at = buffer; at < buffer + size; at = event->name + event->len) {
			event = (const void *)at;
			HASH_FIND_INT(watches->by_wd, &event->wd, entry);
			if (event->mask & IN_Q_OVERFLOW)
				listener(context, NULL, 0, NULL, false);
			else if (entry && (event->mask & IN_IGNORED))
				free_entry(watches, entry);
			else if (entry)
				listener(context, entry->slots, entry->kind,
					 event->len > 0 ? event->name : NULL,
					 event->mask & IN_CREATE);
		}
	}
}
