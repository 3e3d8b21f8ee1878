/* SPDX-License-Identifier: MIT */
#pragma once

#include <elfutils/libdw.h>

#include "lib/profiler/symbols.h"

#define ELF_IMAGE_MAX_SEGMENTS 8
#define ELF_IMAGE_MAX_BUILD_ID_BYTES 64

/* The most that is read of one table. A file with a larger one is taken to have none. */
#define ELF_IMAGE_MAX_TABLE_BYTES (UINT64_C(256) << 20)

/*
 * An ELF file that may be damaged, or made to do harm. It is read and never mapped, since its owner
 * can truncate it. Starts out zeroed, and whatever it lacks stays so.
 */
struct elf_image {
	Elf *elf;
	int fd; /* borrowed; -1 for one in memory */
	uint64_t file_bytes;
	bool native; /* of this processor */
	uint64_t entry;
	struct elf_image_segment {
		uint64_t offset, size, address;
	} segments[ELF_IMAGE_MAX_SEGMENTS]; /* of code */
	size_t n_segments;
	char build_id[2 * ELF_IMAGE_MAX_BUILD_ID_BYTES + 1]; /* in hex */
	const char *debug_link;
	uint32_t debug_crc;
	Elf_Scn *symtab, *dynsym;

	uint64_t eh_frame_bytes, dwarf_bytes; /* what loading each would take */
	bool has_eh_section;
	Elf *whole; /* all of the file, if it has no such section */
	Dwarf_CFI *eh_frame, *debug_frame;
	Dwarf *dwarf;
};

/* Each returns 0, or -ENOEXEC if that is no ELF file. */
MUST_CHECK int elf_image_init(int fd, struct elf_image *ret);
MUST_CHECK int elf_image_init_vdso(struct elf_image *ret);
void elf_image_done(struct elf_image *image);

/* Loads as much call frame information as the budget allows, and takes that off it. */
void elf_image_load_cfi(struct elf_image *image, uint64_t *budget_bytes);

/* The address that the linker gave to an offset in the file; the offset, if it is not in code. */
uint64_t elf_image_address(const struct elf_image *image, uint64_t offset);

void elf_image_find_symbols(const struct elf_image *image, struct symbols_query *queries, size_t n);

/*
 * Looks for the separate debug file of the binary at path, by build id and by debug link, only
 * inside the root. Returns a descriptor, or -ENOENT.
 */
MUST_CHECK int elf_image_open_debug_file(const struct elf_image *image, int root_fd,
					 const char *path);
