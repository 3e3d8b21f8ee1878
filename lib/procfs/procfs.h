/* SPDX-License-Identifier: MIT */
/*
 * Reads the files of one process in /proc. Besides the errors of open() and read(), there are:
 *   -ESRCH    there is no such process, which is routine
 *   -EACCES   there is one, but /proc is mounted to hide it
 *   -EBADMSG  unexpected text
 */
#pragma once

#include "lib/util/file.h"

/* Reading more than this takes too long for one step. */
#define PROCFS_MAX_THREADS 64
#define PROCFS_MAX_CHILDREN 1024

/* CPU time in ticks of sysconf(_SC_CLK_TCK), each figure rounded down. */
struct procfs_times {
	uint64_t user, system;
};

struct procfs_stat {
	uint32_t parent;
	uint64_t start_ticks; /* since boot; with the pid, this identifies the process */
	uint64_t threads;
	struct procfs_times own, reaped;
	bool is_thread;	   /* /proc answers to a thread's id too */
	bool being_reaped; /* its times may or may not be in its parent's `reaped` yet */
};

struct procfs_memory {
	uint64_t anon_bytes, file_bytes, swap_bytes;
};

struct procfs_children {
	uint32_t pids[PROCFS_MAX_CHILDREN];
	size_t n;
	bool threaded;
};

/*
 * Opens /proc/PID/task, from which the paths to a process's files take the fewest lookups. Returns
 * a descriptor, which never refers to another process, or an error.
 */
MUST_CHECK int procfs_open(int proc_fd, uint32_t pid);

/* An open process. Files that may be read again stay open, as opening costs as much as reading. */
struct procfs_process {
	uint32_t pid;
	int fd; /* from procfs_open(), which may have failed */
	int stat_fd, children_fd;
};

/* Takes the descriptor. */
static inline struct procfs_process procfs_process(uint32_t pid, int fd)
{
	return (struct procfs_process){ pid, fd, -1, -1 };
}

void procfs_process_done(struct procfs_process *process);

MUST_CHECK int procfs_read_stat(struct procfs_process *process, struct file_text *buffer,
				struct procfs_stat *ret);

/* Reads the same without opening the process first. A hidden process may seem to be gone. */
MUST_CHECK int procfs_read_stat_by_pid(int proc_fd, uint32_t pid, struct file_text *buffer,
				       struct procfs_stat *ret);

/* Reads how much is resident or swapped. Zombies and kernel threads have nothing. */
MUST_CHECK int procfs_read_memory(int process_fd, struct file_text *buffer,
				  struct procfs_memory *ret);

/* Reads the same but for swap, and faster. After -ENODATA, use procfs_read_memory(). */
MUST_CHECK int procfs_read_resident(int process_fd, struct file_text *buffer,
				    struct procfs_memory *ret);

/*
 * Lists every child that is there throughout the call. If the process is `threaded`, one whose
 * parent thread exits meanwhile may only show in the next call. Fails with -ESRCH also on a kernel
 * without CONFIG_PROC_CHILDREN, with -E2BIG past the limits, and with -EBUSY if they keep exiting.
 * A `draft` is cheaper, but may leave out a child if it lists any, so another call must follow.
 */
MUST_CHECK int procfs_read_children(struct procfs_process *process, bool draft,
				    struct procfs_children *ret);

/* An open directory of processes or threads. */
struct procfs_listing;

MUST_CHECK int procfs_list(int dir_fd, const char *path, struct procfs_listing **ret);
void procfs_listing_free(struct procfs_listing *listing);
DEFINE_CLEANUP(struct procfs_listing *, procfs_listing_free)

/* Returns 1 with the next id, 0 after the last, or an error. */
MUST_CHECK int procfs_listing_next(struct procfs_listing *listing, uint32_t *ret);
