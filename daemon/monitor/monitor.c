/* SPDX-License-Identifier: MIT */
/* Creates the parts of the monitor, and drives discovery and housekeeping from the event loop. */
#include "daemon/monitor/monitor.h"

#include <event2/event.h>
#include <fcntl.h>

#include "daemon/monitor/health_checks.h"
#include "daemon/monitor/lifecycle.h"
#include "daemon/monitor/measure_note.h"
#include "daemon/monitor/saved_totals.h"
#include "daemon/monitor/status.h"
#include "daemon/monitor/wait_causes.h"
#include "daemon/state/state_file.h"
#include "lib/perf/hotplug.h"
#include "lib/util/escape.h"
#include "lib/util/log.h"
#include "lib/util/loop.h"

/* A new cgroup that is no container keeps its BPF slot for up to two of these. */
#define HOUSEKEEPING_INTERVAL_NS NS_PER_S
/* It goes with a tick that comes within this of its time, which saves a wakeup. */
#define HOUSEKEEPING_SLACK_NS (50 * NS_PER_MS)
/* A stop spends this long at most on the cgroups that have just come or gone. */
#define LAST_DISCOVERY_NS NS_PER_S

struct monitor {
	struct work_queue *work_queue;
	struct mounts mounts;
	struct event_list events;
	struct measure_source source;
	struct discovery *discovery;
	struct ticker *ticker;
	struct snapshot_sources snapshot_sources;
	struct scheduler *scheduler;
	struct health_checks health_checks;
	struct status_rates rates;
	const char *cost, *work;

	struct state_file totals_file;
	struct arena saved_names;
	uint64_t gap_start_ns, gap_ns; /* of the restart over which totals went on; or 0 */

	struct event *on_cgroups, *on_hotplug, *on_housekeeping;
	int hotplug_fd;
	struct work_item discovery_work;
	bool housekeeping_is_due;
	uint64_t housekeeping_ns;     /* when it last ran */
	uint64_t housekeeping_ticket; /* for the cgroups that must be known by then */
};

static void run_housekeeping(struct monitor *monitor)
{
	struct container_table *table = discovery_table(monitor->discovery);

	discovery_gc(monitor->discovery, WORK_SLICE_NS);
	if (table->exited && !scheduler_awaits_exit(monitor->scheduler, table->exited->exit_serial))
		container_table_expire(table, monotonic_ns());
	status_rates_update(&monitor->rates, engine_info(monitor->source.engine)->charges);
	health_checks_run(&monitor->health_checks);

	monitor->housekeeping_is_due = false;
	monitor->housekeeping_ns = monotonic_ns();
	loop_start_timer(monitor->on_housekeeping,
			 HOUSEKEEPING_INTERVAL_NS + HOUSEKEEPING_SLACK_NS);
}

static void schedule_discovery(void *context)
{
	struct monitor *monitor = context;

	work_item_schedule(&monitor->discovery_work, WORK_SAMPLING);
}

static void run_discovery(void *context, uint64_t deadline_ns)
{
	struct monitor *monitor = context;

	if (monitor->housekeeping_is_due &&
	    discovery_work(monitor->discovery, monitor->housekeeping_ticket, deadline_ns))
		run_housekeeping(monitor);
	if (!discovery_work(monitor->discovery, TREE_ALL_WORK, deadline_ns) ||
	    monitor->housekeeping_is_due)
		schedule_discovery(monitor);
}

/* The first slice is done at once, since a container that has emptied may be removed any moment. */
static void on_cgroups(evutil_socket_t fd, short what, void *context)
{
	const struct monitor *monitor = context;

	discovery_work(monitor->discovery, discovery_poll(monitor->discovery),
		       monotonic_ns() + WORK_SLICE_NS);
}

/* The engine is about to give up on new cgroups, so first see whether they are containers. */
static void on_housekeeping(evutil_socket_t fd, short what, void *context)
{
	struct monitor *monitor = context;

	monitor->housekeeping_ticket = discovery_poll(monitor->discovery);
	monitor->housekeeping_is_due = true;
	schedule_discovery(monitor);
}

static void on_hotplug(evutil_socket_t fd, short what, void *context)
{
	const struct monitor *monitor = context;

	if (hotplug_read_cpu_events(fd))
		engine_sync_after_hotplug(monitor->source.engine);
}

static void on_tick(void *context, uint64_t tick_ns)
{
	struct monitor *monitor = context;

	scheduler_note_tick(monitor->scheduler, tick_ns);
	if (evtimer_pending(monitor->on_housekeeping, NULL) &&
	    tick_ns + HOUSEKEEPING_SLACK_NS >=
		    monitor->housekeeping_ns + HOUSEKEEPING_INTERVAL_NS) {
		evtimer_del(monitor->on_housekeeping);
		on_housekeeping(-1, 0, monitor);
	}
}

static void add_events(struct monitor *monitor, struct event_base *base)
{
	monitor->on_housekeeping = evtimer_new(base, on_housekeeping, monitor);
	monitor->on_cgroups = event_new(base, discovery_fd(monitor->discovery),
					EV_READ | EV_PERSIST, on_cgroups, monitor);
	event_add(monitor->on_cgroups, NULL);

	/* Ticks notice new CPUs as well. Listening only makes the gap shorter. */
	monitor->hotplug_fd = hotplug_open();
	if (monitor->hotplug_fd < 0) {
		log_debug("counters", "cannot listen for CPU hotplug: %s",
			  strerror(-monitor->hotplug_fd));
		return;
	}
	monitor->on_hotplug =
		event_new(base, monitor->hotplug_fd, EV_READ | EV_PERSIST, on_hotplug, monitor);
	event_add(monitor->on_hotplug, NULL);
}

/* Returns NULL where the kernel does not tell. */
static char *read_cpu_model(void)
{
	CLEANUP(file_text_done) struct file_text cpuinfo = {};
	CLEANUP(freep) char *model = NULL;

	if (file_read(AT_FDCWD, "/proc/cpuinfo", &cpuinfo) < 0 ||
	    cpu_model_parse(cpuinfo.text, &model) < 0)
		return NULL;
	return escape(model);
}

static int start_engine(struct monitor *monitor, const struct monitor_options *options,
			struct problem *why)
{
	struct engine_wait_listener waits = wait_causes_listener(&monitor->source);
	struct engine_options engine = {
		.kind = options->engine,
		.events = &monitor->events,
		.cpus = options->cpus,
		.cgroup_v1 = monitor->mounts.of[CONTROLLER_PERF_EVENT] >= 0,
		.max_descriptors = options->max_descriptors - monitor->source.open_files.n_spare,
		.budget_ppm = options->budget_ppm,
		.waits = options->measures_waits ? &waits : NULL,
		.store = options->store,
	};
	const struct engine_info *info;
	int r;

	r = event_list_init(options->events, why, &monitor->events);
	engine.note_bytes = measure_note_bytes(monitor->events.n);
	if (r == 0)
		r = engine_new(&engine, why, &monitor->source.engine);
	if (r < 0)
		return r;

	monitor->source.history_store.sample_bytes = history_sample_bytes(monitor->events.n);
	monitor->source.judges_by_mode = derive_judges_by_mode(&monitor->events);
	info = engine_info(monitor->source.engine);
	if (info->not_taken_up.text[0])
		log_info("counters", "dropped what the last daemon left with systemd: %s",
			 info->not_taken_up.text);
	if (info->no_bpf.text[0])
		log_warning("counters", "using the perf engine, which costs more: %s",
			    info->no_bpf.text);
	if (info->wait_error == -EOPNOTSUPP && streq(info->name, "bpf"))
		log_warning("counters", "waiting for a CPU is not measured: %s",
			    info->no_waits.text);
	return 0;
}

static int start_discovery(struct monitor *monitor, struct event_base *base,
			   const struct monitor_options *options, struct problem *why)
{
	struct discovery_options discovery = {
		.root = options->root,
		.name_roots = { options->host_root, options->mesos_work_dir },
		.match = options->match,
		.mounts = &monitor->mounts,
		.engine = monitor->source.engine,
		.listener = lifecycle_listener(&monitor->source),
		.on_queued = schedule_discovery,
		.context = monitor,
	};

	return discovery_new(base, &discovery, why, &monitor->discovery);
}

static void start_sampling(struct monitor *monitor, struct event_base *base,
			   const struct monitor_options *options)
{
	struct ticker_options ticker = {
		.work_queue = monitor->work_queue,
		.source = &monitor->source,
		.table = discovery_table(monitor->discovery),
		.host = lifecycle_new_host(&monitor->source),
		.on_tick = on_tick,
		.context = monitor,
	};

	monitor->ticker = ticker_new(base, &ticker);
	monitor->snapshot_sources = (struct snapshot_sources){
		.discovery = monitor->discovery,
		.measure = &monitor->source,
		.ticks = ticker_state(monitor->ticker),
		.host = ticker.host,
		.cpu_model = read_cpu_model(),
	};
	monitor->scheduler = scheduler_new(&monitor->snapshot_sources, monitor->work_queue);
}

static void scan_cgroups(struct monitor *monitor)
{
	/* Even this goes in slices, since containers are counted from the end of their slice. */
	while (!discovery_work(monitor->discovery, TREE_ALL_WORK, monotonic_ns() + WORK_SLICE_NS))
		continue;
	log_info("service", "version %s, %s engine, cgroup %s, %zu containers below %s",
		 PACKAGE_VERSION, engine_info(monitor->source.engine)->name,
		 mounts_layout(&monitor->mounts), discovery_table(monitor->discovery)->live.n,
		 discovery_state(monitor->discovery).root);
}

/*
 * The file is removed before anything is sent, and is written only when nothing more will be. So a
 * daemon that is killed leaves none, and no total can fall under one since_ns.
 */
static const Cgperf__State__Totals *load_totals(struct monitor *monitor, struct arena *arena)
{
	ProtobufCMessage *saved;

	if (!monitor->totals_file.folder ||
	    state_file_load(&monitor->totals_file, &cgperf__state__totals__descriptor, true, arena,
			    &saved) != 0)
		return NULL;
	return (Cgperf__State__Totals *)saved;
}

/* Goes on from what the last daemon has saved, if it has, and from the engine that it has left. */
static void scan_and_take_up(struct monitor *monitor, const Cgperf__State__Totals *saved)
{
	const struct engine_info *info = engine_info(monitor->source.engine);
	struct container_table *table = discovery_table(monitor->discovery);
	const struct measure_note *note = measurements_of(monitor->source.host)->note;
	int r = saved ? saved_totals_check(&monitor->snapshot_sources, saved) : -ENOENT;

	table->last_exit_serial = r == 0 ? saved->last_exit_serial : note ? note->exit_serial : 0;
	scan_cgroups(monitor);
	if (r == 0 || r == -ESTALE)
		saved_totals_take_up(&monitor->snapshot_sources, saved, r == -ESTALE,
				     &monitor->saved_names);
	else
		container_table_count_lost_exits(table, info->unclaimed_notes);
	measure_note_exits(&monitor->source, table->last_exit_serial);

	if (info->taken_up_ns) {
		monitor->source.timeline.cut = true;
		monitor->gap_start_ns = info->taken_up_ns;
		log_info("service", "totals go on with no gap");
	} else if (r == 0) {
		monitor->gap_start_ns = saved->saved_ns;
		monitor->gap_ns = monotonic_ns() - saved->saved_ns;
		log_info("service", "totals go on after a gap of %.3f s",
			 (double)monitor->gap_ns / NS_PER_S);
	} else if (saved) {
		log_info("service", "totals start over, since %s",
			 r == -ESTALE ? "what is counted has changed" :
					"the saved ones are not valid");
	}
}

void monitor_save(struct monitor *monitor)
{
	CLEANUP(arena_done) struct arena arena = {};

	if (!monitor->totals_file.folder)
		return;
	discovery_work(monitor->discovery, discovery_poll(monitor->discovery),
		       monotonic_ns() + LAST_DISCOVERY_NS);
	engine_leave(monitor->source.engine);
	state_file_save(&monitor->totals_file,
			&saved_totals_make(&monitor->snapshot_sources, &arena)->base);
	state_file_flush(&monitor->totals_file);
}

DEFINE_CLEANUP(struct monitor *, monitor_free)

int monitor_new(struct event_base *base, const struct monitor_options *options, struct problem *why,
		struct monitor **ret)
{
	CLEANUP(monitor_freep) struct monitor *monitor = xcalloc(1, sizeof(*monitor));
	CLEANUP(arena_done) struct arena arena = {};
	int r;

	monitor->hotplug_fd = -1;
	monitor->work_queue = work_queue_new(base);
	monitor->discovery_work = (struct work_item){ monitor->work_queue, run_discovery, monitor };
	monitor->source.events = &monitor->events;
	monitor->source.open_files.n_spare = open_files_descriptors(options->max_descriptors);
	usage_reader_init(&monitor->source.usage_reader, &monitor->mounts);

	state_file_init(&monitor->totals_file, base, options->state_dir, "totals");
	r = mounts_discover(why, &monitor->mounts);
	if (r == 0)
		r = start_engine(monitor, options, why);
	if (r == 0)
		r = start_discovery(monitor, base, options, why);
	if (r < 0)
		return r;

	monitor->cost = options->cost;
	monitor->work = options->work;
	start_sampling(monitor, base, options);
	monitor->health_checks = (struct health_checks){ health_new(), &monitor->snapshot_sources };
	add_events(monitor, base);

	scan_and_take_up(monitor, load_totals(monitor, &arena));
	ticker_set_interval(monitor->ticker, options->interval_ns);
	run_housekeeping(monitor);
	*ret = TAKE_PTR(monitor);
	return 0;
}

void monitor_free(struct monitor *monitor)
{
	if (!monitor)
		return;

	struct event *events[] = { monitor->on_cgroups, monitor->on_hotplug,
				   monitor->on_housekeeping };
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		if (events[i])
			event_free(events[i]);
	closep(&monitor->hotplug_fd);
	work_item_cancel(&monitor->discovery_work);

	health_free(monitor->health_checks.health);
	scheduler_free(monitor->scheduler);
	ticker_free(monitor->ticker);
	container_unref(TAKE_PTR(monitor->source.host));
	free((char *)monitor->snapshot_sources.cpu_model);
	if (monitor->source.engine)
		engine_leave(monitor->source.engine);
	discovery_free(monitor->discovery);
	engine_free(monitor->source.engine);
	measure_source_done(&monitor->source);
	event_list_done(&monitor->events);
	mounts_done(&monitor->mounts);
	work_queue_free(monitor->work_queue);
	state_file_done(&monitor->totals_file);
	arena_done(&monitor->saved_names);
	free(monitor);
}

void monitor_reconfigure(struct monitor *monitor, const struct strv *match, uint64_t interval_ns)
{
	discovery_set_match(monitor->discovery, match);
	ticker_set_interval(monitor->ticker, interval_ns);
}

struct scheduler *monitor_scheduler(struct monitor *monitor)
{
	return monitor->scheduler;
}

struct work_queue *monitor_work_queue(struct monitor *monitor)
{
	return monitor->work_queue;
}

struct health *monitor_health(struct monitor *monitor)
{
	return monitor->health_checks.health;
}

const char *monitor_check_health(struct monitor *monitor)
{
	health_checks_run(&monitor->health_checks);
	return health_failure(monitor_health(monitor));
}

void monitor_fill_status(struct monitor *monitor, struct arena *arena, Cgperf__V1__Status *status)
{
	uint64_t last_duration_ns = scheduler_last_duration_ns(monitor->scheduler);

	if (last_duration_ns)
		PROTO_SET(status, last_batch_duration_ns, last_duration_ns);
	health_checks_run(&monitor->health_checks);
	if (monitor->gap_start_ns) {
		PROTO_SET(status, gap_start_ns, wall_ns_at(monitor->gap_start_ns));
		PROTO_SET(status, gap_ns, monitor->gap_ns);
	}
	status->cost = (char *)monitor->cost;
	status->work = (char *)monitor->work;
	status_fill(&monitor->snapshot_sources, &monitor->rates, monitor_health(monitor), arena,
		    status);
}

bool monitor_has_access(struct monitor *monitor)
{
	return engine_has_access(monitor->source.engine);
}

void monitor_yield(struct monitor *monitor, bool yields)
{
	engine_yield(monitor->source.engine, yields);
	health_checks_run(&monitor->health_checks);
}
