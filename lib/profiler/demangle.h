/* SPDX-License-Identifier: MIT */
/* Demangles C++ symbols from untrusted binaries. */
#pragma once

#include "lib/profiler/symbols.h"

/*
 * Sets ret[i] to the demangled form of queries[i].name, which the caller frees. Leaves ret[i] alone
 * where the name is not mangled or cannot be demangled.
 */
void demangle_names(const struct symbols_query *queries, size_t n, char **ret);
