/* SPDX-License-Identifier: MIT */
/* Validates UTF-8, and percent-encodes whatever is not printable. */
#include "lib/util/escape.h"

#include "lib/util/alloc.h"

/* Returns whether a character breaks the line or changes the direction of the text. */
static bool is_layout_control(uint32_t code)
{
	return code == 0x061c || code == 0x200e || code == 0x200f ||
	       (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* Returns the length of the printable character at text, or 0 if there is none. */
static size_t printable_length(const unsigned char *text)
{
	/* The smallest code for each length. For two bytes, it also leaves out the C1 controls. */
	static const uint32_t smallest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
	size_t length;
	uint32_t code;

	if (text[0] < 0x80)
		return text[0] >= 0x20 && text[0] != 0x7f;
	if (text[0] < 0xc0 || text[0] >= 0xf8)
		return 0;

	length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	code = text[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return is_layout_control(code) ? 0 : length;
}

static char *escape_with(const char *text, bool keep_percent)
{
	CLEANUP(freep) char *escaped = xmalloc(3 * strlen(text) + 1);
	const unsigned char *in = (const unsigned char *)text;
	char *out = escaped;

	while (*in) {
		size_t length = *in == '%' ? keep_percent : printable_length(in);

		if (length > 0) {
			out = mempcpy(out, in, length);
			in += length;
		} else {
			out += snprintf(out, sizeof("%XX"), "%%%02X", *in++);
		}
	}
	return xstrndup(escaped, out - escaped);
}

char *escape(const char *raw)
{
	return escape_with(raw, false);
}

char *escape_leniently(const char *text)
{
	return escape_with(text, true);
}

bool escape_is_code(const char *text)
{
	return text[0] == '%' && strspn(text + 1, "0123456789ABCDEF") >= 2 &&
	       !skip_prefix(text, "%00");
}

char *escape_undo(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		if (escape_is_code(in)) {
			*out++ = (char)strtoul((char[]){ in[1], in[2], '\0' }, NULL, 16);
			in += 2;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return text;
}

void escape_write_xml(const char *text, FILE *stream)
{
	while (*text) {
		size_t length = strcspn(text, "<>&\"\xef");

		fwrite_unlocked(text, 1, length, stream);
		text += length;
		/* XML forbids U+FFFE and U+FFFF. */
		if (skip_prefix(text, "\xef\xbf\xbe") || skip_prefix(text, "\xef\xbf\xbf")) {
			fprintf(stream, "%%EF%%BF%%%02X", (unsigned char)text[2]);
			text += 3;
		} else if (*text == '\xef') {
			fputc_unlocked(*text++, stream);
		} else if (*text) {
			fprintf(stream, "&#%d;", *text++);
		}
	}
}
