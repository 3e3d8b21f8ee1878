/* SPDX-License-Identifier: MIT */
/* Draws top's screen. */
#pragma once

#include "client/cgperf/top/source.h"
#include "client/cgperf/top/view.h"

/* Draws everything, at any size of terminal, and scrolls the view to fit. */
void screen_draw(const struct source_status *source, const struct model *model, struct view *view);
