/* SPDX-License-Identifier: MIT */
/* Reads cgperfd.conf. inih parses the lines; quotes and trailing comments are handled here. */
#include "daemon/config.h"

#include <ini.h>

#include "lib/util/alloc.h"
#include "lib/util/suggestion.h"

#define SECTION "cgperfd"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A line holds the longest path with room to spare. A larger file is probably the wrong one. */
#define MAX_LINE_BYTES 8192
#define MAX_FILE_BYTES (1 << 20)

struct config_reader {
	char *next, *end; /* the text that is still to be read */
	int line_number;
	struct config *config;
	int setting_lines[CONFIG_MAX_SETTINGS]; /* where each setting was last seen, or 0 */
	int error;				/* ends the reading */
	struct problem *why;
};

static bool is_quote(char c)
{
	return c == '"' || c == '\'';
}

/* Removes a comment. inih would miss one that starts with '#', and would ignore quotes. */
static int strip_comment(char *line, struct problem *why)
{
	/* These come with pasted text, and would silently become part of a path or a glob. */
	static const char *const lookalikes[] = { "\xc2\xa0", "“", "”", "„", "‘", "’" };

	for (char *c = line, previous = ' '; *c; previous = *c++) {
		if (strchr("#;", *c) && strchr(" \t=", previous)) {
			*c = '\0';
			break;
		}
		/* A quote inside a word, as in "it's", opens nothing. */
		if (is_quote(*c) && (strchr(" \t=,;", previous) || previous == *c))
			c = strchr(c + 1, *c) ?: c;
		for (size_t i = 0; i < ARRAY_SIZE(lookalikes); i++)
			if (skip_prefix(c, lookalikes[i]))
				return problem_set(
					why, -EINVAL,
					"the line has a %s; type a plain one, or put plain "
					"quotes around a value that needs it",
					i == 0 ? "no-break space" : "typographic quote");
	}
	return 0;
}

static int copy_next_line(struct config_reader *reader, char *out, size_t size)
{
	char *line = reader->next, *end = line + strcspn(line, "\r\n");
	int r;

	reader->line_number++;
	if ((!*end && end < reader->end) || skip_prefix(line, "\xff\xfe") ||
	    skip_prefix(line, "\xfe\xff"))
		return problem_set(reader->why, -EBADMSG,
				   "the file is UTF-16 or has a NUL byte; save it as UTF-8");
	reader->next = end + (skip_prefix(end, "\r\n") ? 2 : 1);
	*end = '\0';

	/* Files may have been joined. inih would take an indented line for a continuation. */
	line += skip_prefix(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	line += strspn(line, " \t");
	r = strip_comment(line, reader->why);
	if (r == 0 && !memccpy(out, line, '\0', size - 1))
		return problem_set(reader->why, -EINVAL,
				   "the line is longer than %zu bytes; "
				   "a list can be spread over several lines with the same key",
				   size - 2);
	return r;
}

/* inih calls this in place of fgets(). */
static char *read_line(char *out, int size, void *context)
{
	struct config_reader *reader = context;

	if (reader->error || reader->next >= reader->end)
		return NULL;
	reader->error = copy_next_line(reader, out, size);
	return reader->error ? NULL : out;
}

/* Returns the quoted text at *cursor and moves past it, or returns NULL if there is none. */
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
static int apply_value(struct config_reader *reader, const struct setting *setting, char *value)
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

static int apply_pair(struct config_reader *reader, const char *section, char *key, char *value)
{
	const struct setting *setting = setting_find(take_quoted(&key) ?: key, reader->why);
	int earlier_line, r;

	if (*section && !suggestion_name_matches(section, SECTION))
		return problem_set(reader->why, -EINVAL,
				   "unknown section [%s]; put settings under [" SECTION
				   "], or under none",
				   section);
	if (!setting)
		return -EINVAL;

	earlier_line = TAKE(reader->setting_lines[setting - settings], reader->line_number);
	if (earlier_line && !(setting->traits & SETTING_REPEATS))
		return problem_set(reader->why, -EINVAL, "%s is also set on line %d; remove one",
				   setting->name, earlier_line);

	r = apply_value(reader, setting, value);
	return r < 0 ? problem_set(reader->why, r, "%s: %s", setting->name, reader->why->text) : 0;
}

/* This always reports success, so that the only errors that inih returns are those of syntax. */
static int on_pair(void *context, const char *section, const char *key, const char *value)
{
	struct config_reader *reader = context;
	CLEANUP(freep) char *key_copy = xstrdup(key);
	CLEANUP(freep) char *value_copy = xstrdup(value);

	reader->error = apply_pair(reader, section, key_copy, value_copy);
	return true;
}

int config_file_read(const char *path, struct config *config, struct problem *why)
{
	CLEANUP(freep) char *text = xcalloc(MAX_FILE_BYTES + 1, 1);
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	struct config_reader reader = { .next = text, .config = config, .why = why };
	int bad_line;

	if (!file)
		return problem_set(why, last_error(), "cannot open %s: %m", path);
	reader.end = text + fread(text, 1, MAX_FILE_BYTES + 1, file);
	if (ferror(file))
		return problem_set(why, last_error(), "cannot read %s: %m", path);
	if (reader.end - text > MAX_FILE_BYTES)
		return problem_set(why, -EFBIG, "%s is larger than 1 MiB; is it the right file?",
				   path);

#if HAVE_DECL_INI_MAX_LINE
	ini_max_line = MAX_LINE_BYTES;
	ini_allow_inline_comments = false;
#endif
	bad_line = ini_parse_stream(read_line, &reader, on_pair, &reader);
	if (bad_line < 0)
		alloc_fail();
	if (bad_line > 0)
		return problem_set(why, -EINVAL,
				   "%s:%d: write \"key = value\", or start a comment with #", path,
				   bad_line);
	if (reader.error)
		problem_format(why, "%s:%d: %s", path, reader.line_number, why->text);
	return reader.error;
}
