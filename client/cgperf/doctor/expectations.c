/* SPDX-License-Identifier: MIT */
/* Compares the counts of a trial with the table of what is expected. */
#include "client/cgperf/doctor/expectations.h"

#include <math.h>

#include "lib/util/clock.h"

/* In a shorter run, the reading of the counters would be a noticeable part of the work. */
#define MIN_CPU_NS (10 * NS_PER_MS)
/* A count that is scaled up from a part of the time may be further off, by this factor. */
#define ESTIMATE_SLACK 1.15
/* Loads that take more than this share of the time of those from memory may have gone there. */
#define MAX_CACHED_LATENCY_SHARE 0.4

/* An event is known by its role, or else as one of the kernel's software events. */
#define ROLE_OF(name) .role = EVENT_ROLE_##name
#define SOFTWARE(name) .software = PERF_COUNT_SW_##name

#define NOT_A_CLOCK "it does not advance like a CPU's clock"
#define MISCHARGED "it is not divided rightly between cgroups that share a CPU"

static const struct expectation {
	enum loop_kind loop;
	enum loop_unit unit;
	double low, high;
	const char *reason;
	enum event_role role;
	uint64_t software;
} expectations[] = {
	/* Interrupts add to every count, and a busy SMT sibling to the cycles. */
	{ LOOP_ADDITIONS, UNIT_INSTRUCTION, 0.98, 1.05,
	  "it differs from the known number of instructions", ROLE_OF(INSTRUCTIONS) },
	{ LOOP_ADDITIONS, UNIT_ADDITION, 0.98, 3, "it differs from the known number of cycles",
	  ROLE_OF(CYCLES) },
	{ LOOP_ADDITIONS, UNIT_NS, 0.2, 7, NOT_A_CLOCK, ROLE_OF(CYCLES) },
	{ LOOP_ADDITIONS, UNIT_INSTRUCTION, 0, 0.001, "it counts in a loop that loads nothing",
	  ROLE_OF(CACHE_MISSES) },

	/* Neighbours evict some of the lines. An inner cache's event counts most of the loads. */
	{ LOOP_CACHED, UNIT_LOAD, 0, 0.35, "it also counts loads that a cache serves",
	  ROLE_OF(CACHE_MISSES) },

	/* Some events also count the flush, and the prefetch of a neighbouring line. */
	{ LOOP_FLUSHED, UNIT_LOAD, 0.5, 4, "it differs from the known number of loads from memory",
	  ROLE_OF(CACHE_MISSES) },
	{ LOOP_FLUSHED, UNIT_LOAD, 0.5, 8, "it differs from the known number of loads from memory",
	  ROLE_OF(CACHE_REFERENCES) },
	{ LOOP_FLUSHED, UNIT_LOAD, 30, 5000,
	  "it differs from the time that a load from memory takes", ROLE_OF(MEMORY_STALLS) },
	{ LOOP_FLUSHED, UNIT_NS, 0.2, 7, NOT_A_CLOCK, ROLE_OF(CYCLES) },

	{ LOOP_FAULTS, UNIT_FAULT, 1, 1.05, "it differs from the known number of faults",
	  SOFTWARE(PAGE_FAULTS) },

	/* The kernel's work for the switches counts too. */
	{ LOOP_TURNS, UNIT_INSTRUCTION, 0.95, 1.25, MISCHARGED, ROLE_OF(INSTRUCTIONS) },
	{ LOOP_TURNS, UNIT_ADDITION, 0.95, 3.5, MISCHARGED, ROLE_OF(CYCLES) },
	{ LOOP_SWITCHES, UNIT_NS, 0.2, 7, NOT_A_CLOCK, ROLE_OF(CYCLES) },
	{ LOOP_SWITCHES, UNIT_SWITCH, 0.98, 1.02, MISCHARGED, SOFTWARE(CONTEXT_SWITCHES) },
};

_Static_assert(ARRAY_SIZE(expectations) + MAX_EVENTS <= MAX_CHECKS,
	       "one event has each role, and a software event has one expectation");

/* The loops' work is in user mode, but switches take the kernel too. */
static bool applies(const struct expectation *expectation, const struct counted_event *event)
{
	unsigned needed = EVENT_EXCLUDE_HOST |
			  (expectation->unit != UNIT_SWITCH ? EVENT_EXCLUDE_USER : 0) |
			  (expectation->loop == LOOP_SWITCHES ? EVENT_EXCLUDE_KERNEL : 0);

	if (event->encoding.excludes & needed)
		return false;
	if (expectation->role)
		return event->role == expectation->role;
	return event->encoding.type == PERF_TYPE_SOFTWARE &&
	       event->encoding.config[0] == expectation->software;
}

static const char *why_undecided(const struct trial_loop *loop, enum loop_unit unit, size_t event)
{
	if (loop->work.units[unit] == 0)
		return "a loop for it does not run on this machine";
	if (loop->work.units[UNIT_NS] < MIN_CPU_NS)
		return "the CPU was too busy to run a loop for long enough";
	if (loop->counts[event].running_ns == 0 && loop->counts[event].enabled_ns > 0)
		return "it got no hardware counter during a loop";
	return NULL;
}

static double latency_ns(const struct loop_work *work)
{
	return (double)work->load_ns / (double)work->units[UNIT_LOAD];
}

/* Neighbours may have flooded the cache. Without the flushed loop, there is no telling. */
static bool cached_loads_were_fast(const struct trial *trial)
{
	const struct loop_work *flushed = &trial->loops[LOOP_FLUSHED].work;

	return flushed->units[UNIT_LOAD] > 0 &&
	       latency_ns(&trial->loops[LOOP_CACHED].work) <
		       MAX_CACHED_LATENCY_SHARE * latency_ns(flushed);
}

static struct check make_check(const struct expectation *expectation, const struct trial *trial,
			       size_t event)
{
	const struct trial_loop *loop = &trial->loops[expectation->loop];
	struct counter_reading count = loop->counts[event];
	double slack = count.running_ns < count.enabled_ns ? ESTIMATE_SLACK : 1;
	struct check check = {
		.loop = expectation->loop,
		.event = event,
		.unit = expectation->unit,
		.low = expectation->low / slack,
		.high = expectation->high * slack,
		.measured = NAN,
		.result = CHECK_UNDECIDED,
		.reason = why_undecided(loop, expectation->unit, event),
	};

	if (check.reason)
		return check;
	check.measured = (double)count.value / (double)loop->work.units[check.unit];
	if (check.measured >= check.low && check.measured <= check.high) {
		check.result = CHECK_PASSED;
	} else if (check.loop == LOOP_CACHED && !cached_loads_were_fast(trial)) {
		check.reason =
			"loads that should hit the cache were slow enough to have missed it; "
			"try again when the host is quiet";
	} else {
		check.result = CHECK_FAILED;
		check.reason = count.value > 0 ? expectation->reason :
						 "it stays at 0, as when a hypervisor filters it";
	}
	return check;
}

void expectations_check(const struct event_list *events, const struct trial *trial,
			struct checks *ret)
{
	ret->n = 0;
	for (size_t i = 0; i < ARRAY_SIZE(expectations); i++)
		for (size_t event = 0; event < events->n; event++)
			if (!trial->info.events[event].error &&
			    applies(&expectations[i], &events->items[event]))
				ret->items[ret->n++] = make_check(&expectations[i], trial, event);
}

const struct check *expectations_worst(const struct checks *checks, size_t event)
{
	const struct check *worst = NULL;

	for (const struct check *check = checks->items; check < checks->items + checks->n; check++)
		if (check->event == event && (!worst || check->result > worst->result))
			worst = check;
	return worst;
}
