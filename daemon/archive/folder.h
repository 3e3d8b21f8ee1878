/* SPDX-License-Identifier: MIT */
/* The files of the stored history. All of this may wait for a disk, and so runs on a thread. */
#pragma once

#include "lib/archive/segment.h"

struct archive_limits {
	uint64_t max_bytes, max_age_ns;
};

/* Framed records for one kind of segment. */
struct folder_write {
	struct packer framed;
	uint64_t begins_ns; /* the wall clock of a new segment that they begin; or 0 to append */
};

/* Set the first two fields, and zero the rest. */
struct folder {
	char *path; /* owned */
	struct archive_limits limits;

	/* These are as of the last write. */
	uint64_t bytes, oldest_ns;
	struct folder_open_segment {
		ZSTD_CCtx *compressor;
		uint64_t number, bytes;
	} open[SEGMENT_KINDS];

	bool is_locked;
	int fd;
	struct folder_file *files; /* oldest first */
	uint64_t next_number;
};

/* Returns for how long a segment of that kind may get records. */
uint64_t folder_span_ns(const struct archive_limits *limits, Cgperf__V1__Segment__Kind kind);

/*
 * Makes room, and then writes and syncs. Returns 0, -EBUSY if another daemon has the folder, -EFBIG
 * if the limit is too small, or another negative errno. After an error, all must begin anew.
 */
MUST_CHECK int folder_write(struct folder *folder, const struct folder_write writes[SEGMENT_KINDS]);

void folder_done(struct folder *folder);

/*
 * These two need no struct folder. They fill in a message from the arena, and return 0 or an errno.
 */
MUST_CHECK int folder_list(const char *path, struct arena *arena, Cgperf__V1__History *ret);
MUST_CHECK int folder_read(const char *path, const Cgperf__V1__Segment *segment,
			   struct arena *arena, Cgperf__V1__History *ret);

/* Returns where the last snapshot that can be read ended, which is nowhere if there is none. */
Cgperf__V1__Resume folder_read_position(const char *path);
