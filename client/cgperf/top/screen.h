/* SPDX-License-Identifier: MIT */
#pragma once

#include "client/cgperf/top/source.h"
#include "client/cgperf/top/terminal.h"
#include "client/cgperf/top/view.h"

/* Draws everything, at any size, and scrolls the view to fit. Returns 0 or -ENOMEM. */
MUST_CHECK int screen_draw(const struct terminal *terminal, const struct source *source,
			   const struct model *model, struct view *view);
