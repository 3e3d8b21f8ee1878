/* SPDX-License-Identifier: MIT */
/* Finds the symbols that cover a set of addresses, in an ELF file, kallsyms or a perf map. */
#pragma once

#include <libelf.h>

#include "lib/util/util.h"

/* Longer names are cut, so that a binary cannot choose how much is allocated. */
#define SYMBOLS_MAX_NAME_BYTES 4096

/*
 * An address to be named. There are far fewer of these than symbols, so the addresses are sorted,
 * and the symbols are read in one pass and not kept.
 */
struct symbols_query {
	uint64_t address;
	char *name; /* the caller's to free; NULL if no symbol covers the address */
	uint64_t start, size;
	uint64_t precedence; /* of symbols that overlap, the highest wins */
};

/* Each fills in queries that are sorted by address and start out zeroed. Damage is skipped. */
void symbols_from_elf(Elf *elf, Elf_Scn *table, struct symbols_query *queries, size_t n);
void symbols_from_kallsyms(FILE *kallsyms, struct symbols_query *queries, size_t n);
/* Reads at most max_bytes, and returns how many it read. */
uint64_t symbols_from_perf_map(FILE *map, uint64_t max_bytes, struct symbols_query *queries,
			       size_t n);

/* Names addresses in the running kernel. Without the privilege to see symbols, none gets a name. */
void symbols_from_kernel(struct symbols_query *queries, size_t n);

/* Sets ret[i], which the caller frees, wherever queries[i].name is mangled C++ or Rust. */
void symbols_demangle(const struct symbols_query *queries, size_t n, char **ret);
