/* SPDX-License-Identifier: MIT */
/* What top's screen shows, and what each key does to it. */
#pragma once

#include "client/cgperf/top/source.h"
#include "client/cgperf/top/view.h"

/* Draws everything, at any size of terminal, and scrolls the view to fit. */
void screen_draw(const struct source_status *source, const struct model *model, struct view *view);

/* These write the text of a pane, and set the layout's margin. A row's has all that is known. */
void detail_write(struct text_layout *layout, const struct model *model,
		  const struct model_row *row);
void keys_write_help(struct text_layout *layout, bool is_recording);

/* Acts on a key from terminal_read_key(). Returns false to quit. The view then needs updating. */
MUST_CHECK bool keys_handle(struct view *view, struct source *source, long key);
