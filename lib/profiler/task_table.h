/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/address_space.h"
#include "lib/profiler/binaries.h"

struct task_process {
	uint32_t pid;
	unsigned n_threads;
	struct address_space space;
	int root_fd;	    /* borrowed, or -1 */
	struct binary *jit; /* NULL until it has anonymous code */
	uint64_t epoch;	    /* in which all its mappings were known */
	uint64_t read_ns;   /* when /proc was last asked */
	bool in_exec;	    /* its new program has not been seen to run */
	UT_hash_handle hh;
};

struct task_thread {
	uint32_t tid;
	struct task_process *process;
	char name[16];	/* empty if unknown */
	uint64_t epoch; /* in which its name was known */
	uint64_t exit_ns;
	size_t event_set; /* the recorder's */
	UT_hash_handle hh;
};

/*
 * The target's threads and address spaces, as they were at the time of the record in hand.
 * What the records did not tell is read from /proc. Starts out zeroed but for the binaries.
 * Functions that return int give 0 or -ENOMEM, and the others NULL if out of memory.
 */
struct task_table {
	struct binaries *binaries;
	struct task_process *processes;
	struct task_thread *threads;
	uint64_t epoch; /* goes up whenever records were missed */
};

/* Reads a process and the names of its threads. It is no error if it is gone. */
MUST_CHECK int tasks_read(struct task_table *tasks, uint32_t pid);

/* What the kernel reports. */
MUST_CHECK int task_table_fork(struct task_table *tasks, uint32_t pid, uint32_t tid,
			       uint32_t parent_pid, uint32_t parent_tid);
MUST_CHECK int task_table_rename(struct task_table *tasks, uint32_t pid, uint32_t tid,
				 const char *name, bool exec);
MUST_CHECK int task_table_map(struct task_table *tasks, uint32_t pid, uint32_t tid,
			      const struct binary_region *region);
void task_table_exit(struct task_table *tasks, uint32_t tid, uint64_t time_ns);

struct task_thread *task_table_thread(struct task_table *tasks, uint32_t pid, uint32_t tid);

/* Returns 0, -ENOENT if there is no code at the address, or -ENOMEM. */
MUST_CHECK int task_table_site(struct task_table *tasks, struct task_process *process,
			       uint64_t address, struct binary_site **ret);

/* Forgets who exited before then. A thread is still sampled for a while after its exit. */
void task_table_reap(struct task_table *tasks, uint64_t before_ns);

void task_table_done(struct task_table *tasks);
