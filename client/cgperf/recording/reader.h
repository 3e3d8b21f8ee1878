/* SPDX-License-Identifier: MIT */
/* Reads the snapshots of a recording, plain or gzip, in order. */
#pragma once

#include "lib/util/problem.h"
#include "proto/schema.h"

/* This bounds what a bad file can allocate. */
#define RECORDING_MAX_LINE_MIB 128

struct recording_reader;

/* Opens a file, or standard input if the path is NULL. Returns 0, or a negative errno and why. */
MUST_CHECK int recording_open(const char *path, struct problem *why, struct recording_reader **ret);
void recording_close(struct recording_reader *reader);
DEFINE_CLEANUP(struct recording_reader *, recording_close)

/*
 * Reads the next snapshot, with its roles and tenants filled in. It is valid until the next call.
 * Returns 0 at the end, or 1; then `why` is empty, except that it tells once for each file of a
 * field that looks misspelt. After an error, `why` starts with the path and the line. -EBADMSG
 * means a line that is no snapshot, or a damaged part of a joined file. -ENODATA means that the
 * file, or such a part, was cut short, and all its whole lines have been read. After those two the
 * next call goes on. Any other error is followed by 0.
 */
MUST_CHECK int recording_next_snapshot(struct recording_reader *reader, struct problem *why,
				       Cgperf__V1__Snapshot **ret);

/* Has messages give another name than the path. */
void recording_set_name(struct recording_reader *reader, const char *name);

/* These return the path, made printable, and the number of the line that was read last. */
const char *recording_name(const struct recording_reader *reader);
uint64_t recording_line(const struct recording_reader *reader);

/* Returns the share of the file that has been read, or a negative number if its size is unknown. */
double recording_progress(const struct recording_reader *reader);
