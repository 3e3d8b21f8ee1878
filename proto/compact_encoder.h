/* SPDX-License-Identifier: MIT */
/* Writes the containers of one snapshot after another as Compact messages, for one reader. */
#pragma once

#include "proto/compact.h"
#include "proto/pack.h"
#include "proto/ratios.h"

struct compact_row {
	uint32_t number;  /* is small, and unique within the snapshot */
	uint64_t version; /* is never 0, and differs whenever the number's identity does */
	uint64_t window_ns;

	/* The totals of the counters of Compact.idle. Unless that holds for it, starts is NULL. */
	const uint64_t *starts, *ends;

	const Cgperf__V1__Container *identity; /* only if compact_encoder_needs_identity() */
	Cgperf__V1__Container *details;	       /* all other fields; or NULL */
};

/*
 * Packed identities, which any number of encoders share. A new reader needs them all, and copying
 * them from one block takes a fraction of the time to pack them. Starts out zeroed.
 */
struct compact_identities {
	struct packer packed;
	size_t stale_bytes;
	struct compact_identity {
		uint64_t version;
		uint32_t offset, size;
	} * items; /* by number */
	size_t capacity;
};

void compact_identities_done(struct compact_identities *identities);

/* Set the identities, which it borrows, and zero the rest. */
struct compact_encoder {
	struct compact_identities *identities;

	/* The message. The caller may take bytes at any time, and must take all after the end. */
	struct packer out;
	bool is_open; /* between the beginning and the end */

	/* What the reader has. */
	struct compact_sent {
		uint64_t version;
		uint64_t sum;	  /* of its totals, which never fall, so that equal sums mean equal
				     totals */
		uint64_t details; /* their hash */
	} * sent;		  /* by number */
	size_t sent_capacity;
	struct compact_string *strings;
	size_t string_bytes;
	struct packer last_members;

	struct packer members, rows;
	uint64_t window_ns, n_skipped;
	size_t n_counters;
};

/* Leaves it as new, so that the next message is a first. */
void compact_encoder_done(struct compact_encoder *encoder);

/* Returns about how much memory it keeps between messages. */
size_t compact_encoder_bytes(const struct compact_encoder *encoder);

/* Begins a message. Its rows' numbers are below n_numbers, or not by much. */
void compact_encoder_begin(struct compact_encoder *encoder, Cgperf__V1__Container *idle,
			   const int ratios[RATIO_INDEXES], size_t n_numbers);
void compact_encoder_add(struct compact_encoder *encoder, const struct compact_row *row);
void compact_encoder_end(struct compact_encoder *encoder);

/* Whether a row with that number and version must have its identity. */
bool compact_encoder_needs_identity(const struct compact_encoder *encoder,
				    const struct compact_row *row);
