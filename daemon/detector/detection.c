/* SPDX-License-Identifier: MIT */
/* Evaluates a snapshot at each interval, in the background, and syncs the files in between. */
#include "daemon/detector/detection.h"

#include "daemon/detector/fleet_file.h"
#include "daemon/detector/norms_store.h"
#include "daemon/state/state_file.h"
#include "lib/detector/summary.h"
#include "lib/util/log.h"

#define MESSAGE_ID "6d1f0c3be5a14e7c9b0a52c7d84e93f1"

/* How long the first evaluation waits for the norms to be read, and the exit for their saving. */
#define LOAD_WAIT_NS (2 * NS_PER_S)
#define SAVE_WAIT_NS (5 * NS_PER_S)

struct detection {
	struct scheduler *scheduler;
	struct detector *detector;
	uint64_t interval_ns;

	Cgperf__V1__SnapshotRequest request;
	struct scheduler_query *query;	   /* NULL until the norms have been read */
	struct snapshot_message *snapshot; /* NULL between evaluations */
	struct work_item work;
	uint64_t evaluations;

	struct norms_store store;
	struct fleet_file fleet;

	struct incident_log incident_log;
	struct state_file incidents_file;
	bool log_has_changed, file_is_stale;
	void (*on_change)(void *context);
	void *context;
};

/*
 * Logs a summary, with fields for the journal. Only an open incident with a suspect is a warning.
 */
static void journal_incident(const Cgperf__V1__Incident *incident)
{
	const Cgperf__V1__Suspect *suspect = incident->n_suspects ? incident->suspects[0] : NULL;
	const char *const texts[][2] = {
		{ "MESSAGE_ID", MESSAGE_ID },
		{ "CGPERF_INCIDENT", incident->id },
		{ "CGPERF_STATE", incident_enum_name("state", (int)incident->state) },
		{ "CGPERF_INTERRUPTED", incident->interrupted ? "1" : NULL },
		{ "CGPERF_HARM", incident_enum_name("harm", (int)incident->harm) },
		{ "CGPERF_CAUSE", incident_enum_name("cause", (int)incident->cause) },
		{ "CGPERF_VICTIM", incident->victim },
		{ "CGPERF_CGROUP", incident->victim_cgroup },
		{ "CGPERF_JOB", incident->victim_job },
		{ "CGPERF_SUSPECT", suspect ? suspect->id : NULL },
		{ "CGPERF_SUSPECT_CGROUP", suspect ? suspect->cgroup : NULL },
		{ "CGPERF_SUSPECT_JOB", suspect ? suspect->job : NULL },
	};
	int level = incident_is_open(incident) && suspect ? LOG_WARNING : LOG_INFO;
	CLEANUP(freep) char *summary = summary_format(incident);
	CLEANUP(strv_done) struct strv fields = {};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (texts[i][1])
			strv_addf(&fields, "%s=%s", texts[i][0], texts[i][1]);
	if (incident->has_slowdown)
		strv_addf(&fields, "CGPERF_SLOWDOWN=%.3f", incident->slowdown);
	if (suspect && suspect->has_score)
		strv_addf(&fields, "CGPERF_SUSPECT_SCORE=%.3f", suspect->score);
	log_write_fields(level, "incident", &fields, summary);
}

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct detection *detection = context;

	journal_incident(incident);
	incident_log_add(&detection->incident_log, incident);
	detection->log_has_changed = detection->file_is_stale = true;
}

static void on_figures(const Cgperf__V1__Incident *incident, void *context)
{
	struct detection *detection = context;

	incident_log_refresh(&detection->incident_log, incident);
}

/* Closes the open incidents, which no daemon can go on with. */
static void interrupt_incidents(struct detection *detection)
{
	struct incident_log *log = &detection->incident_log;
	uint64_t serial = log->serial;

	incident_log_interrupt(log, serial, clock_ns(CLOCK_REALTIME));
	for (const struct incident_log_entry *e = incident_log_after(log, serial); e; e = e->next)
		journal_incident(e->incident);
}

/* This follows each change, so that a daemon that is killed leaves them too. */
static void save_incidents(struct detection *detection)
{
	const struct incident_log *log = &detection->incident_log;
	Cgperf__State__Incidents all = CGPERF__STATE__INCIDENTS__INIT;
	CLEANUP(arena_done) struct arena arena = {};

	all.open = arena_alloc(&arena, log->n_open, sizeof(Cgperf__State__Incident *));
	for (const struct incident_log_entry *e = incident_log_after(log, 0); e; e = e->next) {
		Cgperf__State__Incident *saved;

		if (!incident_is_open(e->incident))
			continue;
		saved = all.open[all.n_open++] = arena_alloc(&arena, 1, sizeof(*saved));
		cgperf__state__incident__init(saved);
		saved->latest = e->incident;
		detector_save_incident(detection->detector, &arena, saved);
	}
	state_file_save(&detection->incidents_file, all.n_open ? &all.base : NULL);
	detection->file_is_stale = false;
}

static void load_incidents(struct detection *detection)
{
	struct incident_log *log = &detection->incident_log;
	CLEANUP(arena_done) struct arena arena = {};
	Cgperf__State__Incidents *all = NULL;
	int r = state_file_load(&detection->incidents_file, &cgperf__state__incidents__descriptor,
				false, &arena, (ProtobufCMessage **)&all);

	detection->file_is_stale = r > 0 || r == -EBADMSG;
	for (size_t i = 0; r >= 0 && i < all->n_open; i++) {
		const Cgperf__V1__Incident *latest = all->open[i]->latest;

		if (latest->victim && incident_is_open(latest) &&
		    !incident_log_find(log, latest->id) && incident_log_add(log, latest) == 0 &&
		    r == 0)
			detector_resume_incident(detection->detector, all->open[i]);
	}
	if (r > 0)
		interrupt_incidents(detection);

	/* The last daemon has counted them. */
	memset(log->verdicts, 0, sizeof(log->verdicts));
}

static bool is_ready(void *context)
{
	const struct detection *detection = context;

	return !detection->snapshot;
}

static void on_snapshot(void *context, struct snapshot_message *snapshot)
{
	struct detection *detection = context;

	/* The detector refuses a snapshot that is no later than the last. */
	if (detector_begin(detection->detector, snapshot_message_get(snapshot)) < 0)
		return;
	detection->snapshot = snapshot_message_ref(snapshot);
	work_item_schedule(&detection->work, WORK_BACKGROUND);
}

static usage_fields needed_fields(const struct detector *detector)
{
	usage_fields fields = 0;

	for (int i = 0; usage_field_name(i); i++)
		if (detector_needs_field(detector, usage_field_name(i)))
			fields |= BIT(i);
	return fields;
}

/* Subscribes once the norms have been read, or have taken too long. Returns whether it has. */
static bool subscribe(struct detection *detection, uint64_t deadline_ns)
{
	struct scheduler_query_options options = {
		.request = &detection->request,
		.subscribes = true,
		.interval_ns = detection->interval_ns,
		.skips_idle = true,
		.is_ready = is_ready,
		.on_snapshot = on_snapshot,
		.context = detection,
	};
	struct problem why;

	norms_store_poll(&detection->store, 0);
	if (!io_job_wait(&detection->store.slot, deadline_ns) &&
	    io_job_age_ns(&detection->store.slot) < LOAD_WAIT_NS)
		return false;
	options.extra_usage = needed_fields(detection->detector);
	if (scheduler_query_new(detection->scheduler, &options, &why, &detection->query) < 0)
		abort(); /* The request is a constant, and valid. */
	return true;
}

/* Returns whether the evaluation is complete. */
static bool evaluate(struct detection *detection, uint64_t deadline_ns)
{
	bool is_complete;

	while (!(is_complete = detector_work(detection->detector)) && monotonic_ns() < deadline_ns)
		continue;
	if (TAKE(detection->log_has_changed, false) && detection->on_change)
		detection->on_change(detection->context);
	if (!is_complete)
		return false;

	if (detector_shortfall(detection->detector))
		health_raise(detection->store.health, HEALTH_NOT_JUDGED, "%s",
			     detector_shortfall(detection->detector));
	snapshot_message_unref(TAKE_PTR(detection->snapshot));
	scheduler_query_set_extra_usage(detection->query, needed_fields(detection->detector));
	scheduler_query_wake(detection->query);
	if (detection->file_is_stale)
		save_incidents(detection);
	state_file_poll(&detection->incidents_file);
	fleet_file_poll(&detection->fleet);
	norms_store_poll(&detection->store, ++detection->evaluations);
	return true;
}

static void run(void *context, uint64_t deadline_ns)
{
	struct detection *detection = context;

	if (!(detection->query ? evaluate : subscribe)(detection, deadline_ns))
		work_item_schedule(&detection->work, WORK_BACKGROUND);
}

void detection_new(struct event_base *base, struct monitor *monitor,
		   const struct detection_options *options, struct detection **ret)
{
	static Cgperf__V1__SnapshotRequest__Field fields[] = { FIELD(COUNTERS), FIELD(RUNQUEUE) };
	struct detection *detection = *ret = xmalloc(sizeof(*detection));
	struct health *health = monitor_health(monitor);
	struct detector *detector;

	detector_new(&(struct detector_options){ options->cost, options->work, on_incident,
						 detection, on_figures },
		     &detector);
	*detection = (struct detection){
		.scheduler = monitor_scheduler(monitor),
		.interval_ns = options->interval_ns,
		.detector = detector,
		.request = CGPERF__V1__SNAPSHOT_REQUEST__INIT,
		.work = { monitor_work_queue(monitor), run, detection },
		.store = { { base, &detection->store }, detector, health, options->state_dir },
		.fleet = { { base, &detection->fleet }, detector, health, options->fleet_norms },
	};
	detection->request.fields = fields;
	detection->request.n_fields = ARRAY_SIZE(fields);
	state_file_init(&detection->incidents_file, base, options->state_dir, "open-incidents");
	load_incidents(detection);
	work_item_schedule(&detection->work, WORK_BACKGROUND);
}

void detection_free(struct detection *detection)
{
	if (!detection)
		return;
	work_item_cancel(&detection->work);
	io_job_cancel(&detection->store.slot);
	state_file_done(&detection->incidents_file);
	fleet_file_set_path(&detection->fleet, NULL);
	detector_free(detection->detector);
	snapshot_message_unref(detection->snapshot);
	scheduler_query_free(detection->query);
	incident_log_done(&detection->incident_log);
	free(detection);
}

void detection_reconfigure(struct detection *detection, const struct detection_options *options)
{
	detection->interval_ns = options->interval_ns;
	if (detection->query)
		scheduler_query_set_interval(detection->query, options->interval_ns);
	fleet_file_set_path(&detection->fleet, options->fleet_norms);
	if (detection->evaluations > 0)
		fleet_file_poll(&detection->fleet);
}

void detection_save_incidents(struct detection *detection)
{
	scheduler_query_free(TAKE_PTR(detection->query));
	while (!detector_work(detection->detector))
		continue;
	if (detection->file_is_stale || detection->incident_log.n_open > 0)
		save_incidents(detection);
	if (state_file_flush(&detection->incidents_file) < 0)
		interrupt_incidents(detection);
}

void detection_save_norms(struct detection *detection)
{
	norms_store_flush(&detection->store, monotonic_ns() + SAVE_WAIT_NS);
}

void detection_set_listener(struct detection *detection, void (*on_change)(void *context),
			    void *context)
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

void detection_fill_status(const struct detection *detection, struct arena *arena,
			   Cgperf__V1__Status *status)
{
	Cgperf__V1__DetectorStatus *own;

	if (!detection)
		return;
	own = status->detector = arena_alloc(arena, 1, sizeof(*own));
	cgperf__v1__detector_status__init(own);
	PROTO_SET(own, interval_ns, max_u64(detection->interval_ns, status->interval_ns));
	PROTO_SET(own, looks, detection->evaluations);
	PROTO_SET(own, open_incidents, detection->incident_log.n_open);
	if (detection->store.saved_ns)
		PROTO_SET(own, norms_saved_ns, wall_ns_at(detection->store.saved_ns));
	if (detection->fleet.fleet)
		PROTO_SET(own, fleet_norms_read_ns, wall_ns_at(detection->fleet.read_ns));
}
