/* SPDX-License-Identifier: MIT */
/* Names the stubs through which a binary calls shared libraries. No symbol covers those. */
#pragma once

#include "lib/profiler/elf_image.h"

/* As in perf, a stub has the name of the function that it leads to, and this. */
#define PLT_SUFFIX "@plt"

/* Fills in the queries that have no name yet, and are the address of an instruction in a stub. */
void plt_find_symbols(const struct elf_image *image, struct symbols_query *queries, size_t n);
