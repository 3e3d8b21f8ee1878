/* SPDX-License-Identifier: MIT */
/* Gathers, in bounded memory, the series that are drawn for each incident of a recording. */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/* These keep the picture to a size that a browser opens and a person can read. */
#define CHARTS_MAX 500
#define CHART_COLUMNS 240
#define CHART_MAX_SUSPECTS 5

enum chart_quantity {
	CHART_EFFICIENCY, /* cost over work */
	CHART_WAIT,	  /* the share of the time spent waiting for a CPU */
	CHART_CPUS,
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

	/* The victim's harm is followed by the CPUs of the suspects or the host, and the victim. */
	struct chart_series *series;
	size_t n_series;
};

/* The result of charts_finish(), which borrows from the charts. */
struct chart_list {
	struct chart items[CHARTS_MAX];
	size_t n, n_left_out;
};

struct charts;

/* Takes over an empty temporary file. Borrows the events, which are NULL to go by role. */
struct charts *charts_new(FILE *file, const char *cost, const char *work);
void charts_free(struct charts *charts);
DEFINE_CLEANUP(struct charts *, charts_free)

void charts_add_snapshot(struct charts *charts, const Cgperf__V1__Snapshot *snapshot);
void charts_add_incident(struct charts *charts, const Cgperf__V1__Incident *incident);

/* Makes the series, after the last snapshot. Returns 0, or an error of the temporary file. */
MUST_CHECK int charts_finish(struct charts *charts, const struct chart_list **ret);

/* Returns NAN where nothing was measured. */
double chart_series_value(const struct chart_series *series, size_t column);
