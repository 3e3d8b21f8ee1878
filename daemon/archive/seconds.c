/* SPDX-License-Identifier: MIT */
/* Walks the ticks between the snapshots that an incident's minute overlaps. */
#include "daemon/archive/seconds.h"

#include "daemon/monitor/past_window.h"

/* Ticks come a little late at times. */
#define MAX_SECOND_NS (1050 * NS_PER_MS)

static struct timeline *timeline_of(const struct seconds *seconds)
{
	return &seconds->sources->measure->timeline;
}

static void forget_oldest(struct seconds *seconds)
{
	timeline_release(timeline_of(seconds), seconds->instants_ns[0]);
	memmove(seconds->instants_ns, seconds->instants_ns + 1,
		--seconds->n_instants * sizeof(uint64_t));
}

void seconds_note_snapshot(struct seconds *seconds, uint64_t instant_ns)
{
	timeline_of(seconds)->seconds_kept_ns = SECONDS_KEPT_NS;
	while (seconds->n_instants == ARRAY_SIZE(seconds->instants_ns) ||
	       (seconds->n_instants > 0 && instant_ns - seconds->instants_ns[0] > SECONDS_KEPT_NS))
		forget_oldest(seconds);
	timeline_hold(timeline_of(seconds), instant_ns);
	seconds->instants_ns[seconds->n_instants++] = instant_ns;
}

void seconds_note_start(struct seconds *seconds, uint64_t start_ns)
{
	uint64_t from_ns = saturating_sub(start_ns, SECONDS_AROUND_NS);

	if (seconds->wanted_to_ns <= seconds->recorded_ns || from_ns < seconds->wanted_from_ns)
		seconds->wanted_from_ns = from_ns;
	seconds->wanted_to_ns = max_u64(seconds->wanted_to_ns, start_ns + SECONDS_AROUND_NS);
}

/* Returns the last tick within a second, or else the next; but nothing past the snapshot. */
static uint64_t end_of_second(const struct timeline *timeline, uint64_t from_ns, uint64_t last_ns)
{
	uint64_t end_ns = 0;

	for (size_t i = 0; i < timeline->n; i++)
		if (timeline->ticks_ns[i] > from_ns &&
		    (!end_ns || timeline->ticks_ns[i] <= from_ns + MAX_SECOND_NS))
			end_ns = timeline->ticks_ns[i];
	return min_u64(end_ns ?: last_ns, last_ns);
}

static void add_row(void *encoder, const Cgperf__V1__Container *row)
{
	encoder_add(encoder, (Cgperf__V1__Container *)row);
}

static void record(struct seconds *seconds, uint64_t from_ns, uint64_t to_ns)
{
	Cgperf__V1__ArchiveRecord record = CGPERF__V1__ARCHIVE_RECORD__INIT;
	Cgperf__V1__Snapshot head = CGPERF__V1__SNAPSHOT__INIT;

	PROTO_SET(&head, monotonic_ns, to_ns);
	PROTO_SET(&head, time_ns, wall_ns_at(to_ns));
	PROTO_SET(&record, from_ns, from_ns);
	record.head = &head;
	appender_prepare(&seconds->appender);
	past_window_visit(seconds->sources, from_ns, to_ns, add_row, &seconds->appender.encoder);
	appender_finish(&seconds->appender, record, head.time_ns);

	timeline_hold(timeline_of(seconds), to_ns);
	timeline_release(timeline_of(seconds), TAKE(seconds->recorded_ns, to_ns));
}

bool seconds_step(struct seconds *seconds)
{
	for (size_t i = 1; i < seconds->n_instants; i++) {
		uint64_t start_ns = seconds->instants_ns[i - 1], end_ns = seconds->instants_ns[i];
		uint64_t from_ns = max_u64(start_ns, seconds->recorded_ns);

		if (from_ns < end_ns && end_ns - start_ns > MAX_SECOND_NS &&
		    end_ns > seconds->wanted_from_ns && start_ns < seconds->wanted_to_ns) {
			record(seconds, from_ns,
			       end_of_second(timeline_of(seconds), from_ns, end_ns));
			return true;
		}
	}
	return false;
}

void seconds_done(struct seconds *seconds)
{
	while (seconds->n_instants > 0)
		forget_oldest(seconds);
	timeline_release(timeline_of(seconds), seconds->recorded_ns);
	appender_done(&seconds->appender);
}
