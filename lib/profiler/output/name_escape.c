/* SPDX-License-Identifier: MIT */
/* Replaces troublesome characters in names with %XX, and a few C++ phrases with legible forms. */
#include "lib/profiler/output/name_escape.h"

#include <ctype.h>

#include "lib/profiler/output/formats.h"
#include "lib/util/escape.h"

/* These are common in C++, so they stay legible. A longer one comes before its prefix. */
static const struct {
	const char *plain, *escaped;
} phrases[] = {
	{ "(anonymous namespace)", "{anonymous namespace}" },
	{ "operator->", "operator{arrow}" },
	{ "operator++", "operator{increment}" },
	{ "operator+", "operator{plus}" },
};

#define MAX_GROWTH (sizeof("%XX") - 1)

/* flamegraph.pl takes a number after a space for a second count. */
static bool is_number(const char *text)
{
	return text[strspn(text, "0123456789. ")] == '\0' ||
	       (isdigit((unsigned char)text[1 + (text[1] == '.')]) &&
		!text[strspn(text, "0123456789. eE+-")]);
}

/*
 * flamegraph.pl would copy U+FFFE or U+FFFF into XML, which forbids them, and a reader would drop
 * U+FEFF as a byte-order mark.
 */
static bool is_in_special_character(const char *name, const char *at)
{
	for (const char *start = at - min_u64(at - name, 2); start <= at; start++)
		if (skip_prefix(start, "\xef\xbf\xbe") || skip_prefix(start, "\xef\xbf\xbf") ||
		    skip_prefix(start, "\xef\xbb\xbf"))
			return true;
	return false;
}

/* Returns whether a reader would take this part of a name for an escape. */
static bool looks_escaped(const char *at)
{
	for (size_t i = 0; *at == '{' && i < ARRAY_SIZE(phrases); i++)
		if (skip_prefix(at, strchr(phrases[i].escaped, '{')))
			return true;
	return escape_is_code(at);
}

/* Returns whether every escape in a name was put there by escape_leniently(). */
static bool is_only_escaped(const char *name)
{
	CLEANUP(freep) char *raw = name_unescape(name, strlen(name));
	CLEANUP(freep) char *printable = escape_leniently(raw);

	return streq(printable, name);
}

static bool needs_escape(const char *name, const char *at, enum name_escape_context place)
{
	unsigned char c = *at;
	bool first = at == name, last = !at[1];

	if (c < ' ' || c == 0x7f || c == ';' || (c == ' ' && (first || last)))
		return true;
	if (place == NAME_ESCAPE_FOLDED)
		return (c == '#' && (first || at[-1] == ' ')) || (c == '"' && first) ||
		       (c == ' ' && is_number(at)) || (c == '_' && streq(at, FOLDED_KERNEL_MARK)) ||
		       (c > 0x7f && is_in_special_character(name, at));
	if (c > 0x7f)
		return true;
	/* A line with " 1.5: " in it passes for the start of a sample. */
	if (place == NAME_ESCAPE_STACKS_FUNCTION)
		return c == '+' || (c == '>' && !first && at[-1] == '-') || (c == '(' && first) ||
		       (c == ':' && at[1] == ' ');
	if (place == NAME_ESCAPE_STACKS_THREAD)
		return c == ':' || (first && (c == '#' || isdigit(c) || last ||
					      !name[strspn(name, "0123456789./[]")]));
	return c == ' ' || c == '(' || c == ')';
}

/* If a phrase starts at *in, writes its other form to *out and advances both. */
static bool swap_phrase(const char **in, char **out, bool to_plain)
{
	if (!strchr("({o", **in))
		return false;

	for (size_t i = 0; i < ARRAY_SIZE(phrases); i++) {
		const char *rest =
			skip_prefix(*in, to_plain ? phrases[i].escaped : phrases[i].plain);

		if (rest) {
			const char *other = to_plain ? phrases[i].plain : phrases[i].escaped;

			*out = mempcpy(*out, other, strlen(other));
			*in = rest;
			return true;
		}
	}
	return false;
}

char *name_escape(struct arena *arena, const char *name, enum name_escape_context place)
{
	CLEANUP(freep) char *escaped = xmalloc(MAX_GROWTH * strlen(name) + 1);
	bool keeps_escapes = place == NAME_ESCAPE_FOLDED && is_only_escaped(name);
	char *out = escaped;

	for (const char *in = name; *in;) {
		if (place == NAME_ESCAPE_STACKS_FUNCTION && swap_phrase(&in, &out, false))
			continue;
		if (needs_escape(name, in, place) || (!keeps_escapes && looks_escaped(in)))
			out += snprintf(out, sizeof("%XX"), "%%%02X", (unsigned char)*in);
		else if (*in == ' ' && place == NAME_ESCAPE_STACKS_THREAD)
			*out++ = '_';
		else
			*out++ = *in;
		in++;
	}
	*out = '\0';
	return arena_strdup(arena, escaped);
}

char *name_unescape(const char *text, size_t length)
{
	char *name = xstrndup(text, length), *out = name;

	/* No escape is shorter than what it stands for, so this can work in place. */
	for (const char *in = name; *in;)
		if (!swap_phrase(&in, &out, true))
			*out++ = *in++;
	*out = '\0';
	return escape_undo(name);
}
