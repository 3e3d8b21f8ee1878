/* SPDX-License-Identifier: MIT */
/* Keeps the binaries that a profiled workload runs, and the addresses sampled in each. */
#pragma once

#include <sys/types.h>

#include "lib/profiler/cfi.h"
#include "lib/profiler/go_table.h"
#include "lib/profiler/memory_budget.h"
#include "lib/profiler/output/intern.h"
#include "lib/profiler/output/profile.h"

/* A range of executable memory, from a perf record or a line of /proc/PID/maps. */
struct binary_region {
	uint64_t start, end, offset;
	uint64_t device, inode;
	const char *path;
};

#define JAVA_FRAME_POINTER_FLAG "-XX:+PreserveFramePointer"

/* The runtimes that get advice of their own. In a process with several, the last here counts. */
enum language {
	LANGUAGE_OTHER,
	LANGUAGE_PYTHON,
	LANGUAGE_NODE,
	LANGUAGE_JAVA,
	N_LANGUAGES,
};

/* A code address that appeared in at least one stack. */
struct binary_site {
	const struct binary *binary;
	uint64_t address;	       /* as in the binary's symbol table */
	const struct cfi_rules *rules; /* NULL if there are none */
	bool entry_point;	       /* in a program's start-up code, which has no caller */
	bool frameless;		       /* in Go code that has made no frame, or has removed it */
	const struct profile_frame *frame; /* set by binaries_symbolize() */
};

/* A source of code: an ELF file, the vDSO, the output of a JIT compiler, or the kernel. */
struct binary {
	enum {
		BINARY_FILE,
		BINARY_VDSO,
		BINARY_JIT,
		BINARY_KERNEL,
	} kind;
	const char *path; /* for JIT code, the path of its perf map */
	int fd, debug_fd;
	int root_fd;		/* borrowed, or as from binaries_root_of() */
	uid_t owner;		/* the user besides root who may own the perf map */
	enum language language; /* whose runtime this is, or generated it */
	bool loaded, image_is_native;
	bool denied, deleted;	     /* why it may not be open */
	bool lacks_tmp;		     /* its root has no /tmp, or a read-only one */
	bool has_perf_map;	     /* set by binaries_symbolize() */
	bool has_frame_pointer_flag; /* the JVM was started with it */
	uint64_t delay_ns;	     /* time spent in slow lookups of its rules */
	struct elf_image image;
	struct go_table *go;
	struct intern_entry *sites;
	struct binary *next;
};

/*
 * All the binaries of one profile. A file is opened as soon as it is mapped and stays open, since
 * its container may exit. Its headers are read at its first sample, and its symbols at the end.
 */
struct binaries {
	struct binary *all, *kernel;
	struct intern_entry *files, *roots;
	bool unwinding;
	struct memory_budget cfi_budget;
	uint64_t names_budget_bytes; /* for perf maps and MiniDebugInfo */
	int max_fd;
	bool out_of_descriptors;
	struct arena arena;
};

/* Without `unwinding`, no call frame information is loaded and sites have no rules. */
void binaries_init(struct binaries *binaries, bool unwinding);
void binaries_done(struct binaries *binaries);

/* Returns a borrowed descriptor of a process's root directory, -EACCES, or -1. */
int binaries_root_of(struct binaries *binaries, uint32_t pid);

/*
 * Finds or adds the binary behind a region, or returns NULL for anonymous memory. A binary that
 * cannot be read has no rules or names.
 */
struct binary *binaries_of_region(struct binaries *binaries, uint32_t pid, int root_fd,
				  const struct binary_region *region);

/* Adds a binary that stands for all the anonymous code of a process. */
struct binary *binaries_add_jit(struct binaries *binaries, uint32_t pid, int root_fd);

/* Records which runtime generates a live process's JIT code, and how it was started. */
void binaries_set_language(struct binary *jit, uint32_t pid, enum language language);

/* Finds or adds a site. The position is an offset for an ELF file, and otherwise an address. */
struct binary_site *binaries_site(struct binaries *binaries, struct binary *binary,
				  uint64_t position);

/* Returns whether a binary is shared memory with no ELF file in it, as some JIT compilers use. */
bool binaries_is_jit_memory(struct binaries *binaries, struct binary *binary);

/* Opens the perf map of JIT code. If the file was replaced, the new one is used from now on. */
void binaries_open_perf_map(struct binaries *binaries, struct binary *binary);

/* Looks again for the perf maps that did not exist yet. */
void binaries_find_perf_maps(struct binaries *binaries);

/*
 * Adds a frame to the profile for each site, and sets the site's `frame`. No site may be added
 * afterwards. Returns false if there are kernel frames and none of them could be named.
 */
bool binaries_symbolize(struct binaries *binaries, struct profile *profile);
