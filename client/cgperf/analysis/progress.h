/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

/*
 * Tells standard error how far a long job has come: on a terminal in one line that is rewritten,
 * elsewhere in a line now and then. A short job says nothing.
 */
struct progress {
	bool on_terminal, shown;
	uint64_t due_ns;
};

void progress_init(struct progress *progress);
bool progress_is_due(const struct progress *progress);

/* The share is negative if it is not known. */
void progress_show(struct progress *progress, uint64_t n_snapshots, double share);

/* Makes way for other output. */
void progress_clear(struct progress *progress);
