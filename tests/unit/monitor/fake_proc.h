/* SPDX-License-Identifier: MIT */
#pragma once

#include "tests/unit/support.h"

/* A simulated /proc, and a clock that moves with each access to it. */

#define MAX_PID 1100

/* A host, which is written to the folder "proc". Every process has 1, 2, 4 and 8 KiB of memory. */
extern struct host {
	struct process {
		char state; /* 0 if there is none */
		uint32_t parent;
		unsigned start, user, reaped;
		bool subreaper, is_thread, hidden;
	} processes[MAX_PID];
	bool lists_children, has_free_swap;

	/* Called before each access to /proc, with its number. */
	void (*meanwhile)(unsigned access);
	unsigned accesses, opens, listings, full_reads, memory_reads;
	const char *const *children_texts; /* what the next reads of such a file give */
	uint64_t now_ns;
} host;

/* The tree of 10 is 10(11(12(13)) 14), with 31 ticks of user time. 20 is a stranger. */
void boot(bool lists_children);

/* Writes a process's files anew, after a change to its entry. */
void publish(uint32_t pid);

void spawn(uint32_t pid, uint32_t parent, unsigned user);
void exits(uint32_t pid);

/* The kernel reaps in three steps: it claims the zombie, credits the parent, and releases it. */
void claim(uint32_t pid);
void credit(uint32_t pid);
void release(uint32_t pid);
void reap(uint32_t pid);
