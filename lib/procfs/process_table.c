/* SPDX-License-Identifier: MIT */
/* Builds the process table in two phases: it reads each process, and then links them. */
#include "lib/procfs/process_table.h"

/* This bounds what a fork bomb can cost, and has room for some 300,000 processes. */
#define MAX_BYTES (32 << 20)

struct process_table_entry *process_table_find(const struct process_table *table, uint32_t pid)
{
	struct process_table_entry *entry;

	HASH_FIND(hh, table->entries, &pid, sizeof(pid), entry);
	return entry;
}

static int end_listing(struct process_table *table)
{
	procfs_listing_free(TAKE_PTR(table->listing));
	table->unlinked = table->entries;

	/* If /proc hides other users' processes, it hides init too. */
	return process_table_find(table, 1) ? 0 : -EACCES;
}

static int list_next(struct process_table *table, int proc_fd, struct file_text *buffer)
{
	struct process_table_entry *entry;
	struct procfs_stat stat;
	uint32_t pid;
	int r;

	if (!table->listing) {
		table->arena.limit_bytes = MAX_BYTES;
		r = procfs_list(proc_fd, ".", &table->listing);
		if (r < 0)
			return r;
	}

	r = procfs_listing_next(table->listing, &pid);
	if (r <= 0)
		return r ?: end_listing(table);

	r = procfs_read_stat_by_pid(proc_fd, pid, buffer, &stat);
	if (r < 0)
		return r == -ESRCH ? 0 : r;

	/* One that is being released names no parent, and would cut its children off. */
	if (stat.threads == 0)
		return 0;

	entry = arena_try_alloc(&table->arena, 1, sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	*entry = (struct process_table_entry){ pid, stat.parent, stat.start_ticks };
	HASH_ADD(hh, table->entries, pid, sizeof(entry->pid), entry);
	return 0;
}

static struct process_table_entry *parent_of(const struct process_table *table,
					     const struct process_table_entry *child)
{
	struct process_table_entry *parent = process_table_find(table, child->parent);

	/* A parent that is younger than its child has only taken over the pid. */
	return parent && parent->start_ticks <= child->start_ticks ? parent : NULL;
}

static int link_next(struct process_table *table, int proc_fd, struct file_text *buffer)
{
	struct process_table_entry *entry = table->unlinked, *parent = parent_of(table, entry);

	/* If the parent exited during the listing, another has adopted the process by now. */
	if (!parent && entry->parent != 0) {
		struct procfs_stat stat;
		int r = procfs_read_stat_by_pid(proc_fd, entry->pid, buffer, &stat);

		if (r < 0 && r != -ESRCH)
			return r;
		if (r == 0 && stat.start_ticks == entry->start_ticks)
			entry->parent = stat.parent;
		parent = parent_of(table, entry);
	}
	if (parent)
		LL_PREPEND(parent->children, entry);

	table->unlinked = entry->hh.next;
	return !table->unlinked;
}

int process_table_step(struct process_table *table, int proc_fd, struct file_text *buffer)
{
	return table->unlinked ? link_next(table, proc_fd, buffer) :
				 list_next(table, proc_fd, buffer);
}

void process_table_done(struct process_table *table)
{
	procfs_listing_free(table->listing);
	HASH_CLEAR(hh, table->entries);
	arena_done(&table->arena);
	*table = (struct process_table){};
}
