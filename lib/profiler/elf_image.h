/* SPDX-License-Identifier: MIT */
/* Reads the headers, symbols and call frame information of an untrusted ELF file. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/profiler/symbols.h"

/* Linkers make one or two executable segments, and build ids of 8 to 32 bytes. */
#define ELF_IMAGE_MAX_SEGMENTS 8
#define ELF_IMAGE_MAX_BUILD_ID_BYTES 64

/* A larger table is ignored, since a sparse file can claim any size at no cost. */
#define ELF_IMAGE_MAX_TABLE_BYTES (UINT64_C(256) << 20)

/*
 * The file may be damaged or hostile. It is read and never mapped, since its owner can truncate it.
 * The struct starts out zeroed, and the fields for whatever the file lacks stay zero.
 */
struct elf_image {
	Elf *elf;
	int fd; /* borrowed; -1 for one in memory */
	uint64_t file_bytes;
	bool native;	/* built for this processor */
	bool may_be_go; /* it has a section that only Go makes, or has lost its sections */
	uint64_t entry;
	struct elf_image_segment {
		uint64_t offset, size, address;
	} segments[ELF_IMAGE_MAX_SEGMENTS]; /* the executable ones */
	size_t n_segments;
	struct elf_image_segment plt; /* the adjacent sections that hold its stubs */
	char build_id[2 * ELF_IMAGE_MAX_BUILD_ID_BYTES + 1]; /* in hex */
	const char *debug_link;
	uint32_t debug_crc;
	Elf_Scn *symtab, *dynsym, *debug_data, *relocations, *plt_relocations;
	uint64_t relocation_bytes;

	uint64_t eh_frame_bytes, dwarf_bytes; /* the memory that loading each would take */
	bool has_eh_section;
	Elf *whole; /* the whole file, read only if it has no .eh_frame section */
	Dwarf_CFI *eh_frame, *debug_frame;
	Dwarf *dwarf;
};

/* Each reads the headers and returns 0, or -ENOEXEC if there is no ELF file. */
MUST_CHECK int elf_image_init(int fd, struct elf_image *ret);
MUST_CHECK int elf_image_init_vdso(struct elf_image *ret);
void elf_image_done(struct elf_image *image);

/* Subtracts the size of a table from a budget, unless it is empty or too large for either limit. */
bool elf_image_take_from_budget(uint64_t bytes, uint64_t *budget_bytes);

/* Loads as much call frame information as the budget allows, and subtracts its size. */
void elf_image_load_cfi(struct elf_image *image, uint64_t *budget_bytes);

/* Converts a file offset to a link-time address. An offset outside the code is unchanged. */
uint64_t elf_image_address(const struct elf_image *image, uint64_t offset);

/* Names sorted addresses from the symbol table and the dynamic symbols. */
void elf_image_find_symbols(const struct elf_image *image, struct symbols_query *queries, size_t n);
