/* SPDX-License-Identifier: MIT */
#pragma once

#include "profiler/output/calltree.h"

/* Each returns 0 or -ENOMEM. A failed write shows on the stream. */
MUST_CHECK int folded_write(const struct profile *profile, FILE *stream);
