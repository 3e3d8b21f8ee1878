/* SPDX-License-Identifier: MIT */
/* Frames and compresses records, and reads them back as far as they are whole. */
#include "lib/archive/segment.h"

#include <endian.h>
#include <zlib.h>

#include "lib/util/alloc.h"
#include "proto/frame.h"

/* Records repeat little of each other, so a larger window would only take memory. */
#define WINDOW_LOG 17
#define LEVEL 1

/* These bound the memory that a damaged segment can take. */
#define MAX_FRAMED_BYTES (2 * SEGMENT_MAX_BYTES)
#define MAX_RECORD_MEMORY_BYTES (4 * SEGMENT_MAX_BYTES)

static uint32_t checksum_of(const uint8_t *bytes, size_t size)
{
	return htole32(crc32_z(0, bytes, size));
}

void segment_frame(const Cgperf__V1__ArchiveRecord *record, struct packer *out)
{
	size_t size = cgperf__v1__archive_record__get_packed_size(record);
	uint8_t *at = packer_reserve(out, VARINT_MAX_BYTES + size + sizeof(uint32_t));
	uint32_t checksum;

	at += frame_put_varint(size, at);
	checksum = checksum_of(at, cgperf__v1__archive_record__pack(record, at));
	out->size = (uint8_t *)mempcpy(at + size, &checksum, sizeof(checksum)) - out->bytes;
}

ZSTD_CCtx *segment_compressor_new(void)
{
	ZSTD_CCtx *compressor = ALLOC_CHECK(ZSTD_createCCtx());

	ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_windowLog, WINDOW_LOG);
	return compressor;
}

void segment_compress(ZSTD_CCtx *compressor, const struct packer *framed, struct packer *out)
{
	size_t room = ZSTD_compressBound(framed->size);
	ZSTD_outBuffer to = { packer_reserve(out, room), room };
	ZSTD_inBuffer from = { framed->bytes, framed->size };

	/* With that much room, only a lack of memory can keep it from finishing. */
	if (ZSTD_compressStream2(compressor, &to, &from, ZSTD_e_flush) != 0)
		alloc_fail();
	out->size += to.pos;
}

/* A power cut can leave zeros where the last write should be. */
static bool is_zeros(const uint8_t *bytes, size_t size)
{
	return size > 0 && bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

void segment_reader_init(struct segment_reader *reader, const void *bytes, size_t size)
{
	ZSTD_DCtx *decompressor = ALLOC_CHECK(ZSTD_createDCtx());
	ZSTD_inBuffer from = { bytes };
	size_t wanted = 1;

	*reader = (struct segment_reader){ .arena.limit_bytes = MAX_RECORD_MEMORY_BYTES };
	ZSTD_DCtx_setParameter(decompressor, ZSTD_d_windowLogMax, WINDOW_LOG);

	/* A call that fails gives up its output, so each gets no more than the next block. */
	while (from.pos < size && !reader->is_damaged &&
	       !is_zeros((const uint8_t *)bytes + from.pos, size - from.pos)) {
		ZSTD_outBuffer to = { packer_reserve(&reader->framed, ZSTD_DStreamOutSize()),
				      ZSTD_DStreamOutSize() };

		from.size = min_u64(from.pos + max_u64(wanted, 1), size);
		wanted = ZSTD_decompressStream(decompressor, &to, &from);
		reader->framed.size += to.pos;
		reader->is_damaged = ZSTD_isError(wanted) || reader->framed.size > MAX_FRAMED_BYTES;
	}
	ZSTD_freeDCtx(decompressor);
}

void segment_reader_done(struct segment_reader *reader)
{
	packer_done(&reader->framed);
	arena_done(&reader->arena);
	*reader = (struct segment_reader){};
}

static int read_record(struct segment_reader *reader, Cgperf__V1__ArchiveRecord **ret)
{
	ProtobufCAllocator allocator = ARENA_PROTOBUF_ALLOCATOR(&reader->arena);
	size_t left = reader->framed.size - reader->offset;
	const uint8_t *at = packer_reserve(&reader->framed, 0) - left;
	bool is_first = reader->offset == 0;
	struct frame frame;
	uint32_t checksum;
	int r = frame_parse(at, left, MAX_FRAMED_BYTES, &frame);

	if (r == -EAGAIN ||
	    (r == 0 && frame.prefix_bytes + frame.body_bytes + sizeof(checksum) > left))
		return reader->is_damaged ? -EBADMSG : 0;
	if (r < 0)
		return -EBADMSG;

	at += frame.prefix_bytes;
	reader->offset += frame.prefix_bytes + frame.body_bytes + sizeof(checksum);
	checksum = checksum_of(at, frame.body_bytes);
	if (memcmp(at + frame.body_bytes, &checksum, sizeof(checksum)) != 0)
		return -EBADMSG;
	arena_clear(&reader->arena);
	*ret = cgperf__v1__archive_record__unpack(&allocator, frame.body_bytes, at);
	if (!*ret || is_first != (*ret)->has_version)
		return -EBADMSG;
	return (*ret)->version > SEGMENT_VERSION ? -EPROTONOSUPPORT : 1;
}

int segment_reader_next(struct segment_reader *reader, Cgperf__V1__ArchiveRecord **ret)
{
	int r = read_record(reader, ret);

	if (r <= 0)
		segment_reader_done(reader);
	return r;
}
