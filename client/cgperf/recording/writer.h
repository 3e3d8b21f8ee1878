/* SPDX-License-Identifier: MIT */
/* Writes a recording. Each function returns 0 or a negative errno. */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/*
 * A recording is lines of JSON: a header, which has this key, and then snapshots. New fields do not
 * change the version. Only a change that an old reader would misread does.
 */
#define RECORDING_KEY "cgperf_recording"
#define RECORDING_VERSION 1

struct recording_writer;

enum recording_flags {
	RECORDING_REPLACE = 1,	  /* Without it, a regular file that is not empty gives -EEXIST. */
	RECORDING_ANONYMIZED = 2, /* The header says so, and anyone may read a new file. */
};

/* Opens a file and writes the header. "-" is standard output, and a .gz file is compressed. */
MUST_CHECK int recording_create(const char *path, unsigned flags, struct recording_writer **ret);

/* Appends a snapshot, which can then be read back even if the process is killed. */
MUST_CHECK int recording_write(struct recording_writer *writer,
			       const Cgperf__V1__Snapshot *snapshot);

/* Ends the file and frees the writer, even if it fails. */
int recording_finish(struct recording_writer *writer);
DEFINE_CLEANUP(struct recording_writer *, recording_finish)
