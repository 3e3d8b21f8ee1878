/* SPDX-License-Identifier: MIT */
#include "lib/profiler/output/spelling.h"

#include <ctype.h>

#include "lib/profiler/output/formats.h"
#include "lib/util/escape.h"

/* What is common in C++ stays legible. All else becomes %XX. Longer ones come first. */
static const struct {
	const char *real, *spelled;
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
	return text[strspn(text, "0123456789. ")] == '\0';
}

/* flamegraph.pl would copy U+FFFE or U+FFFF into XML, which forbids them. */
static bool is_in_noncharacter(const char *name, const char *at)
{
	for (const char *start = at - min_u64(at - name, 2); start <= at; start++)
		if (skip_prefix(start, "\xef\xbf\xbe") || skip_prefix(start, "\xef\xbf\xbf"))
			return true;
	return false;
}

/* Only in capitals, which leaves Go's names as they are: "gopkg.in/yaml%2ev2.Marshal". */
static bool is_escape(const char *text)
{
	return text[0] == '%' && strspn(text + 1, "0123456789ABCDEF") >= 2 &&
	       !skip_prefix(text, "%00");
}

/* Whether unspell() would take this part of a name for a spelling. */
static bool looks_spelled(const char *at)
{
	for (size_t i = 0; *at == '{' && i < ARRAY_SIZE(phrases); i++)
		if (skip_prefix(at, strchr(phrases[i].spelled, '{')))
			return true;
	return is_escape(at);
}

/* Whether all that looks spelled in a name is what making it printable put there. */
static bool is_only_escaped(const char *name)
{
	CLEANUP(freep) char *raw = unspell(name, strlen(name));
	CLEANUP(freep) char *printable = raw ? escape_leniently(raw) : NULL;

	return printable && streq(printable, name);
}

static bool is_awkward(const char *name, const char *at, enum spelling place)
{
	unsigned char c = *at;
	bool first = at == name, last = !at[1];

	if (c < ' ' || c == 0x7f || c == ';' || (c == ' ' && (first || last)))
		return true;
	if (place == SPELL_FOLDED)
		return (c == '#' && first) || (c == ' ' && is_number(at)) ||
		       (c == '_' && streq(at, FOLDED_KERNEL_MARK)) ||
		       (c > 0x7f && is_in_noncharacter(name, at));
	if (c > 0x7f)
		return true;
	/* A line with " 1.5: " in it passes for the start of a sample. */
	if (place == SPELL_STACKS_FUNCTION)
		return c == '+' || (c == '>' && !first && at[-1] == '-') || (c == '(' && first) ||
		       (c == ':' && at[1] == ' ');
	if (place == SPELL_STACKS_THREAD)
		return c == ':' || (first && (c == '#' || isdigit(c) || last ||
					      !name[strspn(name, "0123456789./[]")]));
	return c == ' ' || c == '(' || c == ')';
}

/* If a phrase starts at *in, copies its other spelling and moves both cursors. */
static bool swap_phrase(const char **in, char **out, bool to_real)
{
	if (!strchr("({o", **in))
		return false;

	for (size_t i = 0; i < ARRAY_SIZE(phrases); i++) {
		const char *rest = skip_prefix(*in, to_real ? phrases[i].spelled : phrases[i].real);

		if (rest) {
			*out = stpcpy(*out, to_real ? phrases[i].real : phrases[i].spelled);
			*in = rest;
			return true;
		}
	}
	return false;
}

char *spell(struct arena *arena, const char *name, enum spelling place)
{
	CLEANUP(freep) char *spelled = malloc(MAX_GROWTH * strlen(name) + 1);
	bool keeps_escapes = place == SPELL_FOLDED && is_only_escaped(name);
	char *out = spelled;

	if (!spelled)
		return NULL;

	for (const char *in = name; *in;) {
		if (place == SPELL_STACKS_FUNCTION && swap_phrase(&in, &out, false))
			continue;
		if (is_awkward(name, in, place) || (!keeps_escapes && looks_spelled(in)))
			out += snprintf(out, sizeof("%XX"), "%%%02X", (unsigned char)*in);
		else if (*in == ' ' && place == SPELL_STACKS_THREAD)
			*out++ = '_';
		else
			*out++ = *in;
		in++;
	}
	*out = '\0';
	return arena_strdup(arena, spelled);
}

char *unspell(const char *text, size_t length)
{
	CLEANUP(freep) char *spelled = strndup(text, length);
	char *name = spelled ? malloc(length + 1) : NULL, *out = name;

	if (!name)
		return NULL;

	for (const char *in = spelled; *in;) {
		if (is_escape(in)) {
			*out++ = (char)strtoul((char[]){ in[1], in[2], '\0' }, NULL, 16);
			in += MAX_GROWTH;
		} else if (!swap_phrase(&in, &out, true)) {
			*out++ = *in++;
		}
	}
	*out = '\0';
	return name;
}
