/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/types.h>

#include "lib/profiler/cfi.h"
#include "lib/profiler/elf_image.h"
#include "lib/profiler/memory_budget.h"
#include "lib/profiler/output/intern.h"
#include "lib/profiler/output/profile.h"

/* Executable memory, as the kernel describes it. */
struct binary_region {
	uint64_t start, end, offset;
	uint64_t device, inode;
	const char *path;
};

/* An address that was in some stack. */
struct binary_site {
	uint64_t address;		   /* as the binary's symbols have it */
	const struct cfi_rules *rules;	   /* NULL if there are none */
	bool entry_point;		   /* of a program, where nothing is left to unwind */
	const struct profile_frame *frame; /* set by symbolize_binaries() */
};

/* Where code comes from. */
struct binary {
	enum {
		BINARY_FILE,
		BINARY_VDSO,
		BINARY_JIT,
		BINARY_KERNEL,
	} kind;
	const char *path; /* for code made at run time, that of its perf map */
	int fd, debug_fd;
	int root_fd; /* borrowed, or -1 */
	uid_t owner; /* beside root, who may have written the perf map */
	bool loaded;
	uint64_t delay_ns; /* what looking up its rules took beyond the usual */
	struct elf_image image;
	struct intern_entry *sites;
	struct binary *next;
};

/*
 * All the code of a recording. Files are opened as soon as they are mapped, and stay open, since
 * their container may exit. They are read once a sample falls in them, and their names at the end.
 */
struct binaries {
	struct binary *all, *kernel;
	struct intern_entry *files, *roots;
	bool unwinding;
	struct memory_budget cfi_budget;
	uint64_t perf_map_bytes_left;
	int max_fd;
	bool out_of_descriptors, kernel_hidden;
	struct arena arena;
};

/* Returns 0 or -ENOMEM. Without `unwinding`, sites have no rules. */
MUST_CHECK int binaries_init(struct binaries *binaries, bool unwinding);
void binaries_done(struct binaries *binaries);

/* A descriptor of a process's root folder, which is theirs to close; or -1. */
int binaries_root_of(struct binaries *binaries, uint32_t pid);

/* Whether a region has a file, or the vDSO, behind it. */
bool binary_region_is_backed(const struct binary_region *region);

/* These return NULL if out of memory. A binary that cannot be read just has no rules or names. */
struct binary *binaries_of_region(struct binaries *binaries, uint32_t pid, int root_fd,
				  const struct binary_region *region);
struct binary *binaries_add_jit(struct binaries *binaries, uint32_t pid, int root_fd);
/* Takes an offset in a file, and otherwise an address. */
struct binary_site *binaries_site(struct binaries *binaries, struct binary *binary,
				  uint64_t position);

/* Whether it is shared memory with no ELF file in it, which is how some JIT compilers work. */
bool binaries_is_jit_memory(struct binaries *binaries, struct binary *binary);

/* Looks again for the perf maps that were not there yet. */
void binaries_find_perf_maps(struct binaries *binaries);

/* Gives each site its frame. No site may be added afterwards. Returns 0 or -ENOMEM. */
MUST_CHECK int symbolize_binaries(struct binaries *binaries, struct profile *profile);
