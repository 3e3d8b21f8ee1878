/* SPDX-License-Identifier: MIT */
/* Parses the three formats of symbols, and picks the best symbol for each address. */
#include "lib/profiler/symbols.h"

#include <gelf.h>

#include "lib/util/alloc.h"

/* A line holds a name and two hexadecimal numbers. */
#define MAX_LINE_BYTES (SYMBOLS_MAX_NAME_BYTES + 64)

/*
 * A segment tree whose leaves are the queries. A symbol is stored in the few nodes that together
 * cover its addresses, so no overlap of symbols can make the work quadratic.
 */
struct symbols_tree {
	struct symbols_query *inner, *leaves; /* n of each; node i is above 2i and 2i + 1 */
	size_t n;
};

static struct symbols_query *node(const struct symbols_tree *tree, size_t i)
{
	return i < tree->n ? &tree->inner[i] : &tree->leaves[i - tree->n];
}

/* Copies the symbol into the query if it has precedence. Its name ends at any of `ends`. */
static void consider(struct symbols_query *query, const struct symbols_query *symbol,
		     const char *ends)
{
	char *name;

	if ((query->name && query->precedence >= symbol->precedence) || strchr(ends, *symbol->name))
		return;
	name = xstrndup(symbol->name, SYMBOLS_MAX_NAME_BYTES);
	name[strcspn(name, ends)] = '\0';
	free(query->name);
	*query = (struct symbols_query){ query->address, name, symbol->start, symbol->size,
					 symbol->precedence };
}

static size_t count_below(const struct symbols_query *queries, size_t n, uint64_t address)
{
	size_t low = 0, high = n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (queries[middle].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void offer(const struct symbols_tree *tree, const struct symbols_query *symbol,
		  const char *ends)
{
	size_t low = tree->n + count_below(tree->leaves, tree->n, symbol->start);
	size_t high = tree->n + count_below(tree->leaves, tree->n, symbol->start + symbol->size);

	for (; low < high; low /= 2, high /= 2) {
		if (low % 2)
			consider(node(tree, low++), symbol, ends);
		if (high % 2)
			consider(node(tree, --high), symbol, ends);
	}
}

/* Pushes the symbols of the inner nodes down to the queries, and frees the tree. */
static void tree_done(struct symbols_tree *tree)
{
	for (size_t i = 1; i < tree->n; i++) {
		if (!tree->inner[i].name)
			continue;
		consider(node(tree, 2 * i), &tree->inner[i], "");
		consider(node(tree, 2 * i + 1), &tree->inner[i], "");
		free(tree->inner[i].name);
	}
	free(tree->inner);
}

/*
 * The innermost symbol wins, and of aliases the one that a programmer would have written: getppid
 * over __getppid, memcmp over the weak bcmp, and sqrt over sqrtf64.
 */
static uint64_t elf_precedence(const GElf_Sym *symbol, const char *name)
{
	unsigned underscores = name[0] != '_' ? 0 : name[1] != '_' ? 1 : 2;
	unsigned binding = GELF_ST_BIND(symbol->st_info), length = 0;

	while (length < 63 && name[length] && name[length] != '@')
		length++;
	return symbol->st_value << 10 | (binding != STB_LOCAL) << 9 | (2 - underscores) << 7 |
	       (binding != STB_WEAK) << 6 | (63 - length);
}

void symbols_from_elf(Elf *elf, Elf_Scn *table, struct symbols_query *queries, size_t n)
{
	CLEANUP(tree_done) struct symbols_tree tree = { xcalloc(n, sizeof(*queries)), queries, n };
	Elf_Data *data = elf_getdata(table, NULL), *names;
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!data || !gelf_getshdr(table, &header))
		return;
	names = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
	if (!names || !names->d_buf || names->d_size == 0 ||
	    ((char *)names->d_buf)[names->d_size - 1] != '\0')
		return;

	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		char *name;

		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
		    symbol.st_name >= names->d_size)
			continue;

		name = (char *)names->d_buf + symbol.st_name;
		offer(&tree,
		      &(struct symbols_query){ 0, name, symbol.st_value, symbol.st_size,
					       elf_precedence(&symbol, name) },
		      "@");
	}
}

/* Reads the start of a line and skips the rest. A hole in a sparse file counts as its end. */
static bool read_line(FILE *file, uint64_t *bytes_left, char line[MAX_LINE_BYTES])
{
	size_t length = 0;
	int c = EOF;

	while (*bytes_left > 0 && (c = getc_unlocked(file)) != EOF && c != '\0') {
		--*bytes_left;
		if (c == '\n')
			break;
		if (length < MAX_LINE_BYTES - 1)
			line[length++] = (char)c;
	}
	line[length] = '\0';

	/* A line with no end may still be being written. */
	return c == '\n';
}

static bool take_hex(char **cursor, uint64_t *ret)
{
	char *start = *cursor;

	*ret = strtoull(start, cursor, 16);
	return *cursor != start && *(*cursor)++ == ' ';
}

uint64_t symbols_from_perf_map(FILE *map, uint64_t max_bytes, struct symbols_query *queries,
			       size_t n)
{
	CLEANUP(tree_done) struct symbols_tree tree = { xcalloc(n, sizeof(*queries)), queries, n };
	uint64_t bytes_left = max_bytes;
	char line[MAX_LINE_BYTES];

	/* A later line wins, since its code replaced what was at that address. */
	for (uint64_t number = 0; read_line(map, &bytes_left, line); number++) {
		struct symbols_query symbol = { .name = line, .precedence = number };

		if (take_hex(&symbol.name, &symbol.start) && take_hex(&symbol.name, &symbol.size))
			offer(&tree, &symbol, "\r");
	}
	return max_bytes - bytes_left;
}

void symbols_from_kallsyms(FILE *kallsyms, struct symbols_query *queries, size_t n)
{
	char line[MAX_LINE_BYTES];

	while (fgets_unlocked(line, sizeof(line), kallsyms)) {
		struct symbols_query symbol = { .name = line };
		size_t i;

		/* A reader without the privilege sees every address as zero. */
		if (!take_hex(&symbol.name, &symbol.start) || symbol.start == 0 ||
		    !strspn(symbol.name, "tTwW") || symbol.name[1] != ' ')
			continue;

		/* There are no sizes: each symbol reaches to the next. */
		symbol.name += 2;
		symbol.precedence = symbol.start;
		i = count_below(queries, n, symbol.start);
		if (i < n)
			consider(&queries[i], &symbol, "\t\n");
	}
	for (size_t i = 1; i < n; i++)
		if (queries[i - 1].name)
			consider(&queries[i], &queries[i - 1], "");
}
