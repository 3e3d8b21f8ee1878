/* SPDX-License-Identifier: MIT */
/* Reads the table of functions that Go's runtime needs, and that stripping therefore keeps. */
#pragma once

#include "lib/profiler/elf_image.h"

struct go_table;

/*
 * Returns the table of an untrusted binary, or NULL if it has none that agrees with its code.
 * Subtracts what it reads from the budget. Borrows the image.
 */
struct go_table *go_table_new(const struct elf_image *image, uint64_t *budget_bytes);
void go_table_free(struct go_table *table);

/* Names the queries that have no name yet. The table may be NULL. */
void go_table_find_symbols(const struct go_table *table, struct symbols_query *queries, size_t n);

/* Returns whether the function at an address has nothing on the stack. The table may be NULL. */
bool go_table_is_frameless(const struct go_table *table, uint64_t address);
