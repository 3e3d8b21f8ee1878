/* SPDX-License-Identifier: MIT */
#include "daemon/config_file.h"

#include <ini.h>

#include "lib/util/suggestion.h"
#include "lib/util/textfile.h"

#define SECTION "cgperfd"
#define MAX_LINE_BYTES 8192
#define MAX_FILE_BYTES (1 << 20)

struct reader {
	struct textfile *file;
	struct config *config;
	size_t first_lines[ARRAY_SIZE((struct config){}.given)]; /* of each setting */
	int error; /* the first, with its line and why */
	size_t error_line;
	struct problem *why;
};

static void note_error(struct reader *reader, int error)
{
	reader->error = error;
	reader->error_line = reader->file->line_number;
}

/*
 * Feeds inih a line at a time, which is how lines get their numbers. The indentation goes, since
 * inih would take it for the rest of the value above.
 */
static char *read_line(char *out, int size, void *context)
{
	struct reader *reader = context;
	char *line = reader->error ? NULL : textfile_next(reader->file);
	size_t length;

	if (!line)
		return NULL;
	textfile_tidy(line, "#;");
	line += strspn(line, " \t");
	length = strlen(line);
	if (length + 1 >= (size_t)size) {
		note_error(reader,
			   problem_set(reader->why, -EINVAL,
				       "the line is longer than %d bytes; "
				       "a list can be spread over several lines with the same key",
				       size - 2));
		return NULL;
	}

	return memcpy(out, line, length + 1);
}

static bool is_quote(char c)
{
	return c == '"' || c == '\'';
}

/* Ends the text in quotes at *cursor, and moves to what follows it. NULL if it has no end. */
static const char *take_quoted(char **cursor)
{
	char *start = *cursor, *end = is_quote(*start) ? strchr(start + 1, *start) : NULL;

	if (!end)
		return NULL;
	*end++ = '\0';
	*cursor = end + strspn(end, ", \t");
	return start + 1;
}

/* Each item of a list may have quotes of its own. */
static int apply_value(struct reader *reader, const struct setting *setting, char *value)
{
	int r = 0;

	if (!is_quote(*value))
		return setting_apply(setting, value, reader->config, reader->why);

	while (r == 0 && *value) {
		const char *item = take_quoted(&value);

		if (!item || (*value && !(setting->traits & SETTING_REPEATS)))
			return problem_set(
				reader->why, -EINVAL,
				"put the whole value in one pair of quotes, or use none");
		r = setting_apply(setting, item, reader->config, reader->why);
	}
	return r;
}

static int apply(struct reader *reader, const char *section, char *key, char *value)
{
	const struct setting *setting = setting_find(take_quoted(&key) ?: key, reader->why);
	size_t *first_line;
	int r;

	if (*section && !name_matches(section, SECTION))
		return problem_set(reader->why, -EINVAL,
				   "unknown section [%s]; put settings under [" SECTION
				   "], or under none",
				   section);
	if (!setting)
		return -EINVAL;

	first_line = &reader->first_lines[setting - settings];
	if (*first_line && !(setting->traits & SETTING_REPEATS))
		return problem_set(reader->why, -EINVAL, "%s is also set on line %zu; remove one",
				   setting->name, *first_line);
	*first_line = reader->file->line_number;

	r = apply_value(reader, setting, value);
	return r < 0 ? problem_set(reader->why, r, "%s: %s", setting->name, reader->why->text) : 0;
}

static int on_pair(void *context, const char *section, const char *key, const char *value)
{
	struct reader *reader = context;
	CLEANUP(freep) char *own_key = strdup(key);
	CLEANUP(freep) char *own_value = strdup(value);
	int r = own_key && own_value ? apply(reader, section, own_key, own_value) :
				       problem_set(reader->why, -ENOMEM, "out of memory");

	if (r < 0)
		note_error(reader, r);
	return r == 0;
}

static int read_text(const char *path, struct textfile *lines, struct problem *why)
{
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	CLEANUP(freep) char *text = NULL;
	size_t size;
	int r;

	if (!file)
		return problem_set(why, last_error(), "cannot open %s: %m", path);
	text = malloc(MAX_FILE_BYTES + 1);
	if (!text)
		return problem_set(why, -ENOMEM, "out of memory");

	size = fread(text, 1, MAX_FILE_BYTES + 1, file);
	if (ferror(file))
		return problem_set(why, last_error(), "cannot read %s: %m", path);
	if (size > MAX_FILE_BYTES)
		return problem_set(why, -EFBIG, "%s is larger than 1 MiB; is it the right file?",
				   path);

	r = textfile_load(lines, text, size, why);
	return r < 0 ? problem_set(why, r, "%s:%zu: %s", path, lines->line_number, why->text) : 0;
}

int config_file_read(const char *path, struct config *config, struct problem *why)
{
	CLEANUP(textfile_done) struct textfile file = {};
	struct reader reader = { .file = &file, .config = config, .why = why };
	int bad_line, r;

	r = read_text(path, &file, why);
	if (r < 0)
		return r;

#if HAVE_DECL_INI_MAX_LINE
	ini_max_line = MAX_LINE_BYTES;
	ini_allow_inline_comments = false; /* its idea of them knows no quotes */
#endif
	bad_line = ini_parse_stream(read_line, &reader, on_pair, &reader);
	if (bad_line < 0)
		return problem_set(why, -ENOMEM, "out of memory");
	if (bad_line > 0 && (!reader.error || (size_t)bad_line < reader.error_line))
		return problem_set(why, -EINVAL,
				   "%s:%d: write \"key = value\", or start a comment with #", path,
				   bad_line);
	if (reader.error)
		return problem_set(why, reader.error, "%s:%zu: %s", path, reader.error_line,
				   why->text);
	return 0;
}
