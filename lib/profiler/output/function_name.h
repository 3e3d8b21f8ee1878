/* SPDX-License-Identifier: MIT */
/* The ways in which tools spell one function. Each of these shortens a name in place. */
#pragma once

#include "lib/util/util.h"

/* Drops an offset, a version and the marks of flame graphs. Returns whether one was "inlined". */
bool function_name_drop_marks(char *name);

/* Drops what a compiler adds to the copies of a function, and what changes with each build. */
void function_name_drop_build(char *name);

/* Drops C++'s arguments and return type, as perf does, and Go's type arguments. */
void function_name_drop_signature(char *name);

/* Drops that too, and all else that stackcollapse-perf.pl does. */
void function_name_collapse(char *name);

/* Makes a function's cold part, or its part in the vDSO, the function itself. */
void function_name_drop_part(char *name);

/* Drops what the C library's and the kernel's other names for a function have in addition. */
void function_name_drop_alias(char *name);

/* Whether it is such a name even without knowing its binary, as "__read" is not. */
bool function_name_is_alias(const char *name);

/*
 * Returns the symbol of a Rust function that was demangled as C++, so that it can be demangled
 * properly, or else NULL. The caller frees it.
 */
char *function_name_rust_symbol(const char *name);
