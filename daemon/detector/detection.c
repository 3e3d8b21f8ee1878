/* SPDX-License-Identifier: MIT */
/* Evaluates a snapshot at each interval, in the background, and syncs the files in between. */
#include "daemon/detector/detection.h"

#include "daemon/detector/fleet_file.h"
#include "daemon/detector/journal.h"
#include "daemon/detector/norms_store.h"
#include "daemon/monitor/batch.h"
#include "daemon/monitor/cursor.h"

/* How long the first evaluation waits for the norms to be read, and the exit for their saving. */
#define LOAD_WAIT_NS (2 * NS_PER_S)
#define SAVE_WAIT_NS (5 * NS_PER_S)

struct detection {
	struct monitor *monitor;
	struct detector *detector;
	uint64_t interval_ns;

	Cgperf__V1__SnapshotRequest request;
	usage_fields fields;
	struct cursor cursor;
	struct batch *batch; /* NULL between evaluations */
	struct work_item work;
	bool is_evaluating; /* the detector has a snapshot */
	uint64_t evaluations;

	struct norms_store store;
	struct fleet_file fleet;

	struct incident_log incident_log;
	void (*on_change)(void *context);
	void *context;
};

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct detection *detection = context;

	journal_incident(incident);
	incident_log_add(&detection->incident_log, incident);
}

static void on_due(void *context)
{
	struct detection *detection = context;

	work_item_schedule(&detection->work, WORK_BACKGROUND);
}

static void sync_files(struct detection *detection)
{
	if (detection->evaluations > 0)
		fleet_file_poll(&detection->fleet);
	norms_store_poll(&detection->store, detection->evaluations);
}

static void end_evaluation(struct detection *detection)
{
	batch_free(TAKE_PTR(detection->batch));
	detection->is_evaluating = false;
	detection->evaluations++;
	if (detection->cursor.n_due > 0)
		on_due(detection);
	sync_files(detection);
}

/* Returns whether the evaluation is over. */
static bool advance(struct detection *detection, uint64_t deadline_ns)
{
	struct problem why;

	if (!detection->batch) {
		if (batch_new(detection->monitor, &detection->request, 0, &why, &detection->batch) <
		    0)
			alloc_fail();
		batch_follow(detection->batch, &detection->cursor);
		batch_narrow(detection->batch, detection->fields);
	}
	if (!detection->is_evaluating) {
		int r = batch_work(detection->batch, deadline_ns);

		if (r <= 0)
			return r < 0;

		const Cgperf__V1__Snapshot *snapshot = batch_snapshot(detection->batch);
		fleet_file_match(&detection->fleet, snapshot->cpu_model ?: "");
		if (detector_begin(detection->detector, snapshot) < 0)
			return true; /* No tick has ended since the last evaluation. */
		detection->is_evaluating = true;
	}
	while (!detector_work(detection->detector))
		if (monotonic_ns() >= deadline_ns)
			return false;
	return true;
}

static bool awaits_norms(struct detection *detection, uint64_t deadline_ns)
{
	return !detection->evaluations && !io_job_wait(&detection->store.slot, deadline_ns) &&
	       io_job_age_ns(&detection->store.slot) < LOAD_WAIT_NS;
}

static void evaluate(void *context, uint64_t deadline_ns)
{
	struct detection *detection = context;
	uint64_t serial = detection->incident_log.serial;

	if (!detection->batch && (!detection->cursor.at_ns || !detection->cursor.n_due))
		sync_files(detection);
	if (!detection->batch && detection->cursor.at_ns && !detection->cursor.n_due)
		return;
	if (!awaits_norms(detection, deadline_ns) && advance(detection, deadline_ns))
		end_evaluation(detection);
	else
		work_item_schedule(&detection->work, WORK_BACKGROUND);
	if (detection->incident_log.serial != serial && detection->on_change)
		detection->on_change(detection->context);
}

int detection_new(struct event_base *base, struct monitor *monitor,
		  const struct detection_options *options, struct detection **ret)
{
	static Cgperf__V1__SnapshotRequest__Field counters = FIELD(COUNTERS);
	struct detection *detection = *ret = xmalloc(sizeof(*detection));
	struct health *health = monitor_health(monitor);
	struct detector *detector;

	detector_new(
		&(struct detector_options){ options->cost, options->work, on_incident, detection },
		&detector);
	*detection = (struct detection){
		.monitor = monitor,
		.detector = detector,
		.request = CGPERF__V1__SNAPSHOT_REQUEST__INIT,
		.work = { monitor_work_queue(monitor), evaluate, detection },
		.store = { { base, &detection->store }, detector, health, options->state_dir },
		.fleet = { { base, &detection->fleet }, detector, health },
	};
	cursor_init(&detection->cursor, monitor, options->interval_ns, on_due, detection);
	detection->request.fields = &counters;
	detection->request.n_fields = 1;
	for (const char *const *name = detector_usage_fields; *name; name++)
		detection->fields |= usage_field_named(*name);
	detection_reconfigure(detection, options);
	return 0;
}

void detection_free(struct detection *detection)
{
	if (!detection)
		return;
	work_item_cancel(&detection->work);
	io_job_cancel(&detection->store.slot);
	fleet_file_set_path(&detection->fleet, NULL);
	detector_free(detection->detector);
	batch_free(detection->batch);
	cursor_done(&detection->cursor);
	incident_log_done(&detection->incident_log);
	free(detection);
}

void detection_reconfigure(struct detection *detection, const struct detection_options *options)
{
	detection->cursor.interval_ns = detection->interval_ns = options->interval_ns;
	fleet_file_set_path(&detection->fleet, options->fleet_norms);
	on_due(detection);
}

void detection_close_incidents(struct detection *detection)
{
	struct incident_log *log = &detection->incident_log;
	uint64_t serial;

	while (!detector_work(detection->detector))
		continue;
	serial = log->serial;
	incident_log_interrupt(log, serial, clock_ns(CLOCK_REALTIME));
	for (const struct incident_log_entry *e = incident_log_after(log, serial); e; e = e->next)
		journal_incident(e->incident);
}

void detection_save_norms(struct detection *detection)
{
	norms_store_flush(&detection->store, monotonic_ns() + SAVE_WAIT_NS);
}

void detection_watch(struct detection *detection, void (*on_change)(void *context), void *context)
{
	if (detection) {
		detection->on_change = on_change;
		detection->context = context;
	}
}

const struct incident_log *detection_incident_log(const struct detection *detection)
{
	return detection ? &detection->incident_log : NULL;
}

int detection_fill_status(const struct detection *detection, struct arena *arena,
			  Cgperf__V1__Status *status)
{
	Cgperf__V1__DetectorStatus *own;

	if (!detection)
		return 0;
	own = status->detector = arena_alloc(arena, 1, sizeof(*own));
	cgperf__v1__detector_status__init(own);
	PROTO_SET(own, interval_ns, max_u64(detection->interval_ns, status->interval_ns));
	PROTO_SET(own, looks, detection->evaluations);
	PROTO_SET(own, open_incidents, detection->incident_log.n_open);
	if (detection->store.saved_ns)
		PROTO_SET(own, norms_saved_ns, wall_ns_at(detection->store.saved_ns));
	if (detection->fleet.fleet)
		PROTO_SET(own, fleet_norms_read_ns, wall_ns_at(detection->fleet.read_ns));
	return 0;
}
