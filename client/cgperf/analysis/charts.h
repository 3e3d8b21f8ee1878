/* SPDX-License-Identifier: MIT */
/* Gathers, in bounded memory, the series that are drawn for each incident of a recording. */
#pragma once

#include "lib/util/arena.h"
#include "proto/schema.h"

/* These keep the picture to a size that a browser opens and a person can read. */
#define CHARTS_MAX 500
#define CHART_COLUMNS 240
#define CHART_MAX_SUSPECTS 5

enum chart_quantity {
	CHART_EFFICIENCY, /* cost over work */
	CHART_RUNQUEUE,	  /* how many tasks waited for a CPU, on average */
	CHART_CPU_WAIT,	  /* These three are pressure, which is a share of the time. */
	CHART_IO_WAIT,
	CHART_MEMORY_WAIT,
	CHART_CPUS,
	CHART_TRAFFIC, /* bytes read and written in a nanosecond */
	CHART_MEMORY,  /* bytes in use */
	CHART_N_QUANTITIES
};

/* One quantity of one container, over a chart's time. */
struct chart_series {
	const struct chart *chart;
	const char *id, *name; /* The host has no id. */
	enum chart_quantity quantity;
	const struct chart_suspect *suspect; /* or NULL */
	double dividends[CHART_COLUMNS], divisors[CHART_COLUMNS];
};

struct chart {
	Cgperf__V1__Incident *incident; /* its latest update */
	uint64_t from_ns, harm_from_ns, harm_to_ns, to_ns;

	/* These are all that were ever the first suspect, and the others of the latest update. */
	struct chart_suspect {
		char *id, *name;
		double score; /* its highest */
	} suspects[CHART_MAX_SUSPECTS];
	size_t n_suspects;

	/* The victim's harm is followed by the load of the suspects or the host, and the victim. */
	struct chart_series *series;
	size_t n_series;
};

/* The caller sets the first three fields, and zeroes the rest. */
struct charts {
	FILE *samples;		 /* an empty temporary file, which charts_done() closes */
	const char *cost, *work; /* events, or NULL to go by role */
	int error;		 /* of the first write that failed */
	uint64_t n_snapshots, first_ns, last_ns;
	bool has_runqueue; /* in any snapshot */
	struct chart items[CHARTS_MAX];
	size_t n, n_left_out;
	struct arena arena;
};

void charts_add_snapshot(struct charts *charts, const Cgperf__V1__Snapshot *snapshot);
void charts_add_incident(struct charts *charts, const Cgperf__V1__Incident *incident);

/* Makes the series, after the last snapshot. Returns 0, or an error of the temporary file. */
MUST_CHECK int charts_finish(struct charts *charts);
void charts_done(struct charts *charts);

/* Returns where a time lies, from 0 to CHART_COLUMNS. */
double chart_column_at(const struct chart *chart, uint64_t time_ns);

/* Returns NAN where nothing was measured. */
double chart_series_value(const struct chart_series *series, size_t column);

/* Draws finished charts one below the other. The caller checks the stream for errors. */
void charts_draw_svg(const struct charts *charts, const char *title, FILE *out);
