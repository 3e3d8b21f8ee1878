/* SPDX-License-Identifier: MIT */
/* Names addresses in the running kernel. */
#pragma once

#include "lib/profiler/symbols.h"

/* Takes queries sorted by address. Without the privilege to see symbols, none gets a name. */
void kernel_symbols_find(struct symbols_query *queries, size_t n);
