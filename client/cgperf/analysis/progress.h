/* SPDX-License-Identifier: MIT */
/* Shows on standard error how far a long analysis has come. A short one shows nothing. */
#pragma once

#include "lib/util/util.h"

/* On a terminal one line is rewritten. Elsewhere a line is added now and then. */
struct progress {
	bool on_terminal, shown;
	uint64_t due_ns;
};

void progress_init(struct progress *progress);
bool progress_is_due(const struct progress *progress);

/* Shows the count, and the share of the file. The share is negative if it is not known. */
void progress_show(struct progress *progress, uint64_t n_snapshots, double share);

/* Erases the line, so that other output can be printed. */
void progress_clear(struct progress *progress);
