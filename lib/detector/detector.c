/* SPDX-License-Identifier: MIT */
/* Drives a snapshot through the stages of the pipeline, in steps that never take long. */
#include "lib/detector/detector.h"

#include "lib/detector/contention.h"
#include "lib/detector/degradation.h"
#include "lib/detector/fleet.h"
#include "lib/detector/ingest.h"
#include "lib/detector/resumption.h"

/* Most steps take a tenth of a microsecond, and the longest about fifteen. */
#define STEPS_PER_CALL 32

/* Longer windows are cut to this, so that the detector's clock cannot overflow. */
#define MAX_WINDOW_NS (86400 * NS_PER_S)

struct detector {
	struct measure measure;
	struct metrics_window window;
	struct workload_table workloads;
	struct job_norms job_norms;
	const struct fleet *fleet;

	struct announcer announcer;
	struct ingest ingest;
	struct contention contention;
	struct degradation_context degradation;
	struct attribution attribution;
	struct resumption resumption;

	void (*step)(struct detector *detector); /* the next; NULL between snapshots */
	const Cgperf__V1__Snapshot *snapshot;
	bool monotonic;
	uint64_t last_ns; /* by the snapshots' clock */

	/* The signal that is being tested. */
	struct workload *workload;
	enum harm harm;
	int64_t neighbour_budget;
	struct workload *deferred; /* the first victim for which the budget did not last */
};

void detector_new(const struct detector_options *options, struct detector **ret)
{
	struct detector *detector = *ret = xcalloc(1, sizeof(*detector));

	measure_init(&detector->measure, options->cost, options->work);
	detector->window.measure = &detector->measure;
	detector->ingest.window = &detector->window;
	detector->ingest.workloads = &detector->workloads;
	detector->announcer =
		(struct announcer){ &detector->window, &detector->workloads, *options };
	detector->contention = (struct contention){ &detector->window, &detector->workloads,
						    &detector->announcer };
	detector->resumption.announcer = &detector->announcer;
	detector->degradation = (struct degradation_context){
		.window = &detector->window,
		.workloads = &detector->workloads,
		.job_norms = &detector->job_norms,
		.announcer = &detector->announcer,
	};
}

void detector_free(struct detector *detector)
{
	struct workload *workload;

	if (!detector)
		return;
	DL_FOREACH (detector->workloads.all, workload)
		for (enum harm harm = 0; harm < N_HARMS; harm++)
			incident_free(workload->signals[harm].incident);
	workload_table_done(&detector->workloads);
	resumption_done(&detector->resumption);
	contention_done(&detector->contention);
	job_norms_done(&detector->job_norms);
	ingest_done(&detector->ingest);
	measure_done(&detector->measure);
	free(detector);
}

static void step_test(struct detector *detector);

static void step_expire(struct detector *detector)
{
	if (!workload_table_expire(&detector->workloads))
		detector->step = NULL;
}

static void step_contention(struct detector *detector)
{
	if (!contention_step(&detector->contention))
		detector->step = step_expire;
}

static void next_signal(struct detector *detector)
{
	struct workload *workload = detector->workload;

	degradation_refresh(&detector->degradation, workload, detector->harm);
	detector->step = step_test;
	if (++detector->harm < N_HARMS)
		return;
	detector->harm = 0;
	detector->workload = workload->next_active;
	if (!workload_has_incident(workload) &&
	    (!workload->entry || workload->ran_ns != detector->window.end_ns))
		workload_table_deactivate(&detector->workloads, workload);
}

static void step_attribute(struct detector *detector)
{
	struct verdict verdict;

	if (attribution_step(&detector->attribution))
		return;
	verdict = verdict_decide(&detector->attribution);

	/* Prefetches and writes fill a cache too, and many a miss counter sees neither. */
	if (verdict.activity == ACTIVITY_MISSES && verdict.cause == VERDICT_CAUSE(UNKNOWN) &&
	    !verdict.undecided) {
		struct baseline baseline = detector->attribution.baseline;

		attribution_begin(&detector->attribution, &detector->workloads, detector->workload,
				  detector->harm, ACTIVITY_CPUS, &baseline);
		return;
	}
	degradation_apply_verdict(&detector->degradation, detector->workload, detector->harm,
				  &verdict);
	next_signal(detector);
}

static void step_test(struct detector *detector)
{
	struct workload *workload = detector->workload;
	struct baseline baseline;

	if (!workload) {
		if (detector->deferred)
			workload_table_rotate_active(&detector->workloads, detector->deferred);
		resumption_review(&detector->resumption, &detector->contention);
		contention_begin(&detector->contention, detector->snapshot);
		detector->step = step_contention;
		return;
	}
	resumption_claim(&detector->resumption, workload, detector->harm);
	if (degradation_test(&detector->degradation, workload, detector->harm, &baseline)) {
		if (detector->neighbour_budget >= 0) {
			detector->neighbour_budget -= (int64_t)detector->workloads.n_workloads;
			attribution_begin(&detector->attribution, &detector->workloads, workload,
					  detector->harm,
					  workload_activity_for(workload, detector->harm),
					  &baseline);
			detector->step = step_attribute;
			return;
		}
		detector->deferred = detector->deferred ?: workload;
	}
	next_signal(detector);
}

static void step_ingest(struct detector *detector)
{
	int64_t window_ms = (int64_t)(detector->window.length_ns / NS_PER_MS);

	if (ingest_step(&detector->ingest))
		return;
	detector->workload = detector->workloads.active;
	detector->deferred = NULL;
	detector->neighbour_budget = window_ms * ATTRIBUTION_NEIGHBOURS_PER_S / 1000;
	detector->step = step_test;
}

/* After a reboot or a change of events, only the jobs' norms can still hold. */
static void step_reset(struct detector *detector)
{
	struct workload *workload;

	DL_FOREACH2 (detector->workloads.active, workload, next_active)
		for (enum harm harm = 0; harm < N_HARMS; harm++)
			degradation_close_incident(&detector->degradation,
						   &workload->signals[harm]);
	contention_reset(&detector->contention);
	workload_table_done(&detector->workloads);
	ingest_done(&detector->ingest);
	ingest_begin(&detector->ingest, detector->snapshot);
	detector->step = step_ingest;
}

int detector_begin(struct detector *detector, const Cgperf__V1__Snapshot *snapshot)
{
	struct metrics_window *window = &detector->window;
	bool started = window->end_ns > 0, monotonic = snapshot->has_monotonic_ns;
	uint64_t now_ns = monotonic ? snapshot->monotonic_ns : snapshot->time_ns;
	uint64_t length_ns;
	bool continues = started && monotonic == detector->monotonic && now_ns > detector->last_ns;

	if (!monotonic && !snapshot->has_time_ns)
		return -ENODATA;

	/* After a reboot the monotonic clock is behind, but the wall clock is not. */
	if (started && !continues &&
	    (snapshot->time_ns <= window->wall_ns || now_ns == detector->last_ns))
		return -EINVAL;

	if (measure_update(&detector->measure, snapshot))
		continues = false;
	job_norms_set_conditions(&detector->job_norms, detector->measure.counted,
				 snapshot->cpu_model);
	detector_use_fleet(detector, detector->fleet);

	/* The detector's own clock never goes back, and 0 on it means never. */
	length_ns = continues ? min_u64(now_ns - detector->last_ns, MAX_WINDOW_NS) : 0;
	window->is_gap = window->length_ns &&
			 length_ns > max_u64(METRICS_MAX_WINDOW_NS, 2 * window->length_ns);
	window->length_ns = length_ns;
	window->end_ns += window->length_ns ?: NS_PER_S;
	window->observed_ns = continues ? window->observed_ns + window->length_ns : 0;
	window->wall_ns = snapshot->time_ns;
	detector->snapshot = snapshot;
	detector->monotonic = monotonic;
	detector->last_ns = now_ns;
	if (continues)
		ingest_begin(&detector->ingest, snapshot);
	detector->step = continues ? step_ingest : step_reset;
	return 0;
}

bool detector_work(struct detector *detector)
{
	for (int i = 0; detector->step && i < STEPS_PER_CALL; i++)
		detector->step(detector);
	return !detector->step;
}

const char *detector_shortfall(const struct detector *detector)
{
	if (detector->window.is_gap)
		return "the time between two snapshots was far longer than before, and was not judged";
	if (detector->workloads.refused_ns == detector->window.end_ns)
		return "the detector's table of busy containers is full, or a tenant's part of it; the least busy are not judged, and nobody is blamed for what they may have done";
	return NULL;
}

bool detector_needs_field(const struct detector *detector, const char *name)
{
	return ingest_needs_field(&detector->ingest, name);
}

const char *detector_measure(const struct detector *detector)
{
	return detector->measure.counted ?: detector->measure.label;
}

const char *detector_cpu_model(const struct detector *detector)
{
	return detector->job_norms.cpu_model ?: "";
}

/* The Prometheus rules go by role, so plain norms serve cycles:u too, which is most of a job. */
bool detector_accepts_fleet(const struct detector *detector, const struct fleet *fleet)
{
	return measure_names_equal(fleet_measure(fleet), detector_measure(detector)) ||
	       (measure_names_equal(fleet_measure(fleet), detector->measure.label) &&
		measure_names_equal(detector_measure(detector), "cycles:u/instructions:u"));
}

void detector_use_fleet(struct detector *detector, const struct fleet *fleet)
{
	detector->fleet = fleet;
	detector->degradation.fleet =
		fleet && detector_accepts_fleet(detector, fleet) ? fleet : NULL;
}

void detector_save(const struct detector *detector, char **ret)
{
	*ret = job_norms_save(&detector->job_norms, detector_measure(detector));
}

int detector_load(struct detector *detector, const char *text, size_t size, struct problem *why)
{
	return job_norms_load(&detector->job_norms, detector->measure.counted, text, size, why);
}

void detector_save_incident(const struct detector *detector, struct arena *arena,
			    Cgperf__State__Incident *saved)
{
	resumption_save(&detector->resumption, &detector->contention, arena, saved);
}

void detector_resume_incident(struct detector *detector, const Cgperf__State__Incident *saved)
{
	resumption_add(&detector->resumption, saved);
}
