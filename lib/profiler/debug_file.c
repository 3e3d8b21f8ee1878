/* SPDX-License-Identifier: MIT */
/* Searches the usual places for a debug file and verifies it, or unpacks an embedded one. */
#include "lib/profiler/debug_file.h"

#include <lzma.h>
#include <sys/mman.h>
#include <zlib.h>

#include "lib/profiler/untrusted.h"
#include "lib/util/strv.h"

/* A debug file without a build id is verified by its checksum, which means reading all of it. */
#define MAX_CHECKSUMMED_BYTES (UINT64_C(1) << 30)
#define DEBUG_FOLDER "/usr/lib/debug"
/* What xz -9 packs takes 65 MiB to unpack. */
#define MAX_DECODER_BYTES (80 << 20)

static bool has_checksum(const struct elf_image *image, uint32_t wanted)
{
	uint8_t block[65536];
	uLong crc = 0;

	if (image->file_bytes > MAX_CHECKSUMMED_BYTES)
		return false;
	for (uint64_t at = 0; at < image->file_bytes;) {
		ssize_t n = pread(image->fd, block, sizeof(block), (off_t)at);

		if (n <= 0)
			return false;
		crc = crc32(crc, block, n);
		at += n;
	}
	return crc == wanted;
}

/* The debug file of another build would give wrong names. */
static bool is_debug_file_of(const struct elf_image *image, int fd)
{
	CLEANUP(elf_image_done) struct elf_image debug = {};

	if (elf_image_init(fd, &debug) < 0 || !debug.symtab)
		return false;
	return *image->build_id ? streq(image->build_id, debug.build_id) :
				  has_checksum(&debug, image->debug_crc);
}

int debug_file_open(const struct elf_image *image, int root_fd, const char *path)
{
	int folder = (int)((strrchr(path, '/') ?: path) - path);
	const char *id = image->build_id, *link = image->debug_link;
	CLEANUP(strv_done) struct strv paths = {};
	struct stat st;

	if (*id)
		strv_addf(&paths, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2);
	if (link) {
		strv_addf(&paths, "%.*s/%s", folder, path, link);
		strv_addf(&paths, "%.*s/.debug/%s", folder, path, link);
		strv_addf(&paths, DEBUG_FOLDER "%.*s/%s", folder, path, link);
	}
	/* A package may have installed to /lib or /bin, which are now links into /usr. */
	if (link && skip_prefix(path, "/usr/"))
		strv_addf(&paths, DEBUG_FOLDER "%.*s/%s", folder - (int)strlen("/usr"),
			  path + strlen("/usr"), link);

	for (size_t i = 0; i < paths.n; i++) {
		CLEANUP(closep) int fd = untrusted_open(root_fd, paths.items[i], &st);

		if (fd >= 0 && is_debug_file_of(image, fd))
			return TAKE_FD(fd);
	}
	return -ENOENT;
}

int debug_file_unpack(const struct elf_image *image, uint64_t *budget_bytes)
{
	CLEANUP(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	Elf_Data *packed = elf_rawdata(image->debug_data, NULL);
	CLEANUP(closep) int fd = -1;
	uint8_t block[65536];
	lzma_ret r;

	if (!packed || !packed->d_buf)
		return -ENOENT;
	fd = memfd_create("debug-file", MFD_CLOEXEC);
	if (fd < 0)
		return last_error();

	r = lzma_stream_decoder(&stream, MAX_DECODER_BYTES, 0);
	stream.next_in = packed->d_buf;
	stream.avail_in = packed->d_size;
	while (r == LZMA_OK) {
		size_t bytes;

		stream.next_out = block;
		stream.avail_out = sizeof(block);
		r = lzma_code(&stream, LZMA_FINISH);
		bytes = sizeof(block) - stream.avail_out;
		if (bytes > *budget_bytes || stream.total_out > ELF_IMAGE_MAX_TABLE_BYTES)
			return -EFBIG;
		*budget_bytes -= bytes;
		if (write(fd, block, bytes) != (ssize_t)bytes)
			return -ENOSPC;
	}
	return r == LZMA_STREAM_END ? TAKE_FD(fd) : -EINVAL;
}
