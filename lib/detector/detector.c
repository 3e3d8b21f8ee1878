/* SPDX-License-Identifier: MIT */
/* Drives a snapshot through the stages of the pipeline, in steps that never take long. */
#include "lib/detector/detector.h"

#include "lib/detector/fleet.h"
#include "lib/detector/stages.h"

/* Most steps take a tenth of a microsecond, and the longest about fifteen. */
#define STEPS_PER_CALL 32

/* Longer windows are cut to this, so that the detector's clock cannot overflow. */
#define MAX_WINDOW_NS (86400 * NS_PER_S)

static bool review_incidents(struct detector *d, size_t step)
{
	struct incident *incident = step == 0 ? d->incidents : d->next_incident;

	if (!incident)
		return false;
	d->next_incident = incident->next;
	(incident->kind == INCIDENT_MEASURED ? contention_review : alert_review)(d, incident);
	return true;
}

static bool expire_workloads(struct detector *d, size_t step)
{
	return workload_table_expire(&d->workloads);
}

static bool (*const stages[])(struct detector *d, size_t step) = {
	ingest_compute, ingest_sum,	  ingest_record,    degradation_test, degradation_attribute,
	contention_sum, contention_judge, review_incidents, expire_workloads,
};

void detector_new(const struct detector_options *options, struct detector **ret)
{
	struct detector *d = *ret = xcalloc(1, sizeof(*d));

	measure_init(&d->measure, options->cost, options->work);
	d->window.measure = &d->measure;
	d->options = *options;
	d->stage = ARRAY_SIZE(stages);
}

/* After a reboot or a change of events, only the jobs' norms can still hold. */
static void forget_containers(struct detector *d)
{
	while (d->incidents)
		incident_close(d, d->incidents);
	contention_done(&d->contention);
	workload_table_done(&d->workloads);
	ingest_done(&d->ingest);
}

void detector_free(struct detector *d)
{
	if (!d)
		return;
	d->options.on_incident = NULL; /* The harm has not ended. */
	forget_containers(d);
	job_norms_done(&d->job_norms);
	measure_done(&d->measure);
	free(d);
}

int detector_begin(struct detector *d, const Cgperf__V1__Snapshot *snapshot)
{
	struct metrics_window *window = &d->window;
	bool started = window->end_ns > 0, monotonic = snapshot->has_monotonic_ns;
	uint64_t now_ns = monotonic ? snapshot->monotonic_ns : snapshot->time_ns;
	uint64_t length_ns;
	bool continues = started && monotonic == d->monotonic && now_ns > d->last_ns;

	if (!monotonic && !snapshot->has_time_ns)
		return -ENODATA;

	/* After a reboot the monotonic clock is behind, but the wall clock is not. */
	if (started && !continues && (snapshot->time_ns <= window->wall_ns || now_ns == d->last_ns))
		return -EINVAL;

	if (measure_update(&d->measure, snapshot))
		continues = false;
	job_norms_set_conditions(&d->job_norms, d->measure.counted, snapshot->cpu_model);
	detector_use_fleet(d, d->offered_fleet);

	/* The detector's own clock never goes back, and 0 on it means never. */
	length_ns = continues ? min_u64(now_ns - d->last_ns, MAX_WINDOW_NS) : 0;
	window->is_gap = window->length_ns &&
			 length_ns > max_u64(METRICS_MAX_WINDOW_NS, 2 * window->length_ns);
	window->length_ns = length_ns;
	window->seconds = (float)length_ns / NS_PER_S;
	window->end_ns += window->length_ns ?: NS_PER_S;
	window->observed_ns = continues ? window->observed_ns + window->length_ns : 0;
	window->wall_ns = snapshot->time_ns;
	d->snapshot = snapshot;
	d->monotonic = monotonic;
	d->last_ns = now_ns;
	if (started && !continues)
		forget_containers(d);
	d->stage = d->step = 0;
	return 0;
}

bool detector_work(struct detector *d)
{
	for (int i = 0; d->stage < ARRAY_SIZE(stages) && i < STEPS_PER_CALL; i++)
		if (!stages[d->stage](d, d->step++)) {
			d->stage++;
			d->step = 0;
		}
	return d->stage == ARRAY_SIZE(stages);
}

const char *detector_shortfall(const struct detector *d)
{
	if (d->window.is_gap)
		return "the time between two snapshots was far longer than before, and was not judged";
	if (d->workloads.refused_ns == d->window.end_ns)
		return "the detector's table of busy containers is full, or a tenant's part of it; the least busy are not judged, and nobody is blamed for what they may have done";
	return NULL;
}

const char *detector_measure(const struct detector *d)
{
	return d->measure.counted ?: d->measure.label;
}

const char *detector_cpu_model(const struct detector *d)
{
	return d->job_norms.cpu_model ?: "";
}

/* The Prometheus rules go by role, so plain norms serve cycles:u too, which is most of a job. */
bool detector_accepts_fleet(const struct detector *d, const struct fleet *fleet)
{
	return measure_names_equal(fleet_measure(fleet), detector_measure(d)) ||
	       (measure_names_equal(fleet_measure(fleet), d->measure.label) &&
		measure_names_equal(detector_measure(d), "cycles:u/instructions:u"));
}

void detector_use_fleet(struct detector *d, const struct fleet *fleet)
{
	d->offered_fleet = fleet;
	d->fleet = fleet && detector_accepts_fleet(d, fleet) ? fleet : NULL;
}

void detector_save(const struct detector *d, char **ret)
{
	*ret = job_norms_save(&d->job_norms, detector_measure(d));
}

int detector_load(struct detector *d, const char *text, size_t size, struct problem *why)
{
	return job_norms_load(&d->job_norms, d->measure.counted, text, size, why);
}
