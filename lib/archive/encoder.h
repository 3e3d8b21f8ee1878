/* SPDX-License-Identifier: MIT */
/* Turns snapshots into the records of one segment. */
#pragma once

#include "lib/archive/segment.h"

enum encoder_column {
	ENCODER_ROWS,
	ENCODER_MASKS,
	ENCODER_EXACT,
	ENCODER_ROUNDED,
	ENCODER_SHARES,
	ENCODER_COLUMNS,
};

/* Starts out zeroed. */
struct encoder {
	struct encoder_layout *layouts[2]; /* by id, the latest of full rows and of light ones */
	struct encoder_cause *causes;	   /* by their bytes */
	size_t n_layouts;
	bool has_begun;

	/* The record under way. */
	struct encoder_numbers {
		int64_t *items;
		size_t n, capacity;
	} columns[ENCODER_COLUMNS];
	struct encoder_blobs {
		ProtobufCBinaryData *items;
		size_t n, capacity;
	} new_layouts, new_causes;
	size_t last_layout;
	struct arena arena;
	struct packer packed;
};

/* Leaves it zeroed, for another segment. */
void encoder_done(struct encoder *encoder);

/* Adds a row for a container or the host, and spoils the message. */
void encoder_add(struct encoder *encoder, Cgperf__V1__Container *message);

/* Appends a framed record, with the rows that were added and all else that `record` has. */
void encoder_finish(struct encoder *encoder, Cgperf__V1__ArchiveRecord record, struct packer *out);
