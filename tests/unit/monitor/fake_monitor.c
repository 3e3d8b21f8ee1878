/* SPDX-License-Identifier: MIT */
/* Stands in for the mounts, the log and the timers, and keeps hold of the monitor's parts. */
#include "tests/unit/monitor/fake_monitor.h"

#include <event2/event.h>

#include "lib/util/log.h"

struct monitor_fixture f;
static bool turn_is_due;

int fake_mounts_discover(struct problem *why, struct mounts *ret) WRAPS(mounts_discover);
int fake_mounts_discover(struct problem *why, struct mounts *ret)
{
	*ret = fake_mounts(f.folders);
	return 0;
}

int fake_hotplug_open(void) WRAPS(hotplug_open);
int fake_hotplug_open(void)
{
	return -EAFNOSUPPORT;
}

/* Only the work queue's timer, which has no delay, is ever started. */
__typeof__(event_add) real_event_add REAL(event_add), fake_event_add WRAPS(event_add);
int fake_event_add(struct event *event, const struct timeval *delay)
{
	if (delay && timerisset(delay))
		return 0;
	turn_is_due |= delay != NULL;
	return real_event_add(event, delay);
}

/* This would start the name resolver's thread, which cannot share the simulated clock. */
__typeof__(event_active) fake_event_active WRAPS(event_active);
void fake_event_active(struct event *event, int what, short n_calls)
{
}

__typeof__(ticker_new) real_ticker_new REAL(ticker_new), fake_ticker_new WRAPS(ticker_new);
struct ticker *fake_ticker_new(struct event_base *base, const struct ticker_options *options)
{
	f.source = options->source;
	return f.ticker = real_ticker_new(base, options);
}

__typeof__(discovery_new) real_discovery_new REAL(discovery_new);
__typeof__(discovery_new) fake_discovery_new WRAPS(discovery_new);
int fake_discovery_new(struct event_base *base, const struct discovery_options *options,
		       struct problem *why, struct discovery **ret)
{
	int r = real_discovery_new(base, options, why, ret);

	f.discovery = *ret;
	return r;
}

__typeof__(snapshot_batch_new) real_batch_new REAL(snapshot_batch_new);
__typeof__(snapshot_batch_new) fake_batch_new WRAPS(snapshot_batch_new);
struct snapshot_batch *fake_batch_new(const struct snapshot_sources *sources,
				      const Cgperf__V1__SnapshotRequest *request,
				      const struct snapshot_batch_options *options)
{
	f.n_batches++;
	return real_batch_new(sources, request, options);
}

PRINTF(4)
void fake_log(int level, const char *topic, const char *cgroup, const char *format, ...)
	WRAPS(log_write);
void fake_log(int level, const char *topic, const char *cgroup, const char *format, ...)
{
	struct text message;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message.text, sizeof(message.text), format, arguments);
	va_end(arguments);
	if (level <= LOG_WARNING)
		strv_add(&f.warnings, message.text);
}

int monitor_set_up(void **state)
{
	kernel_boot("0-1");
	f = (struct monitor_fixture){
		.folders = { "v2" },
		.events = split("cycles,instructions,page-faults", ","),
		.options = { .root = "/",
			     .host_root = ".",
			     .match = &f.match,
			     .events = &f.events,
			     .engine = ENGINE_PERF,
			     .interval_ns = SECOND,
			     .max_descriptors = 400 },
		.base = event_base_new(),
		.request = CGPERF__V1__SNAPSHOT_REQUEST__INIT,
	};
	return scratch_enter(state);
}

static void stop(void)
{
	snapshot_message_unref(TAKE_PTR(f.snapshot));
	monitor_free(TAKE_PTR(f.monitor));
}

int monitor_tear_down(void **state)
{
	stop();
	event_base_free(f.base);
	arena_done(&f.arena);
	strv_done(&f.events);
	strv_done(&f.match);
	strv_done(&f.warnings);
	return scratch_leave(state);
}

void make_cgroup(const char *folder)
{
	write_file(textf("%s/cgroup.procs", folder).text, "");
	write_file(textf("%s/cgroup.events", folder).text, "populated 1\n");
	write_file(textf("%s/cpu.stat", folder).text, "usage_usec 0\nuser_usec 0\n");
}

void start(void)
{
	struct problem why;

	need_link_counts();
	stop();
	expect(monitor_new(f.base, &f.options, &why, &f.monitor) == 0, "%s", why.text);
}

void run_turn(void)
{
	turn_is_due = false;
	assert_true(event_base_loop(f.base, EVLOOP_ONCE | EVLOOP_NONBLOCK) >= 0);
}

void run_until_idle(void)
{
	do
		run_turn();
	while (turn_is_due);
}

void tick(void)
{
	kernel_pass(SECOND);
	ticker_tick(f.ticker);
}

static void keep_snapshot(void *context, struct snapshot_message *made)
{
	f.snapshot = snapshot_message_ref(made);
}

const Cgperf__V1__Snapshot *snapshot(void)
{
	struct scheduler_query_options options = { &f.request, .on_snapshot = keep_snapshot };
	struct scheduler_query *query;
	struct problem why;

	snapshot_message_unref(TAKE_PTR(f.snapshot));
	expect(scheduler_query_new(monitor_scheduler(f.monitor), &options, &why, &query) == 0, "%s",
	       why.text);
	while (!f.snapshot)
		run_turn();
	scheduler_query_free(query);
	return snapshot_message_get(f.snapshot);
}

const Cgperf__V1__Container *find_container(const Cgperf__V1__Snapshot *all, const char *cgroup)
{
	for (size_t i = 0; i < all->n_containers; i++)
		if (streq(all->containers[i]->cgroup, cgroup))
			return all->containers[i];
	return NULL;
}

const Cgperf__V1__Container *look_at(const char *cgroup)
{
	const Cgperf__V1__Container *found = find_container(snapshot(), cgroup);

	expect(found, "%s is not listed", cgroup);
	return found;
}

Cgperf__V1__Status status(void)
{
	Cgperf__V1__Status message = CGPERF__V1__STATUS__INIT;

	monitor_fill_status(f.monitor, &f.arena, &message);
	return message;
}
