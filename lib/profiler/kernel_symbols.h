/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/symbols.h"

/* Names sorted addresses in the running kernel, if the caller may know. */
void kernel_symbols_find(struct symbols_query *queries, size_t n);
