/* SPDX-License-Identifier: MIT */
/* Reads the fleet's norms from CSV, as people and spreadsheets save it, and looks them up. */
#include "lib/detector/fleet.h"

#include <csv.h>
#include <math.h>

#include "lib/detector/measure.h"
#include "lib/util/alloc.h"
#include "lib/util/arena.h"
#include "lib/util/escape.h"
#include "lib/util/strv.h"
#include "lib/util/suggestion.h"

/* Limits the memory that one line can take. */
#define MAX_CELLS 64

/* A heading within this many letters of an optional column's name is taken for a typing error. */
#define MAX_TYPO_DISTANCE 2

#define NO_BREAK_SPACE "\xc2\xa0"

enum fleet_column {
	COLUMN_JOB,
	COLUMN_CPU_MODEL,
	COLUMN_MEAN,
	COLUMN_DEVIATION,
	COLUMN_MEASURE, /* optional */
	COLUMN_COUNT,
	REQUIRED_COLUMNS = COLUMN_MEASURE
};

static const char *const column_names[] = { "job", "cpu_model", "mean", "deviation", "measure" };

struct fleet_entry {
	const char *job, *cpu_model;
	struct fleet_norm norm;
	size_t line_number;
};

struct fleet {
	struct arena strings;
	const char *measure;	     /* NULL before the first entry */
	struct fleet_entry *entries; /* sorted */
	size_t n, capacity;
};

struct fleet_reader {
	struct fleet *fleet;
	struct problem *why;
	size_t line_number;

	/* From the latest header. */
	char separator;
	size_t n_columns; /* 0 before the first header */
	size_t places[COLUMN_COUNT];

	struct strv cells; /* of the line */
	size_t n_cells;	   /* up to the last that is not empty */
};

#define REFUSE(reader, ...) problem_set((reader)->why, -EBADMSG, __VA_ARGS__)

/* CSV knows only the first, but people type the others too. */
static const struct fleet_quote {
	const char *open, *close;
	char plain;
} quotes[] = { { "\"", "\"", '"' }, { "'", "'", '\'' }, { "“", "”", '"' }, { "‘", "’", '\'' } };

static const struct fleet_quote *opening_quote(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
		if (skip_prefix(text, quotes[i].open))
			return &quotes[i];
	return NULL;
}

/*
 * Rewrites a line with CSV's quotes, in at most twice the bytes. Outside quotes, it cuts off a
 * comment and makes no-break spaces plain. Returns the separator that the line seems to have; a tab
 * beside another is only padding.
 */
static char normalize_line(const char *in, char *out)
{
	const struct fleet_quote *quote = NULL;
	char separator = '\t';

	for (char last = ' '; *in && (quote || *in != '#' || !strchr(" \t", last)); *out++ = last) {
		bool is_doubled = quote && in[0] == quote->plain && in[1] == quote->plain;

		if (quote && !is_doubled && skip_prefix(in, quote->close)) {
			in += strlen(TAKE_PTR(quote)->close);
			last = '"';
		} else if (quote) {
			in += is_doubled;
			last = *in++;
			if (last == '"')
				*out++ = '"';
		} else if (strchr(" \t,;", last) && (quote = opening_quote(in))) {
			in += strlen(quote->open);
			last = '"';
		} else if (skip_prefix(in, NO_BREAK_SPACE)) {
			in += strlen(NO_BREAK_SPACE);
			last = ' ';
		} else {
			last = *in++;
			if (separator == '\t' && strchr(",;", last))
				separator = last;
		}
	}
	*out = '\0';
	return separator;
}

static void on_cell(void *data, size_t size, void *context)
{
	struct fleet_reader *reader = context;

	if (reader->cells.n <= MAX_CELLS)
		strv_addf(&reader->cells, "%.*s", (int)size, (const char *)data ?: "");
	if (size > 0)
		reader->n_cells = reader->cells.n;
}

static int split_line(struct fleet_reader *reader, const char *line)
{
	size_t length = strlen(line);
	struct csv_parser parser;
	const char *fault = NULL;

	strv_done(&reader->cells);
	reader->n_cells = 0;
	csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
	csv_set_delim(&parser, reader->separator);
	csv_set_blk_size(&parser, length + 1);
	if (csv_parse(&parser, line, length, on_cell, NULL, reader) < length)
		fault = "text follows a closing quote, or a cell with a quote in it is not quoted";
	else if (csv_fini(&parser, on_cell, NULL, reader) != 0)
		fault = "a quote is not closed";
	else if (reader->n_cells > MAX_CELLS)
		fault = "over " STRINGIFY(MAX_CELLS) " columns";
	csv_free(&parser);
	return fault ? REFUSE(reader, "%s", fault) : 0;
}

/* Returns the first place, from this one on, of a cell with the column's name; or SIZE_MAX. */
static size_t find_heading(const struct fleet_reader *reader, enum fleet_column column, size_t from)
{
	for (size_t i = from; i < reader->n_cells; i++)
		if (suggestion_name_matches(reader->cells.items[i], column_names[column]))
			return i;
	return SIZE_MAX;
}

static int find_column(struct fleet_reader *reader, enum fleet_column column)
{
	size_t place = reader->places[column] = find_heading(reader, column, 0);
	bool is_optional = column == COLUMN_MEASURE;

	for (size_t i = 0; i < reader->n_cells && place == SIZE_MAX; i++) {
		CLEANUP(freep) char *heading = escape_leniently(reader->cells.items[i]);
		struct suggestion nearest = { heading };

		for (size_t other = 0; other < COLUMN_COUNT; other++)
			suggestion_consider(&nearest, column_names[other]);
		if (nearest.name == column_names[column] && nearest.is_likely &&
		    (!is_optional || nearest.distance <= MAX_TYPO_DISTANCE))
			return REFUSE(reader, "unknown column \"%.64s\"%s", heading,
				      suggestion_hint(&nearest).text);
	}
	if (place == SIZE_MAX ? !is_optional : find_heading(reader, column, place + 1) != SIZE_MAX)
		return REFUSE(reader,
			      "the header needs one column \"%s\", as in "
			      "job,cpu_model,mean,deviation; a comment starts with #",
			      column_names[column]);
	return 0;
}

static int read_number(const struct fleet_reader *reader, char **cells, enum fleet_column column,
		       double *ret)
{
	char *cell = cells[column], *end, *comma = strchr(cell, ',');
	CLEANUP(freep) char *printable = escape_leniently(cell);

	/* Spreadsheets separate with semicolons where the comma is the decimal mark. */
	if (comma && reader->separator == ';')
		*comma = '.';
	*ret = strtod(cell, &end);
	if (end > cell && !*end && isfinite(*ret) && (column == COLUMN_MEAN ? *ret > 0 : *ret >= 0))
		return 0;
	return REFUSE(reader, "the %s is \"%.40s\", not a number %s such as 1.25",
		      column_names[column], printable,
		      column == COLUMN_MEAN ? "above 0" : "of 0 or more");
}

/* A snapshot's strings are printable, so any other would silently match nothing. */
static int read_name(const struct fleet_reader *reader, const char *cell, enum fleet_column column,
		     const char **ret)
{
	CLEANUP(freep) char *printable = escape_leniently(cell);

	if (!streq(printable, cell))
		return REFUSE(reader, "the %s \"%.200s\" is not printable UTF-8",
			      column_names[column], printable);
	*ret = arena_strdup(&reader->fleet->strings, cell);
	return 0;
}

static int read_measure(const struct fleet_reader *reader, const char *cell)
{
	const char *measure = *cell ? cell : MEASURE_CPI;
	struct fleet *fleet = reader->fleet;

	if (!strchr(measure, '/'))
		return REFUSE(reader, "the measure is not two events, as in " MEASURE_CPI);
	if (!fleet->measure)
		return read_name(reader, measure, COLUMN_MEASURE, &fleet->measure);
	if (!measure_names_equal(measure, fleet->measure))
		return REFUSE(reader, "the norms before it are of %s; keep a file for each measure",
			      fleet->measure);
	return 0;
}

static int read_entry(const struct fleet_reader *reader)
{
	struct fleet *fleet = reader->fleet;
	struct fleet_entry *entry;
	char *cells[COLUMN_COUNT];
	int r;

	if (reader->n_cells > reader->n_columns)
		return REFUSE(reader,
			      "%zu columns, but the header has %zu; quote a name that has the "
			      "separator in it, and write numbers as 1.25",
			      reader->n_cells, reader->n_columns);
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		cells[i] = reader->places[i] < reader->n_cells ?
				   reader->cells.items[reader->places[i]] :
				   "";
	if (!*cells[COLUMN_JOB])
		return REFUSE(reader, "the job is empty");

	fleet->entries =
		xgrow_zeroed(fleet->entries, &fleet->capacity, fleet->n + 1, sizeof(*entry));
	entry = &fleet->entries[fleet->n++];
	entry->line_number = reader->line_number;
	r = read_name(reader, cells[COLUMN_JOB], COLUMN_JOB, &entry->job);
	r = r ?: read_name(reader, cells[COLUMN_CPU_MODEL], COLUMN_CPU_MODEL, &entry->cpu_model);
	r = r ?: read_number(reader, cells, COLUMN_MEAN, &entry->norm.mean);
	r = r ?: read_number(reader, cells, COLUMN_DEVIATION, &entry->norm.deviation);
	return r ?: read_measure(reader, cells[COLUMN_MEASURE]);
}

static int read_line(struct fleet_reader *reader, const char *text)
{
	CLEANUP(freep) char *line = xmalloc(2 * strlen(text) + 1);
	char separator = normalize_line(text, line);
	size_t n_headings = 0;
	int r;

	if (!reader->n_columns)
		reader->separator = separator;
	r = split_line(reader, line);

	/* A spreadsheet puts quotes around a comment that has a separator in it. */
	if (r < 0 || reader->n_cells == 0 ||
	    (reader->n_cells == 1 && reader->cells.items[0][0] == '#'))
		return r;

	/* Files may have been joined, so a header can come anywhere, with its own columns. */
	for (enum fleet_column column = 0; column < REQUIRED_COLUMNS; column++)
		n_headings += find_heading(reader, column, 0) != SIZE_MAX;
	if (reader->n_columns && n_headings < REQUIRED_COLUMNS - 1)
		return read_entry(reader);

	/* Above the header, a line that is too short for an entry is a title, or a "sep=" hint. */
	if (!reader->n_columns && n_headings < 2 && reader->n_cells < REQUIRED_COLUMNS)
		return 0;
	reader->n_columns = reader->n_cells;
	for (enum fleet_column column = 0; r == 0 && column < COLUMN_COUNT; column++)
		r = find_column(reader, column);
	return r;
}

static int read_lines(struct fleet *fleet, char *text, struct problem *why)
{
	struct fleet_reader reader = { fleet, why };
	int r = 0;

	while (r == 0 && *text) {
		char *line = text, *end = text + strcspn(text, "\r\n");

		text = end + (skip_prefix(end, "\r\n") ? 2 : *end != '\0');
		*end = '\0';
		reader.line_number++;

		/* Each of the files that were joined may start with a byte-order mark. */
		r = read_line(&reader, skip_prefix(line, "\xef\xbb\xbf") ?: line);
	}
	strv_done(&reader.cells);
	if (r < 0)
		return problem_set(why, r, "line %zu: %s", reader.line_number, why->text);
	if (!reader.n_columns)
		return problem_set(why, -EBADMSG,
				   "it is empty, or lacks the header job,cpu_model,mean,deviation");
	return 0;
}

static int compare_entries(const void *left, const void *right)
{
	const struct fleet_entry *a = left, *b = right;

	return strcmp(a->job, b->job) ?: strcasecmp(a->cpu_model, b->cpu_model);
}

static int sort_entries(struct fleet *fleet, struct problem *why)
{
	if (fleet->n > 0)
		qsort(fleet->entries, fleet->n, sizeof(*fleet->entries), compare_entries);

	for (size_t i = 1; i < fleet->n; i++) {
		const struct fleet_entry *a = &fleet->entries[i - 1], *b = &fleet->entries[i];

		if (compare_entries(a, b) == 0 &&
		    (a->norm.mean != b->norm.mean || a->norm.deviation != b->norm.deviation))
			return problem_set(why, -EBADMSG,
					   "line %zu: line %zu has another norm for the same job "
					   "and CPU model",
					   (size_t)max_u64(a->line_number, b->line_number),
					   (size_t)min_u64(a->line_number, b->line_number));
	}
	return 0;
}

int fleet_parse(const char *text, size_t size, struct problem *why, struct fleet **ret)
{
	CLEANUP(fleet_freep) struct fleet *fleet = xcalloc(1, sizeof(*fleet));
	CLEANUP(freep) char *copy = NULL;
	int r;

	if (size > FLEET_MAX_MIB * BIT(20))
		return problem_set(why, -E2BIG, "it is larger than %d MiB", FLEET_MAX_MIB);
	if (memchr(text, '\0', size))
		return problem_set(why, -EBADMSG,
				   "it is UTF-16 or not text; save it as CSV in UTF-8");

	copy = xstrndup(text, size);
	r = read_lines(fleet, copy, why) ?: sort_entries(fleet, why);
	if (r == 0)
		*ret = TAKE_PTR(fleet);
	return r;
}

void fleet_free(struct fleet *fleet)
{
	if (!fleet)
		return;
	arena_done(&fleet->strings);
	free(fleet->entries);
	free(fleet);
}

const char *fleet_measure(const struct fleet *fleet)
{
	return fleet->measure ?: MEASURE_CPI;
}

bool fleet_has_cpu_model(const struct fleet *fleet, const char *cpu_model)
{
	for (size_t i = 0; i < fleet->n; i++)
		if (strcasecmp(fleet->entries[i].cpu_model, cpu_model) == 0)
			return true;
	return false;
}

const struct fleet_norm *fleet_find(const struct fleet *fleet, const char *job,
				    const char *cpu_model)
{
	const struct fleet_entry key = { job, cpu_model ?: "" }, *found;

	if (!fleet || fleet->n == 0 || !job)
		return NULL;
	found = bsearch(&key, fleet->entries, fleet->n, sizeof(key), compare_entries);
	return found ? &found->norm : NULL;
}
