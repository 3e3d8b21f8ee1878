/* SPDX-License-Identifier: MIT */
/* The records of one kind, on their way into segments. */
#pragma once

#include "daemon/archive/folder.h"
#include "lib/archive/encoder.h"

/* Set the first two fields, and zero the rest. */
struct appender {
	Cgperf__V1__Segment__Kind kind;
	const struct archive_limits *limits;

	struct encoder encoder;
	struct folder_write unwritten;
	uint64_t began_ns, began_wall_ns; /* of its segment; the first is 0 if that has ended */
};

/* Whether the next record would begin a segment. */
bool appender_would_begin(const struct appender *appender);

/* Call it before a record's rows. Returns whether that begins a segment. */
bool appender_prepare(struct appender *appender);

/* Ends a record, which is of that time on the wall clock. */
void appender_finish(struct appender *appender, Cgperf__V1__ArchiveRecord record, uint64_t time_ns);

/* Ends the segment if it has reached that size, or with UINT64_MAX in any case. */
void appender_note_size(struct appender *appender, uint64_t bytes);

void appender_done(struct appender *appender);
