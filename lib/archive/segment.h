/* SPDX-License-Identifier: MIT */
/*
 * A segment's bytes: one zstd stream, flushed after each record. In it, a record is its length as a
 * varint, an ArchiveRecord, and the CRC-32 of that. So a cut or damage costs only what follows it.
 */
#pragma once

#include <zstd.h>

#include "lib/util/arena.h"
#include "lib/util/clock.h"
#include "proto/archive.pb-c.h"
#include "proto/pack.h"

#define SEGMENT_VERSION 1
#define SEGMENT_KINDS (SEGMENT_KIND(INCIDENTS) + 1)

/* Snapshots are stored at least this often, unless ticks are rarer. */
#define SEGMENT_PERIOD_NS (10 * NS_PER_S)

/* A segment of snapshots or seconds gets records for this long. */
#define SEGMENT_MAX_SPAN_NS (600 * NS_PER_S)

/*
 * A segment ends with the record that takes it past the first size. None is read past the second.
 */
#define SEGMENT_FULL_BYTES (4 << 20)
#define SEGMENT_MAX_BYTES (64 << 20)

/* Appends a record, as yet uncompressed. */
void segment_frame(const Cgperf__V1__ArchiveRecord *record, struct packer *out);

/* Returns a context for the records of one segment, to be freed with ZSTD_freeCCtx(). */
ZSTD_CCtx *segment_compressor_new(void);

/* Appends the next bytes of a segment, from framed records. */
void segment_compress(ZSTD_CCtx *compressor, const struct packer *framed, struct packer *out);

struct segment_reader {
	struct packer framed;
	size_t offset;
	struct arena arena; /* holds the last record */
	bool is_damaged;    /* beyond the cut that a crash leaves */
};

void segment_reader_init(struct segment_reader *reader, const void *bytes, size_t size);
void segment_reader_done(struct segment_reader *reader);

/*
 * Returns 1 and a record that is valid until the next call, or 0 at the end; -EBADMSG for damage,
 * or -EPROTONOSUPPORT for a later version. After an error comes the end.
 */
MUST_CHECK int segment_reader_next(struct segment_reader *reader, Cgperf__V1__ArchiveRecord **ret);
