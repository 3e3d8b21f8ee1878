/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/state.h"

#include <event2/event.h>
#include <fcntl.h>

#include "daemon/monitor/cursor.h"
#include "daemon/monitor/discover.h"
#include "daemon/monitor/measure.h"
#include "daemon/monitor/naming.h"
#include "daemon/monitor/status.h"
#include "daemon/monitor/tick.h"
#include "lib/perf/hotplug.h"
#include "lib/util/escape.h"
#include "lib/util/log.h"

#define TIDY_EVERY_NS NS_PER_S
#define TIDIES_PER_RESCAN 5

static void start_timer(struct event *timer, uint64_t ns)
{
	struct timeval delay = timeval_of(ns);

	event_add(timer, &delay);
}

uint64_t monitor_poll(struct monitor *monitor)
{
	/* Whoever asked may give up, and the events have now been taken from the kernel. */
	start_timer(monitor->on_work, 0);
	return tree_poll(monitor->tree);
}

bool monitor_discover(struct monitor *monitor, uint64_t ticket, uint64_t deadline_ns)
{
	bool served = tree_work(monitor->tree, ticket, deadline_ns);

	engine_commit(monitor->engine);
	return served;
}

static void tidy(struct monitor *monitor)
{
	discover_retry(monitor);
	engine_commit(monitor->engine);
	engine_gc(monitor->engine);
	if (!cursors_await(monitor, monitor->table.exited))
		table_expire(&monitor->table, monotonic_ns());
	status_watch(monitor);
	if (++monitor->tidies % TIDIES_PER_RESCAN == 0)
		tree_retry(monitor->tree);

	monitor->tidy_due = false;
	start_timer(monitor->on_tidy, TIDY_EVERY_NS);
}

/* Gives a slice each to the tick and the tree, and comes back after the loop has looked around. */
static void on_work(evutil_socket_t fd, short what, void *context)
{
	struct monitor *monitor = context;
	bool done = tick_work(monitor, monotonic_ns() + SLICE_NS);
	uint64_t deadline_ns = monotonic_ns() + SLICE_NS;

	if (monitor->tidy_due && monitor_discover(monitor, monitor->tidy_ticket, deadline_ns))
		tidy(monitor);
	if (!monitor_discover(monitor, TREE_EVERYTHING, deadline_ns) || !done || monitor->tidy_due)
		start_timer(monitor->on_work, 0);
}

/* At once, since a container that has emptied may be removed any moment. */
static void on_tree(evutil_socket_t fd, short what, void *context)
{
	monitor_discover(context, monitor_poll(context), monotonic_ns() + SLICE_NS);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	tick_begin(context);
	on_work(fd, what, context);
}

/* The engine gives up on newborn cgroups, so first see whether they are containers. */
static void on_tidy(evutil_socket_t fd, short what, void *context)
{
	struct monitor *monitor = context;

	monitor->tidy_ticket = monitor_poll(monitor);
	monitor->tidy_due = true;
}

static void on_hotplug(evutil_socket_t fd, short what, void *context)
{
	struct monitor *monitor = context;

	if (hotplug_heard_of_cpu(fd))
		engine_sync_after_hotplug(monitor->engine);
}

static int add_events(struct monitor *monitor, struct event_base *base)
{
	monitor->on_work = evtimer_new(base, on_work, monitor);
	monitor->on_tidy = evtimer_new(base, on_tidy, monitor);
	monitor->on_tick = event_new(base, -1, EV_PERSIST, on_tick, monitor);
	monitor->on_tree =
		event_new(base, tree_fd(monitor->tree), EV_READ | EV_PERSIST, on_tree, monitor);
	if (!monitor->on_work || !monitor->on_tidy || !monitor->on_tick || !monitor->on_tree ||
	    event_add(monitor->on_tree, NULL) < 0)
		return -ENOMEM;

	/* Ticks notice CPUs as well; this only makes the gap short. */
	monitor->hotplug_fd = hotplug_open();
	if (monitor->hotplug_fd < 0) {
		log_debug("counters", "cannot listen for CPU hotplug: %s",
			  strerror(-monitor->hotplug_fd));
		return 0;
	}
	monitor->on_hotplug =
		event_new(base, monitor->hotplug_fd, EV_READ | EV_PERSIST, on_hotplug, monitor);
	return monitor->on_hotplug && event_add(monitor->on_hotplug, NULL) == 0 ? 0 : -ENOMEM;
}

/* Leaves it NULL where the kernel does not tell. Returns 0 or -ENOMEM. */
static int read_cpu_model(struct monitor *monitor)
{
	CLEANUP(file_text_done) struct file_text cpuinfo = {};
	CLEANUP(freep) char *model = NULL;
	int r = file_read(AT_FDCWD, "/proc/cpuinfo", &cpuinfo) ?:
			cpu_model_parse(cpuinfo.text, &model);

	if (r < 0)
		return r == -ENOMEM ? r : 0;
	monitor->cpu_model = escape(model);
	return monitor->cpu_model ? 0 : -ENOMEM;
}

static int copy_globs(const struct strv *globs, struct strv *ret)
{
	CLEANUP(strv_done) struct strv copy = {};

	for (size_t i = 0; i < globs->n; i++)
		if (strv_add(&copy, globs->items[i]) < 0)
			return -ENOMEM;

	SWAP(*ret, copy);
	return 0;
}

static int start_engine(struct monitor *monitor, const struct monitor_options *options,
			struct problem *why)
{
	struct engine_options engine = {
		.kind = options->engine,
		.events = &monitor->events,
		.cpus = options->cpus,
		.cgroup_v1 = monitor->mounts.of[CONTROLLER_PERF_EVENT] >= 0,
		.max_descriptors = options->max_descriptors -
				   tick_claim_descriptors(monitor, options->max_descriptors),
	};
	int r;

	r = event_list_init(options->events, why, &monitor->events);
	if (r == 0)
		r = engine_new(&engine, why, &monitor->engine);
	if (r == 0 && engine_info(monitor->engine)->no_bpf.text[0])
		log_warning("counters", "using the perf engine, which costs more: %s",
			    engine_info(monitor->engine)->no_bpf.text);
	return r;
}

static int start_tree(struct monitor *monitor, struct problem *why)
{
	struct tree_callbacks callbacks = discover_callbacks(monitor);
	int r = tree_new(&monitor->mounts, monitor->root, &callbacks, &monitor->tree);

	if (r < 0)
		return problem_set(why, r, "cannot watch the cgroups: %s%s", strerror(-r),
				   r == -EMFILE ? "; raise fs.inotify.max_user_instances" : "");
	return 0;
}

static void first_scan(struct monitor *monitor)
{
	/* In slices, since counting begins for good at the end of each. */
	while (!monitor_discover(monitor, TREE_EVERYTHING, monotonic_ns() + SLICE_NS))
		continue;
	log_info("service", "version %s, %s engine, cgroup %s, %zu containers below %s",
		 PACKAGE_VERSION, engine_info(monitor->engine)->name,
		 mounts_layout(&monitor->mounts), table_live(&monitor->table), monitor->root);

	tidy(monitor);
	on_tick(-1, 0, monitor);
	start_timer(monitor->on_tick, monitor->interval_ns);
}

DEFINE_CLEANUP(struct monitor *, monitor_free)

int monitor_new(struct event_base *base, const struct monitor_options *options, struct problem *why,
		struct monitor **ret)
{
	CLEANUP(monitor_freep) struct monitor *monitor = calloc(1, sizeof(*monitor));
	int r;

	if (!monitor)
		return problem_set(why, -ENOMEM, "out of memory");
	monitor->hotplug_fd = -1;
	monitor->conditions = health_new();
	monitor->work_queue = work_queue_new(base);
	monitor->health.started_ns = monotonic_ns();
	monitor->interval_ns = options->interval_ns;
	monitor->root = strdup(options->root);
	monitor->host_root = strdup(options->host_root);
	usage_reader_init(&monitor->reader, &monitor->mounts);
	if (!monitor->root || !monitor->host_root || read_cpu_model(monitor) < 0 ||
	    copy_globs(options->match, &monitor->match) < 0)
		return problem_set(why, -ENOMEM, "out of memory");

	r = mounts_discover(why, &monitor->mounts);
	if (r == 0)
		r = start_engine(monitor, options, why);
	if (r == 0)
		r = start_tree(monitor, why);
	if (r < 0)
		return r;

	if (container_new(NULL, &monitor->host) < 0 ||
	    measure_begin(monitor, monitor->host, false) < 0 || add_events(monitor, base) < 0)
		return problem_set(why, -ENOMEM, "out of memory");
	r = naming_new(monitor, base, options, &monitor->naming);
	if (r < 0)
		return problem_set(why, r, "cannot look for names: %s", strerror(-r));

	first_scan(monitor);
	*ret = TAKE_PTR(monitor);
	return 0;
}

void monitor_free(struct monitor *monitor)
{
	if (!monitor)
		return;

	struct event *events[] = { monitor->on_tree, monitor->on_hotplug, monitor->on_tick,
				   monitor->on_tidy, monitor->on_work };
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		if (events[i])
			event_free(events[i]);
	closep(&monitor->hotplug_fd);

	selection_done(&monitor->tick.waiting);
	selection_done(&monitor->tick.holding);
	discover_done(monitor);
	naming_free(monitor->naming);
	table_done(&monitor->table);
	container_unref(monitor->host);
	tree_free(monitor->tree);
	engine_free(monitor->engine);

	usage_reader_done(&monitor->reader);
	event_list_done(&monitor->events);
	mounts_done(&monitor->mounts);
	strv_done(&monitor->health.warnings);
	strv_done(&monitor->health.logged);
	strv_done(&monitor->match);
	health_free(monitor->conditions);
	work_queue_free(monitor->work_queue);
	free(monitor->cpu_model);
	free(monitor->host_root);
	free(monitor->root);
	free(monitor);
}

int monitor_reconfigure(struct monitor *monitor, const struct strv *match, uint64_t interval_ns)
{
	if (!strv_equal(match, &monitor->match)) {
		if (copy_globs(match, &monitor->match) < 0)
			return -ENOMEM;
		discover_review(monitor);
		engine_commit(monitor->engine);
	}
	if (TAKE(monitor->interval_ns, interval_ns) != interval_ns) {
		on_tick(-1, 0, monitor);
		start_timer(monitor->on_tick, interval_ns);
	}
	return 0;
}

struct health *monitor_health(struct monitor *monitor)
{
	return monitor->conditions;
}

struct work_queue *monitor_work_queue(struct monitor *monitor)
{
	return monitor->work_queue;
}

bool monitor_has_access(struct monitor *monitor)
{
	return engine_has_access(monitor->engine);
}
