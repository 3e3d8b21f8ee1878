/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/symbols.h"

/*
 * Sets ret[i] to the C++ spelling of queries[i].name, for the caller to free. It leaves ret[i]
 * alone where the name is not mangled, or cannot be demangled.
 */
void demangle_names(const struct symbols_query *queries, size_t n, char **ret);
