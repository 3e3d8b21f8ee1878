/* SPDX-License-Identifier: MIT */
/*
 * A stub jumps through a slot of the global offset table, and that slot's relocation has the name.
 * The code is decoded, since the size and the order of the stubs vary with the linker and its
 * flags.
 */
#include "lib/profiler/plt.h"

#include <gelf.h>

#include "lib/profiler/arch.h"
#include "lib/profiler/output/intern.h"
#include "lib/util/alloc.h"

#define X86_ENDBR64 0xfa1e0ff3
#define X86_BND 0xf2
#define X86_JMP_RELATIVE_SLOT 0x25ff
#define ARM64_BTI_C 0xd503245f

/* Returns 0 outside the stubs. */
static uint32_t code_at(const struct elf_image *image, uint64_t address)
{
	uint64_t offset = address - image->plt.address;
	uint32_t code;

	if (offset >= image->plt.size || pread(image->fd, &code, sizeof(code),
					       (off_t)(image->plt.offset + offset)) != sizeof(code))
		return 0;
	return code;
}

/* What runs of a stub that is bound is "[endbr64;] [bnd] jmp *slot(%rip)". */
static uint64_t slot_on_x86(const struct elf_image *image, uint64_t pc)
{
	pc += code_at(image, pc) == X86_ENDBR64 ? 4 : 0;
	pc += (uint8_t)code_at(image, pc) == X86_BND;
	if ((uint16_t)code_at(image, pc) != X86_JMP_RELATIVE_SLOT)
		return 0;
	return pc + 6 + (int32_t)code_at(image, pc + 2);
}

/* A stub is "[bti c;] adrp x16, page; ldr x17, [x16, offset]; add; [autia1716;] br x17". */
static uint64_t slot_on_arm64(const struct elf_image *image, uint64_t pc)
{
	pc += code_at(image, pc) == ARM64_BTI_C ? 4 : 0;
	for (int i = 0; i < 5 && code_at(image, pc); i++, pc -= 4) {
		uint32_t adrp = code_at(image, pc), ldr = code_at(image, pc + 4);
		int64_t pages = (int32_t)((adrp >> 5 << 13) | (adrp >> 29 & 3) << 11) >> 11;

		if ((adrp & 0x9f00001f) == 0x90000010 && (ldr & 0xffc003ff) == 0xf9400211)
			return (pc & ~UINT64_C(0xfff)) + pages * 4096 + (ldr >> 10 & 0xfff) * 8ULL;
	}
	return 0;
}

/* Sets the value of each slot that the section relocates to the name of its symbol. */
static void name_slots(const struct elf_image *image, Elf_Scn *section, struct intern_entry *slots)
{
	Elf_Data *relocations = elf_getdata(section, NULL);
	GElf_Rela relocation;

	for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
		struct intern_entry *slot;
		GElf_Shdr header;
		GElf_Sym symbol;

		HASH_FIND(hh, slots, &relocation.r_offset, sizeof(uint64_t), slot);
		if (slot && !slot->value && gelf_getshdr(image->dynsym, &header) &&
		    gelf_getsym(elf_getdata(image->dynsym, NULL), GELF_R_SYM(relocation.r_info),
				&symbol))
			slot->value = elf_strptr(image->elf, header.sh_link, symbol.st_name);
	}
}

void plt_find_symbols(const struct elf_image *image, struct symbols_query *queries, size_t n)
{
	CLEANUP(freep) struct intern_entry **slot_of = xcalloc(n, sizeof(*slot_of));
	CLEANUP(arena_done) struct arena arena = {};
	struct intern_entry *slots = NULL;

	for (size_t i = 0; image->native && i < n; i++) {
		uint64_t slot = ARCH_MACHINE == EM_X86_64 ?
					slot_on_x86(image, queries[i].address) :
					slot_on_arm64(image, queries[i].address);

		if (slot && !queries[i].name)
			slot_of[i] = intern(&slots, &arena, &slot, sizeof(slot), 0, NULL);
	}
	if (!slots)
		return;
	name_slots(image, image->plt_relocations, slots);
	name_slots(image, image->relocations, slots);

	for (size_t i = 0; i < n; i++) {
		const char *name = slot_of[i] ? slot_of[i]->value : NULL;
		int room = SYMBOLS_MAX_NAME_BYTES - (int)strlen(PLT_SUFFIX);

		if (name && *name)
			queries[i] =
				(struct symbols_query){ queries[i].address,
							xasprintf("%.*s" PLT_SUFFIX, room, name),
							queries[i].address, 1 };
	}
}
