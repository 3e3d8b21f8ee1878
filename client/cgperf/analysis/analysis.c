/* SPDX-License-Identifier: MIT */
/* Feeds a recording to the detector, copes with snapshots out of order, and sums up the result. */
#include "client/cgperf/analysis/analysis.h"

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/human.h"
#include "lib/detector/detector.h"
#include "lib/detector/measure.h"
#include "lib/util/clock.h"

/* A file that is no recording at all has a fault on every line. */
#define MAX_REPORTED_FAULTS 10
/* If so many snapshots in a row are too early, the one before them was out of order. */
#define MAX_OUT_OF_ORDER 5

/* A terminal shows progress once a wait is noticeable. A log gets few enough lines to read. */
#define FIRST_PROGRESS_NS NS_PER_S
#define TERMINAL_PERIOD_NS (200 * NS_PER_MS)
#define LOG_PERIOD_NS (10 * NS_PER_S)

struct analysis {
	const struct analysis_options *options;
	struct recording_reader *reader;
	struct detector *detector;
	const char *last_shortfall;
	int status; /* A failure ends the analysis. */

	bool on_terminal, shows_progress;
	uint64_t progress_due_ns;

	uint64_t last_line, last_instant_ns; /* of the last snapshot that the detector took */
	uintmax_t n_snapshots, span_ns, n_opened, n_closed, n_out_of_order, n_faults;

	bool has_events, has_waiting, has_fleet_norm;
	struct problem lacks_fleet_norm; /* the first job that does, and its CPU model */
};

/* Erases the line of progress, so that something else can be printed. */
static void clear_progress(struct analysis *analysis)
{
	if (TAKE(analysis->shows_progress, false))
		fputs("\r\033[K", stderr);
}

/* On a terminal one line is rewritten. Elsewhere a line is added now and then. */
static void show_progress(struct analysis *analysis)
{
	double share = recording_progress(analysis->reader);
	char percent[16] = "";

	if (share >= 0)
		snprintf(percent, sizeof(percent), " (%.0f%%)", 100 * share);
	clear_progress(analysis);
	fprintf(stderr, "cgperf: analysed %ju snapshots%s%s", analysis->n_snapshots, percent,
		analysis->on_terminal ? "" : "\n");

	analysis->shows_progress = analysis->on_terminal;
	analysis->progress_due_ns =
		monotonic_ns() + (analysis->on_terminal ? TERMINAL_PERIOD_NS : LOG_PERIOD_NS);
}

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct analysis *analysis = context;

	analysis->n_opened += incident->state == CGPERF__V1__INCIDENT__STATE__OPEN;
	analysis->n_closed += incident->state == CGPERF__V1__INCIDENT__STATE__CLOSED;
	if (analysis->options->charts)
		charts_add_incident(analysis->options->charts, incident);
	clear_progress(analysis);
	if (!analysis->options->quiet)
		cli_print_incident(incident, analysis->options->json);

	/* The input may be live, so this does not wait. main() says why a write has failed. */
	if (fflush(stdout) != 0)
		analysis->status = EXIT_FAILURE;
}

/* Starts a detector that has the norms of the last one, if any, but no sense of its time. */
static void start_detector(struct analysis *analysis)
{
	const struct detector_options options = { .cost = analysis->options->cost,
						  .work = analysis->options->work,
						  .on_incident = on_incident,
						  .context = analysis };
	CLEANUP(detector_freep) struct detector *old = analysis->detector;
	CLEANUP(freep) char *norms = NULL;
	struct problem why;

	detector_new(&options, &analysis->detector);
	detector_use_fleet(analysis->detector, analysis->options->fleet);
	analysis->last_line = 0;
	if (old)
		detector_save(old, &norms);
	if (norms && detector_load(analysis->detector, norms, strlen(norms), &why) < 0)
		analysis->status = cli_fail("cannot keep the norms: %s", why.text);
}

static void report(struct analysis *analysis, const char *text)
{
	clear_progress(analysis);
	cli_notice("%s", text);
}

static void report_line(struct analysis *analysis, const char *fault)
{
	struct problem why;

	problem_format(&why, "%s:%ju: %s", recording_name(analysis->reader),
		       (uintmax_t)recording_line(analysis->reader), fault);
	if (analysis->n_faults++ < MAX_REPORTED_FAULTS)
		report(analysis, why.text);
}

/* Gives a snapshot to the detector. Returns false if it is skipped. */
static bool begin(struct analysis *analysis, const Cgperf__V1__Snapshot *snapshot)
{
	uint64_t early_ns =
		saturating_sub(analysis->last_instant_ns, snapshot_instant_ns(snapshot));
	int r = detector_begin(analysis->detector, snapshot);
	struct problem why;

	if (r == -ENODATA) {
		report_line(analysis, "the snapshot has no time");
	} else if (r < 0 && ++analysis->n_out_of_order < MAX_OUT_OF_ORDER) {
		problem_format(&why, "out of order: the snapshot is %s%s that of line %ju; skipped",
			       early_ns ? format_duration(early_ns).text : "",
			       early_ns ? " older than" : "of the same instant as",
			       (uintmax_t)analysis->last_line);
		report_line(analysis, why.text);
	} else if (r < 0) {
		report_line(analysis, "time has gone back for good; starting over");
		start_detector(analysis);
		r = detector_begin(analysis->detector, snapshot);
	}
	return r == 0;
}

static bool has_total(const Cgperf__V1__Counter *counter)
{
	return counter && counter->has_total;
}

/* Notes what could be judged, so that a result of no incidents is not mistaken for good news. */
static void note_what_is_measured(struct analysis *analysis, const Cgperf__V1__Snapshot *snapshot)
{
	const struct analysis_options *options = analysis->options;

	for (size_t i = 0; i < snapshot->n_containers; i++) {
		const Cgperf__V1__Container *container = snapshot->containers[i];

		analysis->has_events =
			analysis->has_events ||
			(has_total(measure_find_counter(container, options->cost, ROLE(CYCLES))) &&
			 has_total(measure_find_counter(container, options->work,
							ROLE(INSTRUCTIONS))));
		analysis->has_waiting |= container->runqueue ||
					 (container->usage && container->usage->has_cpu_wait_ns);
		if (fleet_find(options->fleet, container->job, snapshot->cpu_model))
			analysis->has_fleet_norm = true;
		else if (options->fleet && container->job && !analysis->lacks_fleet_norm.text[0])
			problem_format(&analysis->lacks_fleet_norm, "\"%s\" on \"%s\"",
				       container->job, snapshot->cpu_model ?: "");
	}
}

static void evaluate(struct analysis *analysis, const Cgperf__V1__Snapshot *snapshot)
{
	const struct analysis_options *options = analysis->options;

	/* Only a snapshot tells which events have the roles, and with which modifiers. */
	if (options->fleet && snapshot->n_containers > 0 &&
	    !detector_accepts_fleet(analysis->detector, options->fleet)) {
		clear_progress(analysis);
		analysis->status = cli_fail(
			"%s has norms of %s, but the events judged are %s; see --cost and --work",
			options->fleet_path, fleet_measure(options->fleet),
			detector_measure(analysis->detector));
		return;
	}

	if (analysis->last_line > 0)
		analysis->span_ns +=
			saturating_sub(snapshot_instant_ns(snapshot), analysis->last_instant_ns);
	analysis->n_snapshots++;
	analysis->last_line = recording_line(analysis->reader);
	analysis->last_instant_ns = snapshot_instant_ns(snapshot);
	analysis->n_out_of_order = 0;
	note_what_is_measured(analysis, snapshot);

	if (options->charts)
		charts_add_snapshot(options->charts, snapshot);
	while (!detector_work(analysis->detector))
		continue;

	const char *shortfall = detector_shortfall(analysis->detector);
	if (shortfall && TAKE(analysis->last_shortfall, shortfall) != shortfall) {
		clear_progress(analysis);
		cli_notice("from line %ju: %s", (uintmax_t)analysis->last_line, shortfall);
	}
}

/* Returns false if the rest could not be read. Recordings often end in a cut, so that is fine. */
static bool read_all(struct analysis *analysis)
{
	int r = 1;

	while (analysis->status == EXIT_SUCCESS && (r > 0 || r == -EBADMSG || r == -ENODATA)) {
		Cgperf__V1__Snapshot *snapshot;
		struct problem why;

		r = recording_next_snapshot(analysis->reader, &why, &snapshot);
		if (why.text[0] && (r != -EBADMSG || analysis->n_faults++ < MAX_REPORTED_FAULTS))
			report(analysis, why.text);
		if (r > 0 && begin(analysis, snapshot))
			evaluate(analysis, snapshot);
		if (monotonic_ns() >= analysis->progress_due_ns)
			show_progress(analysis);
	}
	return r >= 0 || r == -ENODATA;
}

static void print_summary(const struct analysis *analysis)
{
	const struct analysis_options *options = analysis->options;

	if (!analysis->has_events)
		cli_notice("no container has counts of %s and %s, so efficiency was not judged; "
			   "--cost and --work choose other events",
			   options->cost ?: "cycles", options->work ?: "instructions");
	if (!analysis->has_waiting)
		cli_notice(
			"no container has CPU pressure or a runqueue, so waiting for a CPU was not judged");
	if (analysis->lacks_fleet_norm.text[0])
		cli_notice("%s a fleet norm; the first without is %s",
			   analysis->has_fleet_norm ? "not every job has" : "no job has",
			   analysis->lacks_fleet_norm.text);
	else if (options->fleet && !analysis->has_fleet_norm)
		cli_notice("no container has a job, so the fleet's norms were not used");
	if (options->json || options->quiet)
		return;

	printf("%ju incident%s in %ju snapshot%s over %s", analysis->n_opened,
	       human_plural(analysis->n_opened), analysis->n_snapshots,
	       human_plural(analysis->n_snapshots), format_duration(analysis->span_ns).text);
	if (analysis->n_closed < analysis->n_opened)
		printf("; %ju had not ended", analysis->n_opened - analysis->n_closed);
	puts(".");
}

int analysis_run(struct recording_reader *reader, const struct analysis_options *options)
{
	struct analysis analysis = { .options = options, .reader = reader };
	const char *name = recording_name(reader);
	bool is_whole;

	analysis.on_terminal = isatty(STDERR_FILENO) && !streq(getenv("TERM") ?: "dumb", "dumb");
	analysis.progress_due_ns =
		monotonic_ns() + (analysis.on_terminal ? FIRST_PROGRESS_NS : LOG_PERIOD_NS);
	start_detector(&analysis);
	is_whole = read_all(&analysis);
	clear_progress(&analysis);
	detector_free(analysis.detector);

	if (analysis.status != EXIT_SUCCESS)
		return analysis.status;
	if (analysis.n_faults > MAX_REPORTED_FAULTS)
		cli_notice("%s has %ju more lines that were skipped", name,
			   analysis.n_faults - MAX_REPORTED_FAULTS);
	if (analysis.n_snapshots == 0 && recording_line(reader) == 1 && is_whole)
		return cli_fail("%s:1: the recording is empty", name);
	if (analysis.n_snapshots == 0)
		return cli_fail("%s has no snapshot to analyse", name);
	print_summary(&analysis);
	return is_whole && analysis.n_faults == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
