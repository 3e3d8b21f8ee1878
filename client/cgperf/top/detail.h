/* SPDX-License-Identifier: MIT */
/* The pane that shows one row in full. */
#pragma once

#include "client/cgperf/common/text_layout.h"
#include "client/cgperf/top/model.h"

/* Writes all that is known of a row and why the rest is not, and sets the layout's margin. */
void detail_write(struct text_layout *layout, const struct model *model,
		  const struct model_row *row);
