/* SPDX-License-Identifier: MIT */
#pragma once

#include "client/cgperf/common/text_layout.h"
#include "client/cgperf/top/source.h"
#include "client/cgperf/top/view.h"

#define KEYS_QUIT 1

/*
 * Acts on what terminal_read_key() gave. The view then needs view_update().
 * Returns 0, KEYS_QUIT or -ENOMEM.
 */
MUST_CHECK int keys_handle(struct view *view, struct source *source, long key);

/* Writes the help screen. Sets the sheet's margin. */
void keys_write_help(struct text_layout *layout, const struct source *source);
