/* SPDX-License-Identifier: MIT */
#include "lib/detector/fleet.h"

#include <math.h>
#include <strings.h>

#include "lib/util/arena.h"
#include "lib/util/escape.h"
#include "lib/util/suggestion.h"
#include "lib/util/textfile.h"

#define SEPARATORS ",;\t"
#define MAX_CELLS 64
#define DEFAULT_MEASURE "cycles/instructions"
/* A title this near to that of a column that may be absent is a slip, and no other column. */
#define MAX_SLIP 2

enum column {
	COLUMN_JOB,
	COLUMN_CPU_MODEL,
	COLUMN_MEAN,
	COLUMN_DEVIATION,
	COLUMN_MEASURE, /* may be absent */
	COLUMN_COUNT
};

static const char *const column_names[] = { "job", "cpu_model", "mean", "deviation", "measure" };

struct entry {
	const char *job, *cpu_model;
	struct fleet_norm norm;
	size_t line_number;
};

struct fleet {
	struct arena strings;
	const char *measure;   /* NULL before the first entry */
	struct entry *entries; /* sorted */
	size_t n, capacity;
};

/* What the header has told. */
struct layout {
	char separator; /* 0 before the header */
	size_t n_cells;
	size_t places[COLUMN_COUNT];
};

struct row {
	char *cells[MAX_CELLS];
	size_t n; /* without the empty cells at the end */
};

static bool is_padding(char c, char separator)
{
	return c != separator && (c == ' ' || c == '\t');
}

/* Unquotes the cell at *cursor in place, and moves past its separator, or to NULL. */
static int take_cell(char **cursor, char separator, struct problem *why, char **ret)
{
	char *in = *cursor, *out = *cursor;

	while (is_padding(*in, separator))
		in++;
	if (*in == '"' || *in == '\'') {
		for (char quote = *in++; *in != quote || *++in == quote; *out++ = *in++)
			if (!*in)
				return problem_set(why, -EBADMSG, "a quote is not closed");
		while (is_padding(*in, separator))
			in++;
		if (*in && *in != separator)
			return problem_set(why, -EBADMSG, "text follows a closing quote");
	} else {
		while (*in && *in != separator)
			*out++ = *in++;
		while (out > *cursor && is_padding(out[-1], separator))
			out--;
	}

	*ret = TAKE(*cursor, *in ? in + 1 : NULL);
	*out = '\0';
	return 0;
}

static int split_row(char *line, char separator, struct problem *why, struct row *row)
{
	row->n = 0;
	for (size_t i = 0; line; i++) {
		int r = i < MAX_CELLS ? take_cell(&line, separator, why, &row->cells[i]) :
					problem_set(why, -EBADMSG, "over %d columns", MAX_CELLS);

		if (r < 0)
			return r;
		if (*row->cells[i])
			row->n = i + 1;
	}
	return 0;
}

static struct suggestion nearest_column(const char *title)
{
	struct suggestion nearest = { title };

	for (size_t column = 0; column < COLUMN_COUNT; column++)
		suggestion_consider(&nearest, column_names[column]);
	return nearest;
}

static int find_column(const struct row *row, enum column column, struct problem *why, size_t *ret)
{
	const char *name = column_names[column];
	bool is_optional = column == COLUMN_MEASURE;
	size_t n_found = 0, place = MAX_CELLS;

	for (size_t i = 0; i < row->n; i++)
		if (name_matches(row->cells[i], name)) {
			place = i;
			n_found++;
		}
	for (size_t i = 0; i < row->n && n_found == 0; i++) {
		struct suggestion nearest = nearest_column(row->cells[i]);
		CLEANUP(freep) char *printable = NULL;

		if (nearest.name != name || !nearest.is_likely ||
		    (is_optional && nearest.distance > MAX_SLIP))
			continue;
		printable = escape_leniently(row->cells[i]);
		return problem_set(why, -EBADMSG, "unknown column \"%.64s\"%s", printable ?: "",
				   suggestion_hint(&nearest).text);
	}
	if (n_found > 1 || (n_found == 0 && !is_optional))
		return problem_set(why, -EBADMSG,
				   "the header needs one column \"%s\", as in "
				   "job,cpu_model,mean,deviation; a comment starts with #",
				   name);
	*ret = place;
	return 0;
}

static int read_header(const struct row *row, struct problem *why, struct layout *layout)
{
	int r = 0;

	layout->n_cells = row->n;
	for (enum column column = 0; r == 0 && column < COLUMN_COUNT; column++)
		r = find_column(row, column, why, &layout->places[column]);
	return r;
}

static bool has_title(const struct row *row, enum column column)
{
	for (size_t i = 0; i < row->n; i++)
		if (name_matches(row->cells[i], column_names[column]))
			return true;
	return false;
}

/* Files may have been joined, and each has its own order of columns. */
static bool is_header(const struct row *row)
{
	return has_title(row, COLUMN_JOB) && has_title(row, COLUMN_MEAN) &&
	       has_title(row, COLUMN_DEVIATION);
}

static int read_number(const char *cell, enum column column, struct problem *why, double *ret)
{
	CLEANUP(freep) char *printable = NULL;
	char *end;
	double value = strtod(cell, &end);

	if (end > cell && !*end && isfinite(value) &&
	    (column == COLUMN_MEAN ? value > 0 : value >= 0)) {
		*ret = value;
		return 0;
	}
	printable = escape_leniently(cell);
	return problem_set(why, -EBADMSG, "the %s is \"%.40s\", not a number %s such as 1.25",
			   column_names[column], printable ?: "",
			   column == COLUMN_MEAN ? "above 0" : "of 0 or more");
}

/* A snapshot's strings are printable, so any other would silently match nothing. */
static int read_name(struct fleet *fleet, const char *cell, enum column column, struct problem *why,
		     const char **ret)
{
	CLEANUP(freep) char *printable = escape_leniently(cell);

	if (printable && !streq(printable, cell))
		return problem_set(why, -EBADMSG, "the %s \"%.200s\" is not printable UTF-8",
				   column_names[column], printable);
	*ret = printable ? arena_strdup(&fleet->strings, cell) : NULL;
	return *ret ? 0 : -ENOMEM;
}

static int read_measure(struct fleet *fleet, const char *cell, struct problem *why)
{
	const char *measure = *cell ? cell : DEFAULT_MEASURE;

	if (!strchr(measure, '/'))
		return problem_set(why, -EBADMSG,
				   "the measure is not two events, as in " DEFAULT_MEASURE);
	if (!fleet->measure)
		return read_name(fleet, measure, COLUMN_MEASURE, why, &fleet->measure);
	if (strcasecmp(measure, fleet->measure) != 0)
		return problem_set(why, -EBADMSG,
				   "the norms before it are of %s; keep a file for each measure",
				   fleet->measure);
	return 0;
}

static int add_entry(struct fleet *fleet, const struct entry *entry)
{
	if (fleet->n == fleet->capacity) {
		size_t capacity = 2 * fleet->capacity + 16;
		struct entry *grown = reallocarray(fleet->entries, capacity, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		fleet->entries = grown;
		fleet->capacity = capacity;
	}
	fleet->entries[fleet->n++] = *entry;
	return 0;
}

static int read_entry(struct fleet *fleet, const struct row *row, const struct layout *layout,
		      size_t line_number, struct problem *why)
{
	struct entry entry = { .line_number = line_number };
	char *cells[COLUMN_COUNT];
	int r;

	if (row->n > layout->n_cells)
		return problem_set(why, -EBADMSG,
				   "%zu columns, but the header has %zu; quote a name that has the "
				   "separator in it, and write numbers as 1.25",
				   row->n, layout->n_cells);
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		cells[i] = layout->places[i] < row->n ? row->cells[layout->places[i]] : "";

	/* Spreadsheets separate with semicolons where the comma is the decimal mark. */
	for (size_t i = COLUMN_MEAN; i <= COLUMN_DEVIATION && layout->separator == ';'; i++)
		if (strchr(cells[i], ','))
			*strchr(cells[i], ',') = '.';
	if (!*cells[COLUMN_JOB])
		return problem_set(why, -EBADMSG, "the job is empty");

	r = read_name(fleet, cells[COLUMN_JOB], COLUMN_JOB, why, &entry.job);
	r = r ?: read_name(fleet, cells[COLUMN_CPU_MODEL], COLUMN_CPU_MODEL, why, &entry.cpu_model);
	r = r ?: read_number(cells[COLUMN_MEAN], COLUMN_MEAN, why, &entry.norm.mean);
	r = r ?: read_number(cells[COLUMN_DEVIATION], COLUMN_DEVIATION, why, &entry.norm.deviation);
	r = r ?: read_measure(fleet, cells[COLUMN_MEASURE], why);
	return r ?: add_entry(fleet, &entry);
}

/* Outside quotes. A tab beside a comma or a semicolon is only padding. */
static char first_separator(const char *line)
{
	for (bool quoted = false; *line; line++) {
		quoted ^= *line == '"';
		if (!quoted && (*line == ',' || *line == ';'))
			return *line;
	}
	return '\t';
}

static int read_line(struct fleet *fleet, char *line, size_t line_number, struct layout *layout,
		     struct problem *why)
{
	char separator = layout->separator;
	struct row row;
	int r;

	textfile_tidy(line, "#");
	if (!line[strspn(line, " \"" SEPARATORS)])
		return 0;

	/* A hint for spreadsheets. The header tells us the same. */
	if (!separator && skip_prefix(line, "sep=") && strlen(line) == strlen("sep=,"))
		return 0;

	if (!separator)
		separator = first_separator(line);
	r = split_row(line, separator, why, &row);
	if (r < 0)
		return r;

	/* A spreadsheet puts quotes around a comment that has a separator in it. */
	if (row.n == 0 || (row.n == 1 && row.cells[0][0] == '#'))
		return 0;
	if (layout->separator && !is_header(&row))
		return read_entry(fleet, &row, layout, line_number, why);
	layout->separator = separator;
	return read_header(&row, why, layout);
}

static int read_lines(struct fleet *fleet, const char *text, size_t size, struct problem *why)
{
	CLEANUP(textfile_done) struct textfile file = {};
	struct layout layout = {};
	int r = textfile_load(&file, text, size, why);

	for (char *line; r == 0 && (line = textfile_next(&file));)
		r = read_line(fleet, line, file.line_number, &layout, why);
	if (r < 0)
		return problem_set(why, r, "line %zu: %s", file.line_number,
				   r == -ENOMEM ? "out of memory" : why->text);
	if (!layout.separator)
		return problem_set(why, -EBADMSG, "it is empty, without even a header");
	return 0;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return strcmp(a->job, b->job) ?: strcasecmp(a->cpu_model, b->cpu_model);
}

static int sort_entries(struct fleet *fleet, struct problem *why)
{
	if (fleet->n > 0)
		qsort(fleet->entries, fleet->n, sizeof(*fleet->entries), compare_entries);

	for (size_t i = 1; i < fleet->n; i++) {
		const struct entry *a = &fleet->entries[i - 1], *b = &fleet->entries[i];

		if (compare_entries(a, b) == 0 &&
		    (a->norm.mean != b->norm.mean || a->norm.deviation != b->norm.deviation))
			return problem_set(
				why, -EBADMSG,
				"line %zu: line %zu has another norm for the same job and "
				"CPU model",
				(size_t)max_u64(a->line_number, b->line_number),
				(size_t)min_u64(a->line_number, b->line_number));
	}
	return 0;
}

int fleet_parse(const char *text, size_t size, struct problem *why, struct fleet **ret)
{
	CLEANUP(fleet_freep) struct fleet *fleet = NULL;
	int r;

	if (size > FLEET_MAX_MIB * BIT(20))
		return problem_set(why, -E2BIG, "it is larger than %d MiB", FLEET_MAX_MIB);

	fleet = calloc(1, sizeof(*fleet));
	if (!fleet)
		return problem_set(why, -ENOMEM, "out of memory");

	r = read_lines(fleet, text, size, why);
	r = r ?: sort_entries(fleet, why);
	if (r < 0)
		return r;

	*ret = TAKE_PTR(fleet);
	return 0;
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
	return fleet && fleet->measure ? fleet->measure : DEFAULT_MEASURE;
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
	const struct entry key = { .job = job, .cpu_model = cpu_model ?: "" }, *found;

	if (!fleet || fleet->n == 0 || !job)
		return NULL;
	found = bsearch(&key, fleet->entries, fleet->n, sizeof(key), compare_entries);
	return found ? &found->norm : NULL;
}
