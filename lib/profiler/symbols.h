/* SPDX-License-Identifier: MIT */
#pragma once

#include <libelf.h>

#include "lib/util/util.h"

/* Longer names are cut. */
#define SYMBOLS_MAX_NAME_BYTES 4096

/*
 * An address to be named. Far fewer are sampled than there are symbols, so it is the addresses that
 * are sorted, and the symbols pass by once and are not kept.
 */
struct symbols_query {
	uint64_t address;
	char *name; /* the caller's to free; NULL if no symbol covers the address */
	uint64_t start, size;
	uint64_t precedence; /* of symbols that overlap, the highest wins */
};

/* Each answers queries that are sorted by address, and otherwise zeroed. Damage is skipped. */
void symbols_from_elf(Elf *elf, Elf_Scn *table, struct symbols_query *queries, size_t n);
void symbols_from_kallsyms(FILE *kallsyms, struct symbols_query *queries, size_t n);
/* Returns the bytes read. */
uint64_t symbols_from_perf_map(FILE *map, uint64_t max_bytes, struct symbols_query *queries,
			       size_t n);
