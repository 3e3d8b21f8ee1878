/* SPDX-License-Identifier: MIT */
#include "lib/procfs/process_table.h"

/* Room for some 300,000 processes. */
#define MAX_BYTES (32 << 20)

static struct process_table_entry *find(const struct process_table *process_table, uint32_t pid)
{
	struct process_table_entry *entry;

	HASH_FIND(hh, process_table->entries, &pid, sizeof(pid), entry);
	return entry;
}

const struct process_table_entry *process_table_find(const struct process_table *process_table,
						     uint32_t pid)
{
	return find(process_table, pid);
}

static int add_entry(struct process_table *process_table, uint32_t pid,
		     const struct process_stat *stat)
{
	struct process_table_entry *entry =
		arena_try_alloc(&process_table->arena, 1, sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	*entry = (struct process_table_entry){ pid, stat->parent, stat->start_ticks };
	HASH_ADD(hh, process_table->entries, pid, sizeof(entry->pid), entry);
	return HASH_ADDED(entry->hh) ? 0 : -ENOMEM;
}

static int end_listing(struct process_table *process_table)
{
	procfs_listing_free(TAKE_PTR(process_table->listing));
	process_table->listed = true;
	process_table->unlinked = process_table->entries;

	/* Whoever may not see every process may not see the first. */
	return find(process_table, 1) ? 0 : -EACCES;
}

static int list_next(struct process_table *process_table, int proc_fd, struct file_text *buffer)
{
	struct process_stat stat;
	uint32_t pid;
	int r;

	if (!process_table->listing) {
		process_table->arena.limit_bytes = MAX_BYTES;
		r = procfs_list(proc_fd, ".", &process_table->listing);
		if (r < 0)
			return r;
	}

	r = procfs_listing_next(process_table->listing, &pid);
	if (r <= 0)
		return r ?: end_listing(process_table);

	r = procfs_read_lineage(proc_fd, pid, buffer, &stat);
	if (r < 0)
		return r == -ESRCH ? 0 : r;

	/* One that is being released names no parent, and would cut its children off. */
	return stat.threads == 0 ? 0 : add_entry(process_table, pid, &stat);
}

static struct process_table_entry *parent_of(const struct process_table *process_table,
					     const struct process_table_entry *child)
{
	struct process_table_entry *parent = find(process_table, child->parent);

	/* A parent that is younger than its child has only taken over the pid. */
	return parent && parent->start_ticks <= child->start_ticks ? parent : NULL;
}

/* The listing missed its parent, or caught that as it went. So by now another has adopted it. */
static int reread_parent(struct process_table_entry *entry, int proc_fd, struct file_text *buffer)
{
	struct process_stat stat;
	int r = procfs_read_lineage(proc_fd, entry->pid, buffer, &stat);

	if (r == 0 && stat.start_ticks == entry->start_ticks)
		entry->parent = stat.parent;
	return r == -ESRCH ? 0 : r;
}

static int link_next(struct process_table *process_table, int proc_fd, struct file_text *buffer)
{
	struct process_table_entry *entry = process_table->unlinked,
				   *parent = parent_of(process_table, entry);

	if (!parent && entry->parent != 0) {
		int r = reread_parent(entry, proc_fd, buffer);
		if (r < 0)
			return r;
		parent = parent_of(process_table, entry);
	}
	if (parent)
		LL_PREPEND(parent->children, entry);

	process_table->unlinked = entry->hh.next;
	return !process_table->unlinked;
}

int process_table_step(struct process_table *process_table, int proc_fd, struct file_text *buffer)
{
	return process_table->listed ? link_next(process_table, proc_fd, buffer) :
				       list_next(process_table, proc_fd, buffer);
}

void process_table_done(struct process_table *process_table)
{
	procfs_listing_free(process_table->listing);
	HASH_CLEAR(hh, process_table->entries);
	arena_done(&process_table->arena);
	*process_table = (struct process_table){};
}
