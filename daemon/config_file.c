/* SPDX-License-Identifier: MIT */
#include "daemon/config_file.h"

#include <ctype.h>
#include <ini.h>
#include <strings.h>

#define SECTION "cgperfd"
#define MAX_LINE_BYTES 8192
#define MAX_FILE_BYTES (1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
	const char *rest; /* of the text */
	int line;
	struct config *config;
	int first_lines[ARRAY_SIZE((struct config){}.given)]; /* of each setting */
	int error;					      /* the first, with its line and why */
	int error_line;
	struct problem *why;
};

static void note_error(struct reader *reader, int error)
{
	reader->error = error;
	reader->error_line = reader->line;
}

/* A comment starts at '#' or ';' that stands first or after a space, outside quotes. */
static size_t length_before_comment(const char *line, size_t length)
{
	char quote = '\0';

	for (size_t i = 0; i < length; i++) {
		bool starts_word = i == 0 || strchr(" \t=", line[i - 1]);

		if (quote && line[i] == quote)
			quote = '\0';
		else if (!quote && starts_word && strchr("\"'", line[i]))
			quote = line[i];
		else if (!quote && starts_word && strchr("#;", line[i]))
			return i;
	}
	return length;
}

/*
 * Feeds inih a line at a time, which is how lines get their numbers. The indentation goes, since
 * inih would take it for the rest of the value above.
 */
static char *read_line(char *out, int size, void *context)
{
	struct reader *reader = context;
	const char *line = reader->rest;
	size_t length = strcspn(line, "\r\n");

	if (!*line || reader->error)
		return NULL;
	reader->line++;
	reader->rest = skip_prefix(line + length, "\r\n") ?: line + length + (line[length] != '\0');

	for (; length > 0 && isblank((unsigned char)*line); length--)
		line++;
	length = length_before_comment(line, length);
	if (length + 1 >= (size_t)size) {
		note_error(reader,
			   problem_set(reader->why, -EINVAL,
				       "the line is longer than %d bytes; "
				       "a list can be spread over several lines with the same key",
				       size - 2));
		return NULL;
	}

	*(char *)mempcpy(out, line, length) = '\0';
	return out;
}

static int apply(struct reader *reader, const char *section, const char *key, const char *value)
{
	const struct setting *setting = setting_find(key, reader->why);
	CLEANUP(freep) char *unquoted = NULL;
	size_t length = strlen(value);
	int *first_line, r;

	if (*section && strcasecmp(section, SECTION) != 0)
		return problem_set(reader->why, -EINVAL,
				   "unknown section [%s]; put settings under [" SECTION
				   "], or under none",
				   section);
	if (!setting)
		return -EINVAL;

	first_line = &reader->first_lines[setting - settings];
	if (*first_line && !(setting->traits & SETTING_REPEATS))
		return problem_set(reader->why, -EINVAL, "%s is also set on line %d; remove one",
				   setting->name, *first_line);
	*first_line = reader->line;

	if (*value == '"' || *value == '\'') {
		if (length < 2 || strchr(value + 1, *value) != value + length - 1)
			return problem_set(
				reader->why, -EINVAL,
				"%s: put the whole value in one pair of quotes, or use none",
				setting->name);
		value = unquoted = strndup(value + 1, length - 2);
		if (!unquoted)
			return problem_set(reader->why, -ENOMEM, "out of memory");
	}

	r = setting_apply(setting, value, reader->config, reader->why);
	return r < 0 ? problem_set(reader->why, r, "%s: %s", setting->name, reader->why->text) : 0;
}

static int on_pair(void *context, const char *section, const char *key, const char *value)
{
	int r = apply(context, section, key, value);

	if (r < 0)
		note_error(context, r);
	return r == 0;
}

static int read_text(const char *path, struct problem *why, char **ret)
{
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	CLEANUP(freep) char *text = NULL;
	size_t size;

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
	if (memchr(text, '\0', size))
		return problem_set(why, -EINVAL,
				   "%s has NUL bytes, as UTF-16 does; save it as UTF-8", path);

	text[size] = '\0';

	/* They come with text that is pasted from a web page, and nobody can see them. */
	for (char *space = text; (space = strstr(space, NO_BREAK_SPACE));)
		memset(space, ' ', strlen(NO_BREAK_SPACE));

	*ret = TAKE_PTR(text);
	return 0;
}

int config_file_read(const char *path, struct config *config, struct problem *why)
{
	struct reader reader = { .config = config, .why = why };
	CLEANUP(freep) char *text = NULL;
	int bad_line, r;

	r = read_text(path, why, &text);
	if (r < 0)
		return r;
	reader.rest = skip_prefix(text, BYTE_ORDER_MARK) ?: text;

#if HAVE_DECL_INI_MAX_LINE
	ini_max_line = MAX_LINE_BYTES;
	ini_allow_inline_comments = false; /* its idea of them knows no quotes */
#endif
	bad_line = ini_parse_stream(read_line, &reader, on_pair, &reader);
	if (bad_line < 0)
		return problem_set(why, -ENOMEM, "out of memory");
	if (bad_line > 0 && (!reader.error || bad_line < reader.error_line))
		return problem_set(why, -EINVAL,
				   "%s:%d: write \"key = value\", or start a comment with #", path,
				   bad_line);
	if (reader.error)
		return problem_set(why, reader.error, "%s:%d: %s", path, reader.error_line,
				   why->text);
	return 0;
}
