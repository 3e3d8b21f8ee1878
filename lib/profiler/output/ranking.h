/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/profiler/output/calltree.h"

/*
 * Prints a table of the functions whose own share of the samples changed most, like
 * ranking_print_hottest(). Returns 0 or -ENOMEM.
 */
MUST_CHECK int ranking_print_changes(const struct calltree *tree, size_t max_rows, size_t width,
				     FILE *stream);
