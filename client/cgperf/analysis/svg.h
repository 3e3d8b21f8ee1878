/* SPDX-License-Identifier: MIT */
/* Draws the charts of a recording's incidents as one SVG picture. */
#pragma once

#include "client/cgperf/analysis/charts.h"

/* Draws them one below the other. The caller checks the stream for errors. */
void svg_draw_charts(const struct chart_list *charts, const char *title, FILE *out);
