/* SPDX-License-Identifier: MIT */
#include "daemon/detector/detection.h"

#include <event2/event.h>

#include "daemon/detector/fleet_file.h"
#include "daemon/detector/journal.h"
#include "daemon/detector/norms_store.h"
#include "daemon/detector/warning.h"
#include "daemon/monitor/batch.h"
#include "daemon/monitor/cursor.h"
#include "lib/util/escape.h"

/* Norms are saved when the first of these has passed. */
#define LOOKS_PER_SAVE 60
#define SAVE_EVERY_NS (300 * NS_PER_S)

/* How long the first look waits for norms to be read, and the exit for them to be written. */
#define LOAD_WAIT_NS (2 * NS_PER_S)
#define SAVE_WAIT_NS (5 * NS_PER_S)

struct detection {
	struct monitor *monitor;
	struct detector *detector;
	struct event *on_turn;
	uint64_t started_ns; /* 0 until the loop runs */

	Cgperf__V1__SnapshotRequest request;
	usage_fields fields;
	struct cursor cursor;
	struct batch *batch; /* NULL between looks */
	bool is_judging;     /* the detector has the batch's snapshot */
	uint64_t looks;
	struct problem trouble;

	struct store store;
	uint64_t visited_ns, visited_looks;
	char *measure;
	struct fleet_file fleet;
	bool fleet_is_due;

	struct incident_log incident_log;
	uint64_t announced_serial;
	void (*posted)(void *context);
	void *context;
};

/* A timer, so that the loop polls between two slices. */
static void wake_in(struct detection *detection, uint64_t delay_ns)
{
	struct timeval delay = timeval_of(delay_ns);

	evtimer_add(detection->on_turn, &delay);
}

static void wake(void *detection)
{
	wake_in(detection, 0);
}

static void on_incident(const Cgperf__V1__Incident *incident, void *context)
{
	struct detection *detection = context;

	journal_incident(incident);
	if (incident_log_add(&detection->incident_log, incident) < 0)
		log_error("detector", "no memory to tell clients of incident %s", incident->id);
}

static void announce(struct detection *detection)
{
	uint64_t serial = detection->incident_log.serial;

	if (TAKE(detection->announced_serial, serial) != serial && detection->posted)
		detection->posted(detection->context);
}

static int begin_look(struct detection *detection)
{
	struct problem why;
	int r = batch_new(detection->monitor, &detection->request, 0, &why, &detection->batch);

	if (r == 0) {
		batch_follow(detection->batch, &detection->cursor);
		batch_narrow(detection->batch, detection->fields);
	}
	return r;
}

/* Returns 1 once the look is over, 0 if there is more to do, or a negative errno. */
static int look(struct detection *detection, uint64_t deadline_ns)
{
	int r = detection->batch ? 0 : begin_look(detection);

	if (r == 0 && !detection->is_judging) {
		r = batch_work(detection->batch, deadline_ns);
		if (r <= 0)
			return r;

		const Cgperf__V1__Snapshot *snapshot = batch_snapshot(detection->batch);
		fleet_file_match(&detection->fleet, snapshot->cpu_model ?: "");
		r = detector_begin(detection->detector, snapshot);
		if (r == -EINVAL) /* no tick has ended since the last look */
			return 1;
		detection->is_judging = r == 0;
	}
	while (r == 0 && monotonic_ns() < deadline_ns)
		r = detector_work(detection->detector);
	return r;
}

static void start_cursor(struct detection *detection, uint64_t interval_ns)
{
	cursor_init(&detection->cursor, detection->monitor, interval_ns, wake, detection);
}

static void end_look(struct detection *detection, int result)
{
	batch_free(TAKE_PTR(detection->batch));
	detection->is_judging = false;
	detection->fleet_is_due = true;
	detection->looks += result > 0;
	warning_set(&detection->trouble,
		    result < 0 ? "the detector is out of memory, and may miss incidents" : "");

	/* The detector goes by totals, so a new cursor loses it nothing. */
	if (result < 0) {
		cursor_done(&detection->cursor);
		start_cursor(detection, detection->cursor.interval_ns);
	}
	wake_in(detection, result < 0 ? detection->cursor.interval_ns : 0);
}

static void tend_files(struct detection *detection, uint64_t now_ns)
{
	store_tend(&detection->store, detection->detector);
	if (!detection->visited_ns || now_ns - detection->visited_ns >= SAVE_EVERY_NS ||
	    detection->looks - detection->visited_looks >= LOOKS_PER_SAVE) {
		detection->visited_ns = now_ns;
		detection->visited_looks = detection->looks;
		store_visit(&detection->store, detection->detector);
	}

	fleet_file_tend(&detection->fleet, detection->detector);
	if (TAKE(detection->fleet_is_due, false))
		fleet_file_check(&detection->fleet);
}

/* Between looks. Returns whether it is time for the next. */
static bool prepare(struct detection *detection, uint64_t now_ns)
{
	uint64_t wait_ns;

	detection->started_ns = detection->started_ns ?: now_ns;
	tend_files(detection, now_ns);
	if (detection->cursor.at_ns)
		return detection->cursor.n_due > 0;

	wait_ns = saturating_sub(detection->started_ns + LOAD_WAIT_NS, now_ns);
	if (wait_ns == 0 || (!detection->store.errand && !detection->fleet.errand))
		return true;
	wake_in(detection, wait_ns);
	return false;
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
	struct detection *detection = context;
	uint64_t now_ns = monotonic_ns();
	int r;

	if (!detection->batch && !prepare(detection, now_ns))
		return;

	r = look(detection, now_ns + SLICE_NS);
	if (r == 0)
		wake(detection);
	else
		end_look(detection, r);
	announce(detection);
}

DEFINE_CLEANUP(struct detection *, detection_free)

int detection_new(struct event_base *base, struct monitor *monitor,
		  const struct detection_options *options, struct detection **ret)
{
	static Cgperf__V1__SnapshotRequest__Field counters = FIELD(COUNTERS);
	CLEANUP(detection_freep) struct detection *detection = malloc(sizeof(*detection));
	struct detector_options detector = { options->cost, options->work, on_incident, detection };
	struct errand_owner owner = { base, wake, detection };
	char *measure;

	if (!detection)
		return -ENOMEM;
	*detection = (struct detection){
		.monitor = monitor,
		.on_turn = evtimer_new(base, on_turn, detection),
		.request = CGPERF__V1__SNAPSHOT_REQUEST__INIT,
		.store = { owner, options->state_dir },
		.fleet = { owner },
	};
	start_cursor(detection, options->interval_ns);
	detection->request.fields = &counters;
	detection->request.n_fields = 1;
	for (const char *const *name = detector_usage_fields; *name; name++)
		detection->fields |= usage_field_named(*name);

	if (asprintf(&measure, "%s/%s", options->cost ?: "cycles",
		     options->work ?: "instructions") < 0)
		return -ENOMEM;
	detection->fleet.measure = detection->measure = measure;

	if (!detection->on_turn || detector_new(&detector, &detection->detector) < 0)
		return -ENOMEM;
	detection_reconfigure(detection, options);
	*ret = TAKE_PTR(detection);
	return 0;
}

void detection_free(struct detection *detection)
{
	if (!detection)
		return;
	detector_free(detection->detector);
	batch_free(detection->batch);
	cursor_done(&detection->cursor);
	fleet_file_done(&detection->fleet);
	free(detection->measure);
	store_done(&detection->store);
	incident_log_done(&detection->incident_log);
	if (detection->on_turn)
		event_free(detection->on_turn);
	free(detection);
}

void detection_reconfigure(struct detection *detection, const struct detection_options *options)
{
	fleet_file_choose(&detection->fleet, options->fleet_norms);
	detection->cursor.interval_ns = options->interval_ns;
	detection->fleet_is_due = true;
	wake(detection);
}

void detection_close_incidents(struct detection *detection)
{
	struct incident_log *incident_log = &detection->incident_log;
	uint64_t serial;

	while (detection->is_judging)
		detection->is_judging = detector_work(detection->detector) == 0;

	serial = incident_log->serial;
	incident_log_interrupt(incident_log, serial, clock_ns(CLOCK_REALTIME));
	for (const struct incident_log_entry *p = incident_log_after(incident_log, serial); p;
	     p = p->next)
		journal_incident(p->incident);
}

void detection_save_norms(struct detection *detection)
{
	store_flush(&detection->store, detection->detector, monotonic_ns() + SAVE_WAIT_NS);
}

void detection_watch(struct detection *detection, void (*posted)(void *context), void *context)
{
	if (detection) {
		detection->posted = posted;
		detection->context = context;
	}
}

const struct incident_log *detection_incident_log(const struct detection *detection)
{
	return detection ? &detection->incident_log : NULL;
}

static int add_warnings(const struct detection *detection, struct arena *arena,
			Cgperf__V1__Status *status)
{
	const struct problem *const own[] = { &detection->trouble, &detection->store.trouble,
					      &detection->store.damage, &detection->fleet.trouble,
					      &detection->fleet.misfit };
	char **all = arena_alloc(arena, status->n_warnings + ARRAY_SIZE(own), sizeof(*all));

	if (!all)
		return -ENOMEM;
	for (size_t i = 0; i < status->n_warnings; i++)
		all[i] = status->warnings[i];
	status->warnings = all;

	for (size_t i = 0; i < ARRAY_SIZE(own); i++) {
		if (!own[i]->text[0])
			continue;

		CLEANUP(freep) char *text = escape(own[i]->text);
		if (!text || !(all[status->n_warnings] = arena_strdup(arena, text)))
			return -ENOMEM;
		status->n_warnings++;
	}
	return 0;
}

int detection_fill_status(const struct detection *detection, struct arena *arena,
			  Cgperf__V1__Status *status)
{
	Cgperf__V1__DetectorStatus *own;

	if (!detection)
		return 0;
	own = status->detector = arena_alloc(arena, 1, sizeof(*own));
	if (!own)
		return -ENOMEM;

	cgperf__v1__detector_status__init(own);
	PROTO_SET(own, interval_ns, max_u64(detection->cursor.interval_ns, status->interval_ns));
	PROTO_SET(own, looks, detection->looks);
	PROTO_SET(own, open_incidents, detection->incident_log.n_open);
	if (detection->store.saved_ns)
		PROTO_SET(own, norms_saved_ns, wall_ns_at(detection->store.saved_ns));
	if (detection->fleet.fleet)
		PROTO_SET(own, fleet_norms_read_ns, wall_ns_at(detection->fleet.read_ns));
	return add_warnings(detection, arena, status);
}
