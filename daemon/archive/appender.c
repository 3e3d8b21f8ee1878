/* SPDX-License-Identifier: MIT */
/* Begins a segment when the last is old or full, or the wall clock has been set. */
#include "daemon/archive/appender.h"

/* A segment goes whole, so it takes at most this part of the room. */
#define FULL_DIVISOR 16

/* Slewing moves the clock by less than this in a segment's span. */
#define MIN_STEP_NS (500 * NS_PER_MS)

bool appender_would_begin(const struct appender *appender)
{
	uint64_t age_ns = monotonic_ns() - appender->began_ns;
	int64_t step_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - appender->began_wall_ns - age_ns);

	/* One write goes to one segment. */
	if (appender->unwritten.framed.size > 0)
		return false;
	return !appender->began_ns || age_ns >= folder_span_ns(appender->limits, appender->kind) ||
	       step_ns > (int64_t)MIN_STEP_NS || step_ns < -(int64_t)MIN_STEP_NS;
}

bool appender_prepare(struct appender *appender)
{
	if (!appender_would_begin(appender))
		return false;
	encoder_done(&appender->encoder);
	appender->began_ns = monotonic_ns();
	appender->began_wall_ns = clock_ns(CLOCK_REALTIME);
	return true;
}

void appender_finish(struct appender *appender, Cgperf__V1__ArchiveRecord record, uint64_t time_ns)
{
	if (!appender->encoder.has_begun)
		appender->unwritten.begins_ns = time_ns ?: 1;
	encoder_finish(&appender->encoder, record, &appender->unwritten.framed);
}

void appender_note_size(struct appender *appender, uint64_t bytes)
{
	if (bytes >= min_u64(SEGMENT_FULL_BYTES, appender->limits->max_bytes / FULL_DIVISOR))
		appender->began_ns = 0;
}

void appender_done(struct appender *appender)
{
	encoder_done(&appender->encoder);
	packer_done(&appender->unwritten.framed);
}
