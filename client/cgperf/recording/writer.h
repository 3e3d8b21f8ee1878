/* SPDX-License-Identifier: MIT */
#pragma once

#include "cgperf.h"
#include "lib/util/util.h"

/* Writes a recording. Each function returns 0 or a negative errno. */
struct recording_writer;

enum recording_flags {
	RECORDING_REPLACE = 1,	  /* else a regular file with anything in it gives -EEXIST */
	RECORDING_ANONYMIZED = 2, /* noted in the header, and a new file is not kept from others */
};

/* "-" is standard output, and a path that ends in .gz is compressed. Writes the header. */
MUST_CHECK int recording_create(const char *path, unsigned flags, struct recording_writer **ret);

/* Once this has returned, the snapshot can be read back, whatever becomes of the process. */
MUST_CHECK int recording_write(struct recording_writer *writer,
			       const struct cgperf_record *snapshot);

/* Ends the file and frees the writer, even if it fails. */
int recording_finish(struct recording_writer *writer);
DEFINE_CLEANUP(struct recording_writer *, recording_finish)
