/* SPDX-License-Identifier: MIT */
#pragma once

#include "cgperf.h"
#include "lib/util/problem.h"
#include "proto/schema.h"

/* Reads the snapshots of a recording, plain or gzip, in order. */
struct recording_reader;

/* A path of NULL is standard input. Returns 0, or a negative errno and why. */
MUST_CHECK int recording_open(const char *path, struct problem *why, struct recording_reader **ret);
void recording_close(struct recording_reader *reader);
DEFINE_CLEANUP(struct recording_reader *, recording_close)

/*
 * Returns 1 and a reply that the caller frees, or 0 at the end. Otherwise why starts with the path
 * and the line, and it returns:
 *   -EBADMSG  the line is no snapshot; the next call goes on after it
 *   -ENODATA  the file was cut short, and all its whole lines have been read; 0 follows
 *   another negative errno if nothing more can be read
 */
MUST_CHECK int recording_next(struct recording_reader *reader, struct problem *why,
			      struct cgperf_reply **ret);

/* The same without a copy: the snapshot is valid until the next call. */
MUST_CHECK int recording_next_snapshot(struct recording_reader *reader, struct problem *why,
				       Cgperf__V1__Snapshot **ret);

/* Tells, once for the file, of a field that looks misspelt, which is no fault. Otherwise NULL. */
const char *recording_take_remark(struct recording_reader *reader);

/* For messages: the path, made printable, and the number of the line that was read last. */
const char *recording_name(const struct recording_reader *reader);
uint64_t recording_line(const struct recording_reader *reader);

/* The share of the file that has been read, or a negative number if its size is not known. */
double recording_progress(const struct recording_reader *reader);
