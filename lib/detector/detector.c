/* SPDX-License-Identifier: MIT */
#include "lib/detector/detector.h"

#include "lib/detector/fleet.h"
#include "lib/detector/ingest.h"
#include "lib/detector/verdict.h"
#include "lib/detector/alerting.h"
#include "lib/util/clock.h"

/* Effort is counted in units of about a tenth of a microsecond. */
#define EFFORT_PER_CALL 512
#define EFFORT_OF_WATCH 2
#define EFFORT_OF_NEIGHBOUR 6
#define EFFORT_OF_INQUIRY 64

/* Bounds the work when a whole host suffers at once: victims then take turns. */
#define NEIGHBOURS_PER_SECOND 4096

struct detector {
	char *cost, *work, *measure;
	struct court court;
	struct intake intake;
	struct inquiry inquiry;

	enum {
		IDLE,
		FORGETTING,
		READING,
		WATCHING,
		INQUIRING,
		EXPIRING
	} stage;
	const Cgperf__V1__Snapshot *snapshot;
	bool started, monotonic;
	uint64_t last_ns; /* by the snapshots' clock */

	struct dossier *cursor;
	enum harm harm;
	int64_t allowance;	  /* of neighbours to examine for this snapshot */
	struct dossier *deferred; /* the first victim for which none was left */
};

int detector_new(const struct detector_options *options, struct detector **ret)
{
	CLEANUP(detector_freep) struct detector *detector = calloc(1, sizeof(*detector));

	if (!detector)
		return -ENOMEM;
	detector->cost = strdup(options->cost ?: "cycles");
	detector->work = strdup(options->work ?: "instructions");
	if (!detector->cost || !detector->work)
		return -ENOMEM;
	if (asprintf(&detector->measure, "%s/%s", detector->cost, detector->work) < 0) {
		detector->measure = NULL;
		return -ENOMEM;
	}
	detector->court.outlet =
		(struct outlet){ detector->measure, options->on_incident, options->context };
	detector->court.scene.window.cost = detector->cost;
	detector->court.scene.window.work = detector->work;
	*ret = TAKE_PTR(detector);
	return 0;
}

void detector_free(struct detector *detector)
{
	struct dossier *dossier;

	if (!detector)
		return;
	DL_FOREACH (detector->court.scene.roster.dossiers, dossier)
		for (enum harm harm = 0; harm < N_HARMS; harm++)
			incident_free(dossier->watches[harm].incident);
	roster_done(&detector->court.scene.roster);
	jobs_done(&detector->court.jobs);
	intake_done(&detector->intake);
	free(detector->cost);
	free(detector->work);
	free(detector->measure);
	free(detector);
}

static void start_reading(struct detector *detector)
{
	struct scene *scene = &detector->court.scene;

	if (scene->window.length_ns)
		timeline_advance(&scene->timeline, &scene->window);
	intake_begin(&detector->intake, scene, detector->snapshot);
	detector->stage = READING;
}

int detector_begin(struct detector *detector, const Cgperf__V1__Snapshot *snapshot)
{
	struct window *window = &detector->court.scene.window;
	bool monotonic = snapshot->has_monotonic_ns, goes_on;
	uint64_t now_ns = monotonic ? snapshot->monotonic_ns : snapshot->time_ns;

	if (!monotonic && !snapshot->has_time_ns)
		return -ENODATA;
	goes_on =
		detector->started && monotonic == detector->monotonic && now_ns > detector->last_ns;

	/* After a reboot the monotonic clock is behind, but the wall clock is not. */
	if (detector->started && !goes_on &&
	    (snapshot->time_ns <= window->wall_ns || now_ns == detector->last_ns))
		return -EINVAL;

	/* The detector's own clock never goes back or overflows, and 0 on it means never. */
	window->length_ns = goes_on ? min_u64(now_ns - detector->last_ns, 86400 * NS_PER_S) : 0;
	window->end_ns += window->length_ns ?: NS_PER_S;
	window->watched_ns = goes_on ? window->watched_ns + window->length_ns : 0;
	window->wall_ns = snapshot->time_ns;
	detector->snapshot = snapshot;
	detector->started = true;
	detector->monotonic = monotonic;
	detector->last_ns = now_ns;
	if (goes_on)
		start_reading(detector);
	else
		detector->stage = FORGETTING;
	return 0;
}

/* Of the time before a reboot, only the jobs' norms still hold. */
static int forget(struct detector *detector)
{
	struct scene *scene = &detector->court.scene;
	struct dossier *dossier = scene->roster.awake;

	if (dossier) {
		for (enum harm harm = 0; harm < N_HARMS; harm++)
			watch_close(&detector->court, &dossier->watches[harm]);
		roster_rest(&scene->roster, dossier);
	} else if (scene->roster.members) {
		roster_remove(&scene->roster, scene->roster.members);
	} else if (!roster_expire(&scene->roster, UINT64_MAX)) {
		*scene = (struct scene){ .window = scene->window };
		intake_done(&detector->intake);
		start_reading(detector);
	}
	return EFFORT_OF_WATCH;
}

static int read_on(struct detector *detector)
{
	struct scene *scene = &detector->court.scene;
	int r = intake_step(&detector->intake, scene);

	if (r)
		return r;
	detector->stage = WATCHING;
	detector->cursor = scene->roster.awake;
	detector->harm = 0;
	detector->deferred = NULL;
	detector->allowance =
		(int64_t)(scene->window.length_ns / NS_PER_MS) * NEIGHBOURS_PER_SECOND / 1000;
	return jobs_set_cpu_model(&detector->court.jobs, detector->snapshot->cpu_model) ?: 1;
}

static void next_watch(struct detector *detector)
{
	struct scene *scene = &detector->court.scene;
	struct dossier *dossier = detector->cursor;

	detector->stage = WATCHING;
	if (++detector->harm < N_HARMS)
		return;
	detector->harm = 0;
	detector->cursor = dossier->next_awake;
	if (!dossier_has_incident(dossier) &&
	    (!dossier->member || dossier->ran_ns != scene->window.end_ns))
		roster_rest(&scene->roster, dossier);
}

static int watch_on(struct detector *detector)
{
	struct scene *scene = &detector->court.scene;
	struct norm norm;
	int r;

	if (!detector->cursor) {
		if (detector->deferred)
			roster_put_first(&scene->roster, detector->deferred);
		detector->stage = EXPIRING;
		return 1;
	}
	r = watch_update(&detector->court, detector->cursor, detector->harm, &norm);
	if (r < 0)
		return r;
	if (r && detector->allowance >= 0) {
		detector->allowance -= (int64_t)scene->roster.n_dossiers;
		inquiry_begin(&detector->inquiry, scene, detector->cursor, detector->harm, &norm);
		detector->stage = INQUIRING;
		return EFFORT_OF_INQUIRY;
	}
	if (r && !detector->deferred)
		detector->deferred = detector->cursor;
	next_watch(detector);
	return EFFORT_OF_WATCH;
}

static int inquire_on(struct detector *detector)
{
	struct verdict verdict;
	int r;

	if (inquiry_step(&detector->inquiry))
		return EFFORT_OF_NEIGHBOUR;
	verdict = verdict_of(&detector->inquiry);
	r = watch_conclude(&detector->court, detector->cursor, detector->harm, &verdict);
	next_watch(detector);
	return r ?: EFFORT_OF_INQUIRY;
}

static int expire(struct detector *detector)
{
	struct scene *scene = &detector->court.scene;

	if (!roster_expire(&scene->roster, timeline_oldest_ns(&scene->timeline)))
		detector->stage = IDLE;
	return EFFORT_OF_WATCH;
}

int detector_work(struct detector *detector)
{
	/* Each returns the effort that it spent, or an error. */
	static int (*const steps[])(struct detector *) = {
		[FORGETTING] = forget,	  [READING] = read_on, [WATCHING] = watch_on,
		[INQUIRING] = inquire_on, [EXPIRING] = expire,
	};

	for (int effort = 0; detector->stage != IDLE;) {
		int r;

		if (effort >= EFFORT_PER_CALL)
			return 0;
		r = steps[detector->stage](detector);
		if (r < 0) {
			detector->stage = IDLE;
			return r;
		}
		effort += r;
	}
	return 1;
}

void detector_use_fleet(struct detector *detector, const struct fleet *fleet)
{
	detector->court.fleet = streq(detector->measure, fleet_measure(fleet)) ? fleet : NULL;
}

int detector_save(const struct detector *detector, char **ret)
{
	return jobs_save(&detector->court.jobs, detector->measure, ret);
}

int detector_load(struct detector *detector, const char *text, size_t size, struct problem *why)
{
	return jobs_load(&detector->court.jobs, detector->measure, text, size, why);
}
