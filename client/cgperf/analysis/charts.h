/* SPDX-License-Identifier: MIT */
#pragma once

#include "client/cgperf/analysis/samples.h"

/* What is to be drawn of each incident, gathered in bounded memory. */

#define CHARTS_MAX 500
#define CHART_COLUMNS 240
#define CHART_MAX_SUSPECTS 5

enum chart_quantity {
	CHART_EFFICIENCY, /* cost over work */
	CHART_WAIT,	  /* share of the time spent waiting for a CPU */
	CHART_CPUS,
};

struct chart_suspect {
	char *id, *name;
	double score; /* its highest */
};

/* One quantity of one container, over a chart's time. */
struct chart_series {
	const struct chart *chart;
	const char *name;
	enum chart_quantity quantity;
	const struct chart_suspect *suspect; /* or NULL */
	struct sample last;		     /* its key is the container's from the start */
	struct {
		double above, below;
	} columns[CHART_COLUMNS];
};

struct chart {
	Cgperf__V1__Incident *incident; /* the latest word */

	/* All who were ever the first suspect, and at the end also the rest of the latest word's.
	 */
	struct chart_suspect suspects[CHART_MAX_SUSPECTS];
	size_t n_suspects;

	uint64_t harm_from_ns, harm_to_ns;
	uint64_t from_ns, to_ns;

	/* The victim's harm, and then the CPUs of the suspects, the victim, and perhaps the host.
	 */
	struct chart_series *series;
	size_t n_series;
};

struct charts {
	FILE *samples;
	const char *cost, *work;
	uint64_t n_snapshots, first_ns, last_ns;

	struct chart items[CHARTS_MAX];
	size_t n, n_left_out;
};

/* Borrows the events. Each returns 0 or a negative errno, which may be the temporary file's. */
MUST_CHECK int charts_new(const char *cost, const char *work, struct charts **ret);
MUST_CHECK int charts_add_snapshot(struct charts *charts, const Cgperf__V1__Snapshot *snapshot);
MUST_CHECK int charts_add_incident(struct charts *charts, const Cgperf__V1__Incident *incident);
/* After the last snapshot: makes the tracks. */
MUST_CHECK int charts_finish(struct charts *charts);

void charts_free(struct charts *charts);
DEFINE_CLEANUP(struct charts *, charts_free)

/* NAN where nothing was measured. */
double chart_series_value(const struct chart_series *series, size_t column);
