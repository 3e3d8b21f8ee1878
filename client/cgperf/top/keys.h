/* SPDX-License-Identifier: MIT */
/* What each key does in top, and the help screen that says so. */
#pragma once

#include "client/cgperf/common/text_layout.h"
#include "client/cgperf/top/source.h"
#include "client/cgperf/top/view.h"

/* Acts on a key from terminal_read_key(). Returns false to quit. The view then needs updating. */
MUST_CHECK bool keys_handle(struct view *view, struct source *source, long key);

/* Writes the help screen, and sets the layout's margin. */
void keys_write_help(struct text_layout *layout, bool is_recording);
