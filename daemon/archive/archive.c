/* SPDX-License-Identifier: MIT */
/*
 * Encodes each snapshot on the loop, and has a thread compress and write it. The next snapshot
 * waits for that, so a slow disk makes a longer window and takes no memory.
 */
#include "daemon/archive/archive.h"

#include "daemon/archive/seconds.h"
#include "daemon/monitor/describe.h"

#define FLUSH_WAIT_NS (2 * NS_PER_S)

/* Each try after a failure reads all containers, so the tries thin out to this. */
#define MAX_RETRY_NS (300 * NS_PER_S)

/* A container's names may come this late, and so it is stored for that long even if it is idle. */
#define NAMING_NS (30 * NS_PER_S)

struct archive_job {
	struct folder *folder;
	struct folder_write writes[SEGMENT_KINDS];
	uint64_t time_ns, incident_serial;
	int error;
	Cgperf__V1__Resume position; /* that the first job reads, and each later one reaches */
};

struct archive {
	struct scheduler *scheduler;
	const struct snapshot_sources *sources;
	const struct incident_log *incident_log; /* or NULL */
	struct health *health;
	uint64_t interval_ns;
	struct archive_limits limits;
	char *path;

	Cgperf__V1__SnapshotRequest request;
	struct scheduler_query *query;
	bool is_prepared, takes_all;  /* of the snapshot under way */
	uint64_t instant_ns, time_ns; /* of the last one */
	struct appender snapshots, incidents;
	struct seconds seconds;
	uint64_t encoded_serial, stored_serial; /* of the incident log */
	struct work_item work;

	struct io_job_slot slot;
	struct folder *folder; /* NULL while a job has it */
	Cgperf__V1__Resume position,
		stored_position; /* of the last snapshot, and the last stored */
	bool has_lost;		 /* a snapshot, and so has to resume from the last stored */
	uint64_t failing_ns, retry_ns;
	Cgperf__V1__HistoryStatus status;
	struct archive_requests requests;
};

static struct appender *appender_of(struct archive *archive, int kind)
{
	return kind == SEGMENT_KIND(SNAPSHOTS) ? &archive->snapshots :
	       kind == SEGMENT_KIND(SECONDS)   ? &archive->seconds.appender :
						 &archive->incidents;
}

static void free_folder(struct folder *folder)
{
	if (folder)
		folder_done(folder);
	free(folder);
}

static void run_job(void *data)
{
	struct archive_job *job = data;

	job->error = folder_write(job->folder, job->writes);
}

static void free_job(void *data)
{
	struct archive_job *job = data;

	for (int kind = 0; kind < SEGMENT_KINDS; kind++)
		packer_done(&job->writes[kind].framed);
	free_folder(job->folder);
	free(job);
}

static void note_failure(struct archive *archive, int error)
{
	uint64_t now_ns = monotonic_ns();

	health_raise(archive->health, HEALTH_HISTORY_NOT_STORED,
		     "cannot store the history in %s: %s", archive->path,
		     error == -EBUSY ? "another cgperfd is using it; give each its own state-dir" :
		     error == -EFBIG ? "one snapshot does not fit; raise history-size" :
				       strerror(-error));
	for (int kind = SEGMENT_KIND(SNAPSHOTS); kind < SEGMENT_KINDS; kind++)
		appender_note_size(appender_of(archive, kind), UINT64_MAX);
	archive->encoded_serial = archive->stored_serial;
	archive->has_lost = true;
	archive->failing_ns = archive->failing_ns ?: now_ns;
	archive->retry_ns = now_ns + min_u64(now_ns - archive->failing_ns, MAX_RETRY_NS);
}

static void finish_job(void *data, void *owner)
{
	struct archive *archive = owner;
	struct archive_job *job = data;

	archive->folder = TAKE_PTR(job->folder);
	if (job->error < 0) {
		note_failure(archive, job->error);
		return;
	}
	health_clear(archive->health, HEALTH_HISTORY_NOT_STORED);
	for (int kind = SEGMENT_KIND(SNAPSHOTS); kind < SEGMENT_KINDS; kind++)
		appender_note_size(appender_of(archive, kind), archive->folder->open[kind].bytes);
	archive->failing_ns = 0;
	archive->stored_position = job->position;
	archive->stored_serial = job->incident_serial;
	PROTO_SET(&archive->status, bytes, archive->folder->bytes);
	PROTO_SET(&archive->status, oldest_ns, archive->folder->oldest_ns);
	PROTO_SET(&archive->status, newest_ns, job->time_ns);
	scheduler_query_wake(archive->query);
}

static struct archive_job *new_job(struct archive *archive)
{
	struct archive_job *job = xcalloc(1, sizeof(*job));

	job->folder = TAKE_PTR(archive->folder);
	if (!job->folder) {
		job->folder = xmalloc(sizeof(*job->folder));
		*job->folder = (struct folder){ xstrdup(archive->path), archive->limits };
	}
	return job;
}

static void start_job(struct archive *archive)
{
	static const struct io_job_type type = { run_job, finish_job, free_job };
	struct archive_job *job = new_job(archive);
	int r;

	for (int kind = SEGMENT_KIND(SNAPSHOTS); kind < SEGMENT_KINDS; kind++)
		job->writes[kind] =
			TAKE(appender_of(archive, kind)->unwritten, (struct folder_write){});
	job->position = archive->position;
	job->time_ns = archive->time_ns;
	job->incident_serial = archive->encoded_serial;
	r = io_job_start(&archive->slot, &type, job);
	if (r < 0)
		note_failure(archive, r);
}

static void add_party(const struct archive *archive, const char *id, struct arena *arena,
		      Cgperf__V1__ArchiveRecord *record)
{
	const struct container *container =
		container_table_find_id(discovery_table(archive->sources->discovery), id);
	Cgperf__V1__Container *party = arena_alloc(arena, 1, sizeof(*party));

	if (!container)
		return;
	cgperf__v1__container__init(party);
	describe_container(container, arena, party);
	record->parties[record->n_parties++] = party;
}

static void record_incidents(struct archive *archive)
{
	static const struct incident_log none;
	const struct incident_log *log = archive->incident_log ?: &none;
	Cgperf__V1__ArchiveRecord record = CGPERF__V1__ARCHIVE_RECORD__INIT;
	Cgperf__V1__Snapshot head = CGPERF__V1__SNAPSHOT__INIT;
	CLEANUP(arena_done) struct arena arena = {};
	const struct incident_log_entry *entry;
	size_t n_parties = 0;
	bool begins;

	/* A run's first record tells a reader which incidents of the last run are over. */
	if (log->serial == archive->encoded_serial && archive->incidents.began_ns &&
	    !(log->n_open > 0 && appender_would_begin(&archive->incidents)))
		return;
	begins = appender_prepare(&archive->incidents);

	record.incidents = arena_alloc(&arena, log->n_open + log->n_closed, sizeof(void *));
	DL_FOREACH (log->entries, entry)
		if (entry->serial > archive->encoded_serial ||
		    (begins && incident_is_open(entry->incident))) {
			record.incidents[record.n_incidents++] = entry->incident;
			n_parties += 1 + entry->incident->n_suspects;
		}
	record.parties = arena_alloc(&arena, n_parties, sizeof(void *));
	for (size_t i = 0; i < record.n_incidents; i++) {
		const Cgperf__V1__Incident *incident = record.incidents[i];
		uint64_t age_ns = saturating_sub(archive->time_ns, incident->since_ns);

		seconds_note_start(&archive->seconds, saturating_sub(archive->instant_ns, age_ns));
		add_party(archive, incident->victim, &arena, &record);
		for (size_t j = 0; j < incident->n_suspects; j++)
			add_party(archive, incident->suspects[j]->id, &arena, &record);
	}

	PROTO_SET(&head, time_ns, archive->time_ns);
	record.head = &head;
	appender_finish(&archive->incidents, record, archive->time_ns);
	archive->encoded_serial = log->serial;
}

static void finish_recording(struct archive *archive, uint64_t deadline_ns)
{
	while (seconds_step(&archive->seconds))
		if (monotonic_ns() >= deadline_ns) {
			work_item_schedule(&archive->work, WORK_BACKGROUND);
			return;
		}
	start_job(archive);
}

static void check_disk(const struct archive *archive)
{
	if (io_job_age_ns(&archive->slot) > IO_JOB_OVERDUE_NS)
		health_raise(
			archive->health, HEALTH_HISTORY_NOT_STORED,
			"the history in %s has kept the daemon waiting for over %ju s; check the disk",
			archive->path, (uintmax_t)(IO_JOB_OVERDUE_NS / NS_PER_S));
}

static bool is_ready(void *context)
{
	struct archive *archive = context;

	check_disk(archive);
	if (archive->slot.job || archive->work.list || monotonic_ns() < archive->retry_ns)
		return false;
	if (archive->has_lost)
		work_item_schedule(&archive->work, WORK_BACKGROUND);
	return !archive->has_lost;
}

/* A segment's first snapshot has every container, so that it needs no other segment. */
static void prepare(struct archive *archive)
{
	if (!TAKE(archive->is_prepared, true))
		archive->takes_all = appender_prepare(&archive->snapshots);
}

/* The files of one that has hardly run would cost more to read than it has used. */
static enum snapshot_depth wants(void *context, const struct container *container)
{
	struct archive *archive = context;
	const struct measurements *measurements = measurements_of(container);

	prepare(archive);
	if (archive->takes_all)
		return SNAPSHOT_ALL;
	return measurements->history.last->at_ns > archive->instant_ns ||
			       measurements->waits.at_ns >= archive->instant_ns ||
			       measurements->history.started_ns + NAMING_NS > archive->instant_ns ?
		       SNAPSHOT_NO_FILES :
		       SNAPSHOT_SKIP;
}

static void on_container(void *context, const Cgperf__V1__Container *container)
{
	struct archive *archive = context;

	prepare(archive);
	encoder_add(&archive->snapshots.encoder, (Cgperf__V1__Container *)container);
}

static void on_snapshot(void *context, struct snapshot_message *snapshot)
{
	struct archive *archive = context;
	Cgperf__V1__ArchiveRecord record = CGPERF__V1__ARCHIVE_RECORD__INIT;
	Cgperf__V1__Snapshot head = *snapshot_message_get(snapshot);
	Cgperf__V1__Resume position = CGPERF__V1__RESUME__INIT;
	uint64_t tick_ns = archive->sources->ticks->interval_ns;

	PROTO_SET(&position, since_ns, head.host->since_ns);
	PROTO_SET(&position, monotonic_ns, head.monotonic_ns);
	PROTO_SET(&position, exits, head.exits);
	record.resume = &position;
	archive->position = position;
	on_container(archive, TAKE_PTR(head.host));
	record.head = &head;
	appender_finish(&archive->snapshots, record, head.time_ns);
	archive->is_prepared = false;
	archive->instant_ns = head.monotonic_ns;
	archive->time_ns = head.time_ns;

	seconds_note_snapshot(&archive->seconds, head.monotonic_ns);
	record_incidents(archive);
	scheduler_query_set_interval(archive->query,
				     archive->interval_ns - archive->interval_ns % tick_ns);
	work_item_schedule(&archive->work, WORK_BACKGROUND);
}

static void read_position(void *data)
{
	struct archive_job *job = data;

	job->position = folder_read_position(job->folder->path);
}

/* Going on from the last snapshot that was stored, by whichever daemon, stores each exit once. */
static void subscribe(struct archive *archive)
{
	struct scheduler_query_options options = {
		.request = &archive->request,
		.subscribes = true,
		.resume = &archive->stored_position,
		.skips_idle = true,
		.wants = wants,
		.is_ready = is_ready,
		.on_container = on_container,
		.on_snapshot = on_snapshot,
		.context = archive,
	};
	struct problem why;

	scheduler_query_free(TAKE_PTR(archive->query));
	archive->has_lost = false;
	if (scheduler_query_new(archive->scheduler, &options, &why, &archive->query) < 0)
		abort(); /* The request is a constant, and valid. */
}

static void take_position(void *data, void *owner)
{
	struct archive *archive = owner;
	struct archive_job *job = data;

	archive->folder = TAKE_PTR(job->folder);
	archive->stored_position = job->position;
	subscribe(archive);
}

static void run_work(void *context, uint64_t deadline_ns)
{
	static const struct io_job_type type = { read_position, take_position, free_job };
	struct archive *archive = context;

	if (archive->query && !archive->has_lost)
		finish_recording(archive, deadline_ns);
	else if (archive->query || io_job_start(&archive->slot, &type, new_job(archive)) < 0)
		subscribe(archive);
}

struct archive *archive_new(struct event_base *base, struct monitor *monitor,
			    const struct detection *detection, const char *state_dir,
			    uint64_t interval_ns, const struct archive_limits *limits)
{
	const struct snapshot_sources *sources = scheduler_sources(monitor_scheduler(monitor));
	struct archive *archive = xmalloc(sizeof(*archive));

	*archive = (struct archive){
		.scheduler = monitor_scheduler(monitor),
		.sources = sources,
		.incident_log = detection_incident_log(detection),
		.health = monitor_health(monitor),
		.interval_ns = interval_ns,
		.limits = *limits,
		.path = xasprintf("%s/history", state_dir),
		.request = CGPERF__V1__SNAPSHOT_REQUEST__INIT,
		.snapshots = { SEGMENT_KIND(SNAPSHOTS), &archive->limits },
		.incidents = { SEGMENT_KIND(INCIDENTS), &archive->limits },
		.seconds = { sources, { SEGMENT_KIND(SECONDS), &archive->limits } },
		.work = { monitor_work_queue(monitor), run_work, archive },
		.slot = { base, archive },
		.status = CGPERF__V1__HISTORY_STATUS__INIT,
	};
	archive->requests =
		(struct archive_requests){ { base, &archive->requests }, archive->path };
	PROTO_SET(&archive->status, max_bytes, limits->max_bytes);
	PROTO_SET(&archive->status, max_age_ns, limits->max_age_ns);
	work_item_schedule(&archive->work, WORK_BACKGROUND);
	return archive;
}

void archive_flush(struct archive *archive)
{
	if (!archive)
		return;
	if (archive->query && !archive->has_lost && archive->work.list) {
		work_item_cancel(&archive->work);
		finish_recording(archive, UINT64_MAX);
	}
	io_job_wait(&archive->slot, monotonic_ns() + FLUSH_WAIT_NS);
}

void archive_free(struct archive *archive)
{
	if (!archive)
		return;
	work_item_cancel(&archive->work);
	io_job_cancel(&archive->slot);
	io_job_cancel(&archive->requests.slot);
	scheduler_query_free(archive->query);
	appender_done(&archive->snapshots);
	appender_done(&archive->incidents);
	seconds_done(&archive->seconds);
	free_folder(archive->folder);
	free(archive->path);
	free(archive);
}

struct archive_requests *archive_requests(struct archive *archive)
{
	return archive ? &archive->requests : NULL;
}

void archive_fill_status(struct archive *archive, Cgperf__V1__Status *status)
{
	if (!archive)
		return;
	check_disk(archive);
	status->history = &archive->status;
}
