/* SPDX-License-Identifier: MIT */
/*
 * Finds the table through the runtime's `moduledata`, a struct among the writable data that points
 * to its parts. The table's own section has a different name in each link mode, or none, and from
 * Go 1.26 its header does not say where the code starts.
 */
#include "lib/profiler/go_table.h"

#include <gelf.h>

#include "lib/profiler/arch.h"
#include "lib/util/alloc.h"

#define MAX_SEGMENTS 16
/* Data that merely looks like a moduledata is rare, and costs a read each time. */
#define MAX_CANDIDATES 64
/* As much of a moduledata as is used. */
#define MODULE_WORDS 22
/* The list of one function's stack sizes takes two bytes or so for each push and return. */
#define MAX_STACK_SIZES_BYTES 512

/* Where a moduledata has each field, in words. A slice is an address, a length and a capacity. */
static const struct go_layout {
	uint32_t magic;
	uint8_t names, stack_sizes, functions, index; /* slices */
	uint8_t min_pc;				      /* max_pc follows */
	bool narrow; /* the index holds 32-bit offsets, and not words */
} layouts[] = {
	{ 0xfffffff1, 1, 10, 13, 16, 20, true }, /* from Go 1.20 */
	{ 0xfffffff0, 1, 10, 13, 16, 20, true }, /* 1.18 */
	{ 0xfffffffa, 1, 10, 13, 16, 20 },	 /* 1.16 */
	{ 0xfffffffb, 0, 0, 0, 3, 10 },		 /* 1.5 */
};

struct go_table {
	const struct elf_image *image;
	GElf_Phdr segments[MAX_SEGMENTS];
	size_t n_segments, word_bytes;

	const struct go_layout *layout;
	uint64_t module[MODULE_WORDS];
	size_t field_bytes, instruction_bytes;
	uint8_t *index; /* two fields for each function: its start, and where it is described */
	size_t n_functions;
	uint64_t base; /* what the starts are relative to */
};

struct go_function {
	uint64_t start, size;
	uint32_t name, stack_sizes; /* offsets in those slices */
};

DEFINE_CLEANUP(struct go_table *, go_table_free)

static uint64_t field_at(const uint8_t *fields, size_t field_bytes, size_t i)
{
	uint32_t narrow;
	uint64_t wide;

	memcpy(field_bytes == sizeof(wide) ? (void *)&wide : &narrow, fields + i * field_bytes,
	       field_bytes);
	return field_bytes == sizeof(wide) ? wide : narrow;
}

/* Reads from a link-time address, at most to the end of its segment. Returns how much it got. */
static size_t read_at(const struct go_table *table, uint64_t address, size_t bytes, void *ret)
{
	for (const GElf_Phdr *s = table->segments; s < table->segments + table->n_segments; s++) {
		uint64_t offset = address - s->p_vaddr;
		ssize_t n;

		if (offset >= s->p_filesz)
			continue;
		n = pread(table->image->fd, ret, min_u64(bytes, s->p_filesz - offset),
			  (off_t)(s->p_offset + offset));
		return n < 0 ? 0 : n;
	}
	return 0;
}

static size_t read_slice(const struct go_table *table, size_t slice, uint64_t offset, size_t bytes,
			 void *ret)
{
	return read_at(table, table->module[slice] + offset,
		       min_u64(bytes, saturating_sub(table->module[slice + 1], offset)), ret);
}

/* Returns a copy that the caller frees, or NULL. */
static uint8_t *copy_of(const struct go_table *table, uint64_t address, uint64_t bytes,
			uint64_t *budget_bytes)
{
	CLEANUP(freep) uint8_t *copy = NULL;

	if (bytes > table->image->file_bytes || !elf_image_take_from_budget(bytes, budget_bytes))
		return NULL;
	copy = xmalloc(bytes);
	return read_at(table, address, bytes, copy) == bytes ? TAKE_PTR(copy) : NULL;
}

/* In a position-independent binary, lld leaves each pointer zero for the loader to fill in. */
static void relocate(const struct go_table *table, const GElf_Phdr *segment, uint8_t *data,
		     uint64_t *budget_bytes)
{
	const struct elf_image *image = table->image;
	Elf_Data *relocations;
	GElf_Rela entry;

	if (!image->native || !elf_image_take_from_budget(image->relocation_bytes, budget_bytes))
		return;
	relocations = elf_getdata(image->relocations, NULL);
	for (int i = 0; gelf_getrela(relocations, i, &entry); i++) {
		uint64_t offset = entry.r_offset - segment->p_vaddr;

		if (GELF_R_TYPE(entry.r_info) == ARCH_RELATIVE_RELOCATION &&
		    offset < saturating_sub(segment->p_filesz, sizeof(entry.r_addend) - 1))
			memcpy(data + offset, &entry.r_addend, sizeof(entry.r_addend));
	}
}

static bool is_code(const struct elf_image *image, uint64_t address)
{
	for (size_t i = 0; i < image->n_segments; i++)
		if (address - image->segments[i].address <= image->segments[i].size)
			return true;
	return false;
}

static bool looks_like_module(const struct go_table *table, const struct go_layout *layout,
			      const uint8_t *words)
{
	size_t bytes = table->word_bytes;
	uint64_t length = field_at(words, bytes, layout->index + 1);
	uint64_t min_pc = field_at(words, bytes, layout->min_pc);
	uint64_t max_pc = field_at(words, bytes, layout->min_pc + 1);

	return length > 1 && length <= UINT32_MAX &&
	       length == field_at(words, bytes, layout->index + 2) &&
	       field_at(words, bytes, layout->names + 1) > length &&
	       field_at(words, bytes, layout->names + 1) ==
		       field_at(words, bytes, layout->names + 2) &&
	       min_pc < max_pc && is_code(table->image, min_pc) && is_code(table->image, max_pc);
}

static uint64_t start_of(const struct go_table *table, size_t function)
{
	return table->base + field_at(table->index, table->field_bytes, 2 * function);
}

static bool load_module(struct go_table *table, const struct go_layout *layout,
			const uint8_t *words, uint64_t *budget_bytes)
{
	const uint64_t *module = table->module;
	struct {
		uint32_t magic;
		uint8_t padding[2], instruction_bytes, word_bytes;
	} header;

	for (size_t i = 0; i < MODULE_WORDS; i++)
		table->module[i] = field_at(words, table->word_bytes, i);
	if (read_at(table, module[0], sizeof(header), &header) != sizeof(header) ||
	    header.magic != layout->magic || header.word_bytes != table->word_bytes)
		return false;

	table->layout = layout;
	table->instruction_bytes = header.instruction_bytes;
	table->field_bytes = layout->narrow ? sizeof(uint32_t) : table->word_bytes;
	table->n_functions = module[layout->index + 1] - 1;
	free(table->index);
	table->index = copy_of(table, module[layout->index],
			       (2 * table->n_functions + 1) * table->field_bytes, budget_bytes);
	if (!table->index)
		return false;

	/* The index ends with the end of the code. It differs if a linker has moved a part. */
	table->base = module[layout->min_pc] - field_at(table->index, table->field_bytes, 0);
	return start_of(table, table->n_functions) == module[layout->min_pc + 1];
}

static bool find_module(struct go_table *table, const GElf_Phdr *segment, uint64_t *budget_bytes)
{
	CLEANUP(freep)
	uint8_t *data = copy_of(table, segment->p_vaddr, segment->p_filesz, budget_bytes);
	size_t step = table->word_bytes, n_candidates = 0;

	if (!data)
		return false;
	relocate(table, segment, data, budget_bytes);
	for (size_t at = -segment->p_vaddr % step; at + MODULE_WORDS * step <= segment->p_filesz;
	     at += step)
		for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
			if (looks_like_module(table, &layouts[i], data + at) &&
			    n_candidates++ < MAX_CANDIDATES &&
			    load_module(table, &layouts[i], data + at, budget_bytes))
				return true;
	return false;
}

struct go_table *go_table_new(const struct elf_image *image, uint64_t *budget_bytes)
{
	CLEANUP(go_table_freep) struct go_table *table = NULL;
	GElf_Phdr segment;

	if (!image->may_be_go)
		return NULL;
	table = xcalloc(1, sizeof(*table));
	table->image = image;
	table->word_bytes = gelf_getclass(image->elf) == ELFCLASS32 ? 4 : 8;
	for (int i = 0; table->n_segments < MAX_SEGMENTS && gelf_getphdr(image->elf, i, &segment);
	     i++)
		if (segment.p_type == PT_LOAD)
			table->segments[table->n_segments++] = segment;

	/* An earlier writable segment holds what is read-only after relocation, and is larger. */
	for (size_t i = table->n_segments; i-- > 0;)
		if ((table->segments[i].p_flags & PF_W) &&
		    find_module(table, &table->segments[i], budget_bytes))
			return TAKE_PTR(table);
	return NULL;
}

void go_table_free(struct go_table *table)
{
	if (table)
		free(table->index);
	free(table);
}

static bool find_function(const struct go_table *table, uint64_t address, struct go_function *ret)
{
	size_t low = 0, high = table->n_functions, field_bytes = table->field_bytes;
	/* Its start as in the index, and then 32 bits each: name, two others, and stack sizes. */
	uint8_t fields[sizeof(uint64_t) + 4 * sizeof(uint32_t)];
	size_t bytes = field_bytes + 4 * sizeof(uint32_t);

	if (address < start_of(table, low) || address >= start_of(table, high))
		return false;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		*(start_of(table, middle) <= address ? &low : &high) = middle;
	}
	if (read_slice(table, table->layout->functions,
		       field_at(table->index, field_bytes, 2 * low + 1), bytes, fields) != bytes ||
	    table->base + field_at(fields, field_bytes, 0) != start_of(table, low))
		return false;

	*ret = (struct go_function){ start_of(table, low),
				     start_of(table, high) - start_of(table, low),
				     field_at(fields + field_bytes, sizeof(uint32_t), 0),
				     field_at(fields + field_bytes, sizeof(uint32_t), 3) };
	return true;
}

void go_table_find_symbols(const struct go_table *table, struct symbols_query *queries, size_t n)
{
	for (struct symbols_query *query = queries; table && query < queries + n; query++) {
		char name[SYMBOLS_MAX_NAME_BYTES];
		struct go_function function;
		size_t length;

		if (query->name || !find_function(table, query->address, &function))
			continue;
		length = read_slice(table, table->layout->names, function.name, sizeof(name), name);
		if (length > 0 && *name)
			*query = (struct symbols_query){ query->address, xstrndup(name, length),
							 function.start, function.size };
	}
}

/* Takes a number with seven bits in each byte, the lowest first. Gives 0 if it is cut short. */
static uint32_t take_varint(const uint8_t **cursor, const uint8_t *end)
{
	uint32_t value = 0;

	for (unsigned shift = 0; *cursor < end && shift < 32; shift += 7) {
		value |= (uint32_t)(**cursor & 0x7f) << shift;
		if (*(*cursor)++ < 0x80)
			return value;
	}
	return 0;
}

bool go_table_is_frameless(const struct go_table *table, uint64_t address)
{
	uint8_t list[MAX_STACK_SIZES_BYTES];
	const uint8_t *cursor = list, *end;
	struct go_function function;
	uint32_t size = -1, change;

	if (!table || !find_function(table, address, &function) || function.stack_sizes == 0)
		return false;
	end = list + read_slice(table, table->layout->stack_sizes, function.stack_sizes,
				sizeof(list), list);

	/* Each pair is a change of size, with its sign in the lowest bit, and how long it holds. */
	for (uint64_t pc = function.start; (change = take_varint(&cursor, end));) {
		size += change & 1 ? ~(change >> 1) : change >> 1;
		pc += take_varint(&cursor, end) * table->instruction_bytes;
		if (address < pc)
			return size == 0;
	}
	return false;
}
