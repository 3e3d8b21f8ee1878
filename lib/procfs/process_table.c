/* SPDX-License-Identifier: MIT */
#include "lib/procfs/process_table.h"

/* Room for some 300,000 processes. */
#define MAX_BYTES (32 << 20)

static struct census_entry *find(const struct census *census, uint32_t pid)
{
	struct census_entry *entry;

	HASH_FIND(hh, census->entries, &pid, sizeof(pid), entry);
	return entry;
}

const struct census_entry *census_find(const struct census *census, uint32_t pid)
{
	return find(census, pid);
}

static int add_entry(struct census *census, uint32_t pid, const struct process_stat *stat)
{
	struct census_entry *entry = arena_alloc(&census->arena, 1, sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	*entry = (struct census_entry){ pid, stat->parent, stat->start_ticks };
	HASH_ADD(hh, census->entries, pid, sizeof(entry->pid), entry);
	return HASH_ADDED(entry->hh) ? 0 : -ENOMEM;
}

static int end_listing(struct census *census)
{
	listing_free(TAKE_PTR(census->listing));
	census->listed = true;
	census->unlinked = census->entries;

	/* Whoever may not see every process may not see the first. */
	return find(census, 1) ? 0 : -EACCES;
}

static int list_next(struct census *census, int proc_fd, struct file_text *buffer)
{
	struct process_stat stat;
	uint32_t pid;
	int r;

	if (!census->listing) {
		census->arena.limit_bytes = MAX_BYTES;
		r = procfs_list(proc_fd, ".", &census->listing);
		if (r < 0)
			return r;
	}

	r = listing_next(census->listing, &pid);
	if (r <= 0)
		return r ?: end_listing(census);

	r = procfs_read_lineage(proc_fd, pid, buffer, &stat);
	if (r < 0)
		return r == -ESRCH ? 0 : r;

	/* One that is being released names no parent, and would cut its children off. */
	return stat.threads == 0 ? 0 : add_entry(census, pid, &stat);
}

static struct census_entry *parent_of(const struct census *census, const struct census_entry *child)
{
	struct census_entry *parent = find(census, child->parent);

	/* A parent that is younger than its child has only taken over the pid. */
	return parent && parent->start_ticks <= child->start_ticks ? parent : NULL;
}

/* The listing missed its parent, or caught that as it went. So by now another has adopted it. */
static int reread_parent(struct census_entry *entry, int proc_fd, struct file_text *buffer)
{
	struct process_stat stat;
	int r = procfs_read_lineage(proc_fd, entry->pid, buffer, &stat);

	if (r == 0 && stat.start_ticks == entry->start_ticks)
		entry->parent = stat.parent;
	return r == -ESRCH ? 0 : r;
}

static int link_next(struct census *census, int proc_fd, struct file_text *buffer)
{
	struct census_entry *entry = census->unlinked, *parent = parent_of(census, entry);

	if (!parent && entry->parent != 0) {
		int r = reread_parent(entry, proc_fd, buffer);
		if (r < 0)
			return r;
		parent = parent_of(census, entry);
	}
	if (parent)
		LL_PREPEND(parent->children, entry);

	census->unlinked = entry->hh.next;
	return !census->unlinked;
}

int census_step(struct census *census, int proc_fd, struct file_text *buffer)
{
	return census->listed ? link_next(census, proc_fd, buffer) :
				list_next(census, proc_fd, buffer);
}

void census_done(struct census *census)
{
	listing_free(census->listing);
	HASH_CLEAR(hh, census->entries);
	arena_done(&census->arena);
	*census = (struct census){};
}
