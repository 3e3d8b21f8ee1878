/* SPDX-License-Identifier: MIT */
/* Tracks the target's threads and address spaces as the perf records change them. */
#pragma once

#include "lib/profiler/address_space.h"
#include "lib/profiler/perf_record.h"

struct task_process {
	uint32_t pid;
	unsigned n_threads;
	struct address_space space;
	int root_fd; /* borrowed, or as from binaries_root_of() */
	enum language language;
	struct binary *jit; /* NULL until it has anonymous code */
	uint64_t epoch;	    /* the last in which all its mappings were known */
	uint64_t read_ns;   /* when its mappings were last read from /proc */
	bool in_exec;	    /* its new program has not been seen to run */
	UT_hash_handle hh;
};

struct task_thread {
	uint32_t tid;
	struct task_process *process;
	char name[16];	/* empty if unknown */
	uint64_t epoch; /* the last in which its name was known */
	uint64_t exit_ns;
	size_t event_set; /* the highest that gave a sample; see perf_sampler_event_set() */
	UT_hash_handle hh;
};

/*
 * The table shows the state at the time of the current record. Whatever the records did not tell is
 * read from /proc. It starts out zeroed except for `binaries`.
 */
struct task_table {
	struct binaries *binaries;
	struct task_process *processes;
	struct task_thread *threads;
	uint64_t epoch; /* goes up whenever records were missed */
};

/* Applies a record of a fork, a new name, a mapping or an exit, and ignores others. */
void task_table_apply(struct task_table *tasks, const struct perf_record *record);

/* Finds or adds a thread, and reads its name and its process's mappings if they are stale. */
struct task_thread *task_table_thread(struct task_table *tasks, uint32_t pid, uint32_t tid);

/* Returns the site at an address in a process, or NULL if there is no code there. */
struct binary_site *task_table_site(struct task_table *tasks, struct task_process *process,
				    uint64_t address);

/* Forgets the threads that exited before then. A thread is still sampled just after its exit. */
void task_table_reap(struct task_table *tasks, uint64_t before_ns);

void task_table_done(struct task_table *tasks);
