/* SPDX-License-Identifier: MIT */
/* Checks every size in an ELF file before libelf or libdw is allowed to allocate for it. */
#include "lib/profiler/elf_image.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "lib/profiler/arch.h"

/* These are far above what linkers write, and bound what is read of every sampled file. */
#define MAX_NOTE_BYTES 65536
#define MAX_SECTION_NAMES_BYTES (4 << 20)

/* libelf would allocate for as many sections as a sparse file claims. */
static bool has_sane_header(int fd)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	if (header.wide.e_ident[EI_CLASS] == ELFCLASS32)
		return header.narrow.e_phnum != PN_XNUM &&
		       (header.narrow.e_shnum || !header.narrow.e_shoff);
	return header.wide.e_phnum != PN_XNUM && (header.wide.e_shnum || !header.wide.e_shoff);
}

/* Returns a section's size, or more than any limit if it is compressed or not in the file. */
static uint64_t plain_bytes(Elf_Scn *section)
{
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
	    (header.sh_flags & SHF_COMPRESSED))
		return ELF_IMAGE_MAX_TABLE_BYTES + 1;
	return min_u64(header.sh_size, ELF_IMAGE_MAX_TABLE_BYTES + 1);
}

static void read_build_id(struct elf_image *image)
{
	const void *id;
	ssize_t n = dwelf_elf_gnu_build_id(image->elf, &id);

	for (ssize_t i = 0; i < n && n <= ELF_IMAGE_MAX_BUILD_ID_BYTES; i++)
		snprintf(image->build_id + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
}

static void keep_if_it_has_names(struct elf_image *image, Elf_Scn *section, const GElf_Shdr *header,
				 const char *name)
{
	if ((header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM) &&
	    plain_bytes(elf_getscn(image->elf, header->sh_link)) <= ELF_IMAGE_MAX_TABLE_BYTES)
		*(header->sh_type == SHT_SYMTAB ? &image->symtab : &image->dynsym) = section;
	if (streq(name, ".gnu_debugdata"))
		image->debug_data = section;
	if (streq(name, ".rela.dyn")) {
		image->relocations = section;
		image->relocation_bytes = header->sh_size;
	}
	if (streq(name, ".rela.plt"))
		image->plt_relocations = section;
	if (skip_prefix(name, ".plt")) {
		if (image->plt.size == 0)
			image->plt =
				(struct elf_image_segment){ header->sh_offset, 0, header->sh_addr };
		/* Less than a stub's alignment lies between them. */
		if (header->sh_addr - image->plt.address < image->plt.size + 16)
			image->plt.size = header->sh_addr + header->sh_size - image->plt.address;
	}
}

static void read_sections(struct elf_image *image, size_t names)
{
	bool named = plain_bytes(elf_getscn(image->elf, names)) <= MAX_SECTION_NAMES_BYTES;
	uint64_t note_bytes = 0, link_bytes = 0, eh_bytes = 0, dwarf_bytes = 0;
	bool has_debug_frame = false, has_text = false;
	GElf_Shdr header;

	for (Elf_Scn *s = NULL; (s = elf_nextscn(image->elf, s)) && gelf_getshdr(s, &header);) {
		const char *name =
			(named ? elf_strptr(image->elf, names, header.sh_name) : NULL) ?: "";
		uint64_t bytes = plain_bytes(s);

		if (bytes <= ELF_IMAGE_MAX_TABLE_BYTES)
			keep_if_it_has_names(image, s, &header, name);
		if (header.sh_type == SHT_NOTE)
			note_bytes += bytes;
		if (streq(name, ".gnu_debuglink"))
			link_bytes += bytes;
		if (skip_prefix(name, ".eh_frame"))
			eh_bytes += bytes;
		if (skip_prefix(name, ".debug_") || skip_prefix(name, ".gnu_debugaltlink"))
			dwarf_bytes += bytes;
		if (skip_prefix(name, ".zdebug_") || skip_prefix(name, ".gnu.debuglto_"))
			dwarf_bytes += ELF_IMAGE_MAX_TABLE_BYTES + 1;
		image->has_eh_section |= streq(name, ".eh_frame");
		has_debug_frame |= streq(name, ".debug_frame");
		has_text |= streq(name, ".text");
		image->may_be_go |= streq(name, ".noptrdata");
	}
	image->may_be_go |= !has_text;

	if (note_bytes > 0 && note_bytes <= MAX_NOTE_BYTES)
		read_build_id(image);
	if (link_bytes > 0 && link_bytes <= NAME_MAX)
		image->debug_link = dwelf_elf_gnu_debuglink(image->elf, &image->debug_crc);

	/* With only a program header to go by, libdw reads the whole file. */
	image->eh_frame_bytes = image->has_eh_section ? eh_bytes : image->file_bytes;

	/* libdw would also inflate compressed section names, to any size. */
	if (gelf_getshdr(elf_getscn(image->elf, names), &header) && header.sh_type == SHT_STRTAB &&
	    (header.sh_flags & SHF_COMPRESSED))
		image->eh_frame_bytes = 0;
	image->dwarf_bytes = has_debug_frame ? dwarf_bytes : 0;
}

/* Takes over `elf`, which may be NULL. */
static int read_headers(Elf *elf, int fd, uint64_t file_bytes, struct elf_image *ret)
{
	GElf_Ehdr header;
	GElf_Phdr segment;

	if (!gelf_getehdr(elf, &header)) {
		elf_end(elf);
		return -ENOEXEC;
	}
	*ret = (struct elf_image){ elf, fd, file_bytes, .entry = header.e_entry };
	ret->native = header.e_machine == ARCH_MACHINE && header.e_ident[EI_CLASS] == ELFCLASS64;

	for (int i = 0; ret->n_segments < ELF_IMAGE_MAX_SEGMENTS && gelf_getphdr(elf, i, &segment);
	     i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			ret->segments[ret->n_segments++] =
				(struct elf_image_segment){ segment.p_offset, segment.p_filesz,
							    segment.p_vaddr };
	read_sections(ret, header.e_shstrndx);
	return 0;
}

int elf_image_init(int fd, struct elf_image *ret)
{
	struct stat st;

	if (fstat(fd, &st) < 0 || st.st_size == 0 || !has_sane_header(fd))
		return -ENOEXEC;
	elf_version(EV_CURRENT);
	return read_headers(elf_begin(fd, ELF_C_READ, NULL), fd, st.st_size, ret);
}

int elf_image_init_vdso(struct elf_image *ret)
{
	/* The kernel gives all 64-bit processes the same one. Its section headers come last. */
	Elf64_Ehdr *own = (Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	uint64_t bytes;

	if (!own || own->e_ident[EI_CLASS] != ELFCLASS64)
		return -ENOEXEC;
	elf_version(EV_CURRENT);
	bytes = own->e_shoff + own->e_shnum * own->e_shentsize;
	return read_headers(elf_memory((char *)own, bytes), -1, bytes, ret);
}

void elf_image_done(struct elf_image *image)
{
	dwarf_cfi_end(image->eh_frame);
	dwarf_end(image->dwarf);
	elf_end(image->whole);
	elf_end(image->elf);
	*image = (struct elf_image){};
}

bool elf_image_take_from_budget(uint64_t bytes, uint64_t *budget_bytes)
{
	if (bytes == 0 || bytes > min_u64(ELF_IMAGE_MAX_TABLE_BYTES, *budget_bytes))
		return false;
	*budget_bytes -= bytes;
	return true;
}

static Dwarf_CFI *load_eh_frame(struct elf_image *image)
{
	if (image->has_eh_section || image->fd < 0)
		return dwarf_getcfi_elf(image->elf);

	/* libelf leaks the sections that it has read before it is asked for the whole file. */
	image->whole = elf_begin(image->fd, ELF_C_READ, NULL);
	return elf_rawfile(image->whole, NULL) ? dwarf_getcfi_elf(image->whole) : NULL;
}

void elf_image_load_cfi(struct elf_image *image, uint64_t *budget_bytes)
{
	if (!image->native)
		return;
	if (elf_image_take_from_budget(image->eh_frame_bytes, budget_bytes))
		image->eh_frame = load_eh_frame(image);
	if (elf_image_take_from_budget(image->dwarf_bytes, budget_bytes)) {
		image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
		image->debug_frame = dwarf_getcfi(image->dwarf);
	}
}

uint64_t elf_image_address(const struct elf_image *image, uint64_t offset)
{
	for (size_t i = 0; i < image->n_segments; i++)
		if (offset - image->segments[i].offset < image->segments[i].size)
			return offset - image->segments[i].offset + image->segments[i].address;
	return offset;
}

void elf_image_find_symbols(const struct elf_image *image, struct symbols_query *queries, size_t n)
{
	if (image->symtab)
		symbols_from_elf(image->elf, image->symtab, queries, n);
	if (image->dynsym)
		symbols_from_elf(image->elf, image->dynsym, queries, n);
}
