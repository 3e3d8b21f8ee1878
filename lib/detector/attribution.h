/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/workload_table.h"

#define MAX_LEADS 12

/* All that the detector knows of the host. */
struct scene {
	struct window window;
	struct timeline timeline;
	struct roster roster;
	struct track outside; /* the load in no container */
};

/* How one neighbour's activity goes with the harm. Weights are log-likelihood ratios. */
struct lead {
	const struct dossier *dossier; /* NULL for the load outside */
	float usual, level;	       /* its activity in calm windows, and in the latest run */
	float overall_rise;	       /* from calm windows to all harmed ones */
	float support;		       /* the weight of harmed windows in which it was active */
	float against, against_lately; /* and of calm ones: all, and since the first harm */
	float unexplained;	       /* the weight of harmed windows in which it was not */
	unsigned edges;		       /* starts and ends of harm at which it started or ended */
	float coincidence;	       /* their weight, given how often it starts */
	bool present, recent;	       /* it was active as the latest run ended, or just before */
	bool outlasts;		       /* that run is over, and it did not end with it */
	bool driven;		       /* it did more work, and was not just slowed itself */
	bool swells; /* it grew too little to be a lead, but did more work as the harm came */
};

/* The search for the cause of one victim's harm. */
struct inquiry {
	struct scene *scene;
	const struct dossier *victim;
	enum harm harm;
	enum series activity;
	float size; /* of the harm: the measure's excess over its norm */

	/* The windows in which the victim was measured, oldest first. */
	size_t n;
	uint16_t slots[N_SLOTS];
	float weights[N_SLOTS];
	bool harmed[N_SLOTS];
	size_t n_harmed, first_harmed, run_start, run_end, n_explained;
	float harmed_s;

	/* The first windows after the harm started or ended, and how many that may be off by. */
	uint16_t edges[N_SLOTS];
	size_t n_edges, slack;
	bool faint;
	bool restarted; /* the latest run began as the victim did */

	struct dossier *cursor;
	unsigned debuts; /* neighbours that came to life lately, and did the victim no harm */
	size_t n_leads;
	struct lead leads[MAX_LEADS]; /* best first */
	struct lead swollen;	      /* the largest that swells, or zeroed */
};

/* The least rise in activity that could do any harm. */
float activity_floor(enum series activity);

/* The kind of activity that does this harm, as far as it is measured on that container. */
enum series activity_of(const struct dossier *dossier, enum harm harm);

/* The scene must not change until the verdict has been used. */
void inquiry_begin(struct inquiry *inquiry, struct scene *scene, const struct dossier *victim,
		   enum harm harm, const struct norm *norm);

/* Examines one more neighbour. Returns false if none was left. */
bool inquiry_step(struct inquiry *inquiry);

/* Compares any track with the harm. */
struct lead inquiry_examine(const struct inquiry *inquiry, const struct track *track);

/* The ratio of a track's CPU use, or of its work, in the latest run to that in calm windows. */
float inquiry_growth(const struct inquiry *inquiry, const struct track *track, bool work);

/* The same from the calm side of the edges to their harmed side. */
float inquiry_jump(const struct inquiry *inquiry, const struct track *track, bool work);

/* By how much a series of the victim's is higher in the latest run than in calm windows, or NAN. */
float inquiry_rise(const struct inquiry *inquiry, enum series series, float *ret_usual);

/* The last windows, in which debuts are counted. In the first, everything looks like one. */
static inline size_t inquiry_lately(const struct inquiry *inquiry)
{
	return min_u64(inquiry->n - inquiry->n / 3, N_WINDOWS);
}

static inline float lead_score(const struct lead *lead)
{
	return lead->support - lead->against_lately;
}

static inline float lead_rise(const struct lead *lead)
{
	return lead->level - lead->usual;
}
