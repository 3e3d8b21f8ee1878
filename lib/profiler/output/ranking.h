/* SPDX-License-Identifier: MIT */
/* Prints tables of functions, of at most max_rows rows. Lines are cut to a width that is not 0. */
#pragma once

#include "lib/profiler/output/calltree.h"

/* Lists the functions with the most samples of their own. */
void ranking_print_hottest(const struct profile *profile, size_t max_rows, size_t width,
			   FILE *stream);

/* Lists the functions whose own share of the samples changed most between the sides of a tree. */
void ranking_print_changes(const struct calltree *tree, size_t max_rows, size_t width,
			   FILE *stream);
