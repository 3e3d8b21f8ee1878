/* SPDX-License-Identifier: MIT */
#include "lib/util/textfile.h"

#define NO_BREAK_SPACE "\xc2\xa0"

static const struct quote {
	const char *open, *close;
	char plain;
} quotes[] = {
	{ "\"", "\"", '"' },
	{ "'", "'", '\'' },
	{ "“", "”", '"' },
	{ "‘", "’", '\'' },
};

int textfile_load(struct textfile *file, const char *text, size_t size, struct problem *why)
{
	size_t length = strnlen(text, size);

	file->line_number = 1;
	if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
		return problem_set(why, -EBADMSG, "it is UTF-16, not UTF-8; save it as UTF-8");
	if (length < size) {
		for (size_t i = 0; i < length; i++)
			file->line_number +=
				text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n');
		return problem_set(why, -EBADMSG,
				   "it has a NUL byte, so it is not UTF-8 text; save it as UTF-8");
	}

	file->copy = file->rest = strndup(text, size);
	if (!file->copy)
		return problem_set(why, -ENOMEM, "out of memory");
	file->line_number = 0;
	return 0;
}

void textfile_done(struct textfile *file)
{
	free(TAKE(*file, (struct textfile){}).copy);
}

char *textfile_next(struct textfile *file)
{
	char *line = file->rest, *end = line + strcspn(line, "\r\n");

	if (!*line)
		return NULL;
	file->line_number++;
	file->rest = end + (skip_prefix(end, "\r\n") ? 2 : *end != '\0');
	*end = '\0';

	/* On any line, since files may have been joined. */
	return line + (skip_prefix(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

/* Only at the start of a word, since "it's" quotes nothing; or again at once, as in "a""b". */
static const struct quote *quote_opening(const char *text, char before)
{
	for (const struct quote *quote = quotes; quote < quotes + ARRAY_SIZE(quotes); quote++)
		if (skip_prefix(text, quote->open) &&
		    (strchr(" \t=,;", before) || before == quote->plain))
			return quote;
	return NULL;
}

void textfile_tidy(char *line, const char *comment_marks)
{
	const struct quote *quote = NULL;
	const char *in = line, *rest;
	char *out = line;

	for (char last = ' '; *in; *out++ = last, in = rest) {
		if (quote && (rest = skip_prefix(in, quote->close))) {
			last = TAKE_PTR(quote)->plain;
		} else if (!quote && (quote = quote_opening(in, last))) {
			rest = in + strlen(quote->open);
			last = quote->plain;
		} else if (!quote && (rest = skip_prefix(in, NO_BREAK_SPACE))) {
			last = ' ';
		} else if (!quote && strchr(comment_marks, *in) && strchr(" \t=", last)) {
			break;
		} else {
			rest = in + 1;
			last = *in;
		}
	}
	*out = '\0';
}
