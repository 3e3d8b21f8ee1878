/* SPDX-License-Identifier: MIT */
#pragma once

#include "client/cgperf/analysis/charts.h"

/* Draws finished charts, one below the other. Returns 0 or -ENOMEM; the caller checks the stream.
 */
MUST_CHECK int svg_draw_charts(const struct charts *charts, const char *title, FILE *out);
