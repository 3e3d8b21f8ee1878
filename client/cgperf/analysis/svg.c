/* SPDX-License-Identifier: MIT */
/* Writes each chart's summary, a plot of the harm, plots of load, and a time axis. */
#include <math.h>

#include "client/cgperf/analysis/charts.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/common/text_layout.h"
#include "lib/detector/summary.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/escape.h"

/* These are in pixels. */
#define MARGIN 16
#define PLOT_LEFT 64
#define COLUMN_WIDTH 4
#define PLOT_WIDTH (CHART_COLUMNS * COLUMN_WIDTH)
#define WIDTH (PLOT_LEFT + PLOT_WIDTH + 2 * MARGIN)
#define LINE_HEIGHT 18
#define HARM_HEIGHT 120
#define LOAD_HEIGHT 44

/* So much fits the width in the style's font, whose letters are all 0.6 em wide. */
#define LINE_CHARACTERS 122
#define MAX_TIME_TICKS 9
/* Within this share of a plot's height from either end, a label would overlap the end's. */
#define MIN_TICK_GAP 0.1

#define PERCENT 0.01
#define MIB 0x1p20

static const struct svg_quantity {
	const char *words, *suffix;
	double unit;	 /* of the ticks */
	double min_peak; /* in that unit, so that the noise of an idle container stays low */
} quantities[] = {
	[CHART_EFFICIENCY] = { NULL, "", 1, 1 },
	[CHART_RUNQUEUE] = { "the number of its tasks that waited for a CPU", "", 1, 0.01 },
	[CHART_CPU_WAIT] = { "the share of the time spent waiting for a CPU", "%", PERCENT, 1 },
	[CHART_IO_WAIT] = { "the share of the time spent stalled on a disk", "%", PERCENT, 1 },
	[CHART_MEMORY_WAIT] = { "the share of the time spent stalled on memory", "%", PERCENT, 1 },
	[CHART_CPUS] = { "CPUs used", "", 1, 0.1 },
	[CHART_TRAFFIC] = { "MiB a second read and written", "", MIB / NS_PER_S, 1 },
	[CHART_MEMORY] = { "MiB of memory used", "", MIB, 1 },
};

static const char style[] = "text{font:13px monospace;fill:#222;white-space:pre}"
			    ".heading{font-weight:bold}"
			    ".tick{font-size:11px;fill:#555}"
			    ".frame{fill:none;stroke:#bbb}"
			    ".span{fill:#fdf0d5}"
			    ".norm{stroke:#444;stroke-dasharray:4 3}"
			    ".harm{fill:none;stroke:#b3261e;stroke-width:1.5}"
			    ".suspect{fill:#1f62a8}"
			    ".other{fill:#9aa3ad}";

struct svg_canvas {
	FILE *out;
	int y; /* where the next thing starts */
};

/* Draws text in as many lines as it needs. */
static void draw_text(struct svg_canvas *canvas, const char *class, const char *text)
{
	CLEANUP(text_layout_done) struct text_layout layout = { LINE_CHARACTERS };

	text_layout_paragraph(&layout, "", "%s", text);
	for (size_t i = 0; i < layout.lines.n; i++) {
		canvas->y += LINE_HEIGHT;
		fprintf(canvas->out, "<text class=\"%s\" x=\"%d\" y=\"%d\">", class, PLOT_LEFT,
			canvas->y - 5);
		escape_write_xml(layout.lines.items[i], canvas->out);
		fputs("</text>\n", canvas->out);
	}
}

/* Draws the line above a plot, and frees its text. */
static void draw_label(struct svg_canvas *canvas, char *text)
{
	canvas->y += 6;
	draw_text(canvas, "label", text);
	free(text);
}

static double x_at(const struct chart *chart, uint64_t time_ns)
{
	return PLOT_LEFT + COLUMN_WIDTH * chart_column_at(chart, time_ns);
}

/* Rounds up to a multiple of half a power of ten. */
static double round_up(double value)
{
	double unit = pow(10, floor(log10(value))) / 2;

	return ceil(value / unit) * unit;
}

static double peak_of(const struct chart_series *series)
{
	double peak = 0;

	for (size_t i = 0; i < CHART_COLUMNS; i++)
		peak = fmax(peak, chart_series_value(series, i));
	return peak;
}

/* A plot from 0 at its bottom to `top`, whose ticks are in multiples of `unit`. */
struct svg_plot {
	int height;
	double top, unit;
	const char *suffix, *class;
	bool filled;
};

static double y_at(const struct svg_canvas *canvas, const struct svg_plot *plot, double value)
{
	return canvas->y + plot->height * (1 - fmin(value / plot->top, 1));
}

static void draw_tick(const struct svg_canvas *canvas, const struct svg_plot *plot, double value)
{
	fprintf(canvas->out,
		"<text class=\"tick\" x=\"%d\" y=\"%.0f\" text-anchor=\"end\">%.*g%s</text>\n",
		PLOT_LEFT - 6, y_at(canvas, plot, value) + 4, value / plot->unit < 999.5 ? 3 : 7,
		value / plot->unit, plot->suffix);
}

/* Draws a series as steps, with a gap where nothing was measured. */
static void draw_steps(const struct svg_canvas *canvas, const struct svg_plot *plot,
		       const struct chart_series *series)
{
	int bottom = canvas->y + plot->height;
	bool drawing = false;

	fprintf(canvas->out, "<path class=\"%s\" d=\"", plot->class);
	for (int i = 0; i <= CHART_COLUMNS; i++) {
		double value = i < CHART_COLUMNS ? chart_series_value(series, i) : NAN;
		double y = y_at(canvas, plot, value);
		int x = PLOT_LEFT + i * COLUMN_WIDTH;

		if (!isnan(value) && !drawing)
			fprintf(canvas->out, "M%d %.1f", x, plot->filled ? bottom : y);
		if (!isnan(value))
			fprintf(canvas->out, "V%.1fh%d", y, COLUMN_WIDTH);
		else if (drawing && plot->filled)
			fprintf(canvas->out, "V%dz", bottom);
		drawing = !isnan(value);
	}
	fputs("\"/>\n", canvas->out);
}

static void draw_box(const struct svg_canvas *canvas, const char *class, double left, double right,
		     int height)
{
	fprintf(canvas->out,
		"<rect class=\"%s\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>\n", class,
		left, canvas->y, right - left, height);
}

static void draw_plot(const struct svg_canvas *canvas, const struct svg_plot *plot,
		      const struct chart_series *series)
{
	const struct chart *chart = series->chart;

	draw_box(canvas, "span", x_at(chart, chart->harm_from_ns), x_at(chart, chart->harm_to_ns),
		 plot->height);
	draw_box(canvas, "frame", PLOT_LEFT, PLOT_LEFT + PLOT_WIDTH, plot->height);
	draw_steps(canvas, plot, series);
	draw_tick(canvas, plot, plot->top);
	draw_tick(canvas, plot, 0);
}

static void draw_harm(struct svg_canvas *canvas, const struct chart_series *series)
{
	static const Cgperf__V1__Evidence none = CGPERF__V1__EVIDENCE__INIT;
	const Cgperf__V1__Evidence *evidence = series->chart->incident->evidence ?: &none;
	const struct svg_quantity *quantity = &quantities[series->quantity];
	double norm = evidence->norm, peak = peak_of(series);
	bool is_relative = series->quantity == CHART_EFFICIENCY && norm > 0;
	struct svg_plot plot = { .height = HARM_HEIGHT,
				 .unit = is_relative ? norm : quantity->unit,
				 .suffix = is_relative ? "×" : quantity->suffix,
				 .class = "harm" };

	draw_label(canvas, xasprintf("%s: slowdown, as %s%s", series->name,
				     quantity->words	       ?:
					     evidence->measure ?:
								 "cost",
				     is_relative ? " over its norm" : ""));

	/* One wild window must not flatten the rest. */
	if (evidence->observed > 0 && series->quantity != CHART_RUNQUEUE)
		peak = fmin(peak, 2 * evidence->observed);
	plot.top = plot.unit * round_up(fmax(fmax(peak, norm) / plot.unit, quantity->min_peak));
	/* The two clocks of a share are not read at one instant, so it can slightly exceed 1. */
	plot.top = plot.unit == PERCENT && !is_relative ? fmin(plot.top, 1) : plot.top;
	draw_plot(canvas, &plot, series);
	if (evidence->has_norm)
		fprintf(canvas->out, "<path class=\"norm\" d=\"M%d %.1fh%d\"/>\n", PLOT_LEFT,
			y_at(canvas, &plot, norm), PLOT_WIDTH);
	if (norm > MIN_TICK_GAP * plot.top && norm < (1 - MIN_TICK_GAP) * plot.top)
		draw_tick(canvas, &plot, norm);
	canvas->y += plot.height;
}

static void draw_load(struct svg_canvas *canvas, const struct chart_series *series)
{
	const struct svg_quantity *quantity = &quantities[series->quantity];
	double peak = fmax(peak_of(series) / quantity->unit, quantity->min_peak);
	const struct svg_plot plot = { .height = LOAD_HEIGHT,
				       .top = quantity->unit * round_up(peak),
				       .unit = quantity->unit,
				       .suffix = quantity->suffix,
				       .class = series->suspect ? "suspect" : "other",
				       .filled = true };

	if (series->suspect)
		draw_label(canvas,
			   xasprintf("%s by the suspect %s (score up to %.2f)", quantity->words,
				     series->name, series->suspect->score));
	else
		draw_label(canvas, xasprintf("%s by %s", quantity->words, series->name));
	draw_plot(canvas, &plot, series);
	canvas->y += plot.height;
}

static void draw_time_axis(struct svg_canvas *canvas, const struct chart *chart)
{
	static const uint64_t steps_s[] = { 1,	 2,   5,   10,	 15,   30,    60,    120,
					    300, 600, 900, 1800, 3600, 10800, 21600, 86400 };
	uint64_t length_ns = chart->to_ns - chart->from_ns, step_ns = NS_PER_S;

	for (size_t i = 1; length_ns / step_ns >= MAX_TIME_TICKS; i++)
		step_ns = i < ARRAY_SIZE(steps_s) ? steps_s[i] * NS_PER_S : 2 * step_ns;

	for (uint64_t i = chart->from_ns / step_ns + 1; i <= chart->to_ns / step_ns; i++) {
		struct short_text time = human_time(i * step_ns, gmtime_r);
		double x = x_at(chart, i * step_ns);
		const char *clock = time.text + strlen("YYYY-MM-DD ");

		fprintf(canvas->out,
			"<path class=\"frame\" d=\"M%.1f %dv4\"/>"
			"<text class=\"tick\" x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.10s</text>\n",
			x, canvas->y, x, canvas->y + 16,
			streq(clock, "00:00:00") ? time.text : clock);
	}
	canvas->y += LINE_HEIGHT;
}

static void draw_chart(struct svg_canvas *canvas, const struct chart *chart)
{
	CLEANUP(freep) char *summary = summary_format(chart->incident);
	char heading[64];

	snprintf(heading, sizeof(heading), "From %s UTC",
		 human_time(chart->harm_from_ns, gmtime_r).text);
	fputs("<g class=\"incident\">\n", canvas->out);
	canvas->y += 2 * MARGIN;
	draw_text(canvas, "heading", heading);
	draw_text(canvas, "summary", summary);
	draw_harm(canvas, &chart->series[0]);
	for (size_t i = 1; i < chart->n_series; i++)
		draw_load(canvas, &chart->series[i]);
	draw_time_axis(canvas, chart);
	fputs("</g>\n", canvas->out);
}

void charts_draw_svg(const struct charts *charts, const char *title, FILE *out)
{
	CLEANUP(freep) char *body = NULL;
	size_t size;
	/* The height comes first in the file, and is only known once the body has been drawn. */
	struct svg_canvas canvas = { ALLOC_CHECK(open_memstream(&body, &size)), MARGIN };

	draw_text(&canvas, "heading", title);
	draw_label(&canvas,
		   xstrdup(charts->n > 0 ? "An incident's time is shaded, and any norm is dashed." :
					   "No incidents."));
	for (size_t i = 0; i < charts->n; i++)
		draw_chart(&canvas, &charts->items[i]);
	if (charts->n_left_out > 0)
		draw_label(&canvas,
			   xasprintf("%zu later incidents are not drawn.", charts->n_left_out));
	fclose(canvas.out);

	fprintf(out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		"viewBox=\"0 0 %d %d\">\n<title>",
		WIDTH, canvas.y + MARGIN, WIDTH, canvas.y + MARGIN);
	escape_write_xml(title, out);
	fprintf(out,
		"</title>\n<style>%s</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n%s</svg>\n",
		style, ALLOC_CHECK(body));
}
