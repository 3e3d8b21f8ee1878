/* SPDX-License-Identifier: MIT */
#include "client/cgperf/analysis/analysis.h"

#include "client/cgperf/analysis/progress.h"
#include "client/cgperf/analysis/samples.h"
#include "client/cgperf/common/cli.h"
#include "lib/detector/detector.h"
#include "lib/util/parse.h"

/* A file that is no recording at all has a fault on every line. */
#define MAX_REPORTED_FAULTS 10

/* After so many in a row that are too early, it was the snapshot before them that was astray. */
#define MAX_STRAYS 5

struct analysis {
	const struct analysis_options *options;
	struct recording_reader *reader;
	struct detector *detector;
	struct progress progress;
	struct analysis_totals totals;
	int status; /* once it is a failure, nothing more is done */

	/* Of the last snapshot that the detector took. */
	uint64_t last_line, last_instant_ns;

	uint64_t n_strays, n_faults;
	bool has_events, has_waiting, has_fleet_norm;
	struct problem lacks_fleet_norm; /* the first job that does, and its CPU model */
};

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct analysis *analysis = context;
	const struct analysis_options *options = analysis->options;

	analysis->totals.n_incidents += incident->state == CGPERF__V1__INCIDENT__STATE__OPEN;
	analysis->totals.n_closed += incident->state == CGPERF__V1__INCIDENT__STATE__CLOSED;
	progress_clear(&analysis->progress);
	analysis->status = analysis->status ?: options->on_incident(incident, options->context);
}

/* Replaces the detector by one that knows its norms, but nothing of its time. */
static int start_over(struct analysis *analysis)
{
	const struct detector_options options = { .cost = analysis->options->cost,
						  .work = analysis->options->work,
						  .on_incident = on_incident,
						  .context = analysis };
	CLEANUP(detector_freep) struct detector *old = TAKE_PTR(analysis->detector);
	CLEANUP(freep) char *norms = NULL;
	struct problem why;
	int r = detector_new(&options, &analysis->detector);

	if (r < 0)
		return r;
	detector_use_fleet(analysis->detector, analysis->options->fleet);
	analysis->last_line = 0;
	if (!old)
		return 0;
	return detector_save(old, &norms) ?:
		       detector_load(analysis->detector, norms, strlen(norms), &why);
}

static struct problem at_this_line(const struct analysis *analysis, const char *text)
{
	struct problem why;

	problem_format(&why, "%s:%ju: %s", recording_name(analysis->reader),
		       (uintmax_t)recording_line(analysis->reader), text);
	return why;
}

static void tell(struct analysis *analysis, const char *text)
{
	progress_clear(&analysis->progress);
	cli_notice("%s", text);
}

static void report_fault(struct analysis *analysis, const char *text)
{
	if (analysis->n_faults++ < MAX_REPORTED_FAULTS)
		tell(analysis, text);
}

/* Returns 1 if the detector has the snapshot after all, 0 if it is left out, or an error. */
static int take_early(struct analysis *analysis, const Cgperf__V1__Snapshot *snapshot)
{
	uint64_t early_ns =
		saturating_sub(analysis->last_instant_ns, snapshot_instant_ns(snapshot));
	struct problem why;

	if (++analysis->n_strays < MAX_STRAYS) {
		problem_format(&why, "out of order: the snapshot is %s%s that of line %ju; skipped",
			       early_ns ? format_duration(early_ns).text : "",
			       early_ns ? " older than" : "of the same instant as",
			       (uintmax_t)analysis->last_line);
		report_fault(analysis, at_this_line(analysis, why.text).text);
		return 0;
	}

	report_fault(analysis,
		     at_this_line(analysis, "time has gone back for good; starting over").text);
	return start_over(analysis) ?: detector_begin(analysis->detector, snapshot) ?: 1;
}

/* So that silence can be told from blindness. */
static void note_what_is_measured(struct analysis *analysis, const Cgperf__V1__Snapshot *snapshot)
{
	const struct analysis_options *options = analysis->options;

	for (size_t i = 0; i < snapshot->n_containers; i++) {
		const Cgperf__V1__Container *container = snapshot->containers[i];

		analysis->has_events =
			analysis->has_events || (counter_named(container, options->cost) &&
						 counter_named(container, options->work));
		analysis->has_waiting |= container->usage && container->usage->has_cpu_wait_ns;
		if (fleet_find(options->fleet, container->job, snapshot->cpu_model))
			analysis->has_fleet_norm = true;
		else if (options->fleet && container->job && !analysis->lacks_fleet_norm.text[0])
			problem_format(&analysis->lacks_fleet_norm, "\"%s\" on \"%s\"",
				       container->job, snapshot->cpu_model ?: "");
	}
}

static int take(struct analysis *analysis, const Cgperf__V1__Snapshot *snapshot)
{
	const struct analysis_options *options = analysis->options;
	int r = detector_begin(analysis->detector, snapshot) ?: 1;

	if (r == -ENODATA) {
		report_fault(analysis, at_this_line(analysis, "the snapshot has no time").text);
		return 0;
	}
	if (r == -EINVAL)
		r = take_early(analysis, snapshot);
	if (r <= 0)
		return r;

	if (analysis->last_line > 0)
		analysis->totals.span_ns +=
			saturating_sub(snapshot_instant_ns(snapshot), analysis->last_instant_ns);
	analysis->totals.n_snapshots++;
	analysis->last_line = recording_line(analysis->reader);
	analysis->last_instant_ns = snapshot_instant_ns(snapshot);
	analysis->n_strays = 0;
	note_what_is_measured(analysis, snapshot);

	analysis->status = options->on_snapshot(snapshot, options->context);
	while ((r = detector_work(analysis->detector)) == 0)
		continue;
	return r < 0 ? r : 0;
}

static int read_all(struct analysis *analysis)
{
	while (analysis->status == EXIT_SUCCESS) {
		Cgperf__V1__Snapshot *snapshot = NULL;
		struct problem why;
		int r = recording_next_snapshot(analysis->reader, &why, &snapshot);
		const char *remark = recording_take_remark(analysis->reader);

		if (r == 0)
			break;
		if (remark)
			tell(analysis, remark);
		if (r > 0) {
			r = take(analysis, snapshot);
			if (r < 0)
				return r;
		} else if (r == -EBADMSG) {
			report_fault(analysis, why.text);
		} else {
			/* The last word. A cut is how recordings often end. */
			tell(analysis, why.text);
			return r == -ENODATA ? 0 : 1;
		}

		if (progress_is_due(&analysis->progress))
			progress_show(&analysis->progress, analysis->totals.n_snapshots,
				      recording_progress(analysis->reader));
	}
	return 0;
}

static void tell_what_was_not_judged(const struct analysis *analysis)
{
	const struct analysis_options *options = analysis->options;

	if (!analysis->has_events)
		cli_notice("no container has counts of %s and %s, so efficiency was not judged; "
			   "--cost and --work choose other events",
			   options->cost, options->work);
	if (!analysis->has_waiting)
		cli_notice("no container has CPU pressure, so waiting for a CPU was not judged");
	if (analysis->lacks_fleet_norm.text[0])
		cli_notice("%s a fleet norm; the first without is %s",
			   analysis->has_fleet_norm ? "not every job has" : "no job has",
			   analysis->lacks_fleet_norm.text);
	else if (options->fleet && !analysis->has_fleet_norm)
		cli_notice("no container has a job, so the fleet's norms were not used");
}

int analysis_run(struct recording_reader *reader, const struct analysis_options *options,
		 struct analysis_totals *ret)
{
	struct analysis analysis = { .options = options, .reader = reader };
	int r;

	progress_init(&analysis.progress);
	r = start_over(&analysis) ?: read_all(&analysis);
	progress_clear(&analysis.progress);
	detector_free(analysis.detector);
	*ret = analysis.totals;

	if (r < 0)
		return cli_fail("%s", at_this_line(&analysis, strerror(-r)).text);
	if (analysis.n_faults > MAX_REPORTED_FAULTS)
		cli_notice("%s has %ju more lines that were skipped", recording_name(reader),
			   (uintmax_t)analysis.n_faults - MAX_REPORTED_FAULTS);
	if (analysis.totals.n_snapshots == 0 && recording_line(reader) == 1 && r == 0)
		return cli_fail("%s:1: the recording is empty", recording_name(reader));
	if (analysis.totals.n_snapshots == 0)
		return cli_fail("%s has no snapshot to analyse", recording_name(reader));
	if (analysis.status == EXIT_SUCCESS)
		tell_what_was_not_judged(&analysis);
	return r > 0 || analysis.n_faults > 0 ? EXIT_FAILURE : analysis.status;
}
