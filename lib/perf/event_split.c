/* SPDX-License-Identifier: MIT */
/* Finds the events and groups in a list, as perf does. Spaces may stand in for its commas. */
#include "lib/perf/event_split.h"

#define SEPARATORS ", \t"

/* Returns the length of the word at the start of text. Nothing between two slashes ends it. */
static size_t word_length(const char *text)
{
	const char *end = text;

	for (bool in_terms = false; *end && (in_terms || !strchr(SEPARATORS "{}", *end)); end++)
		in_terms ^= *end == '/';
	return end - text;
}

static char *take_word(const char **cursor)
{
	size_t length = word_length(*cursor);

	*cursor += length;
	return xstrndup(*cursor - length, length);
}

/* An event has one run of modifiers, so a group's join those that the event has. */
static char *with_modifiers(const char *event, const char *modifiers)
{
	const char *colon = strrchr(event, ':');
	bool joins = strchr(event, '/') || (colon && !colon[1 + strspn(colon + 1, "ukhGH")]);

	return xasprintf("%s%s%s", event, joins || !*modifiers ? "" : ":", modifiers);
}

int event_split_next(const char **cursor, struct problem *why, struct event_split *item)
{
	const char *start = *cursor + strspn(*cursor, SEPARATORS);
	const char *text = start + word_length(start);
	CLEANUP(freep) char *modifiers = NULL;

	event_split_done(item);
	if (!*start)
		return 0;
	if (*text != '{' && *text != '}') {
		strv_push(&item->events, xstrndup(start, text - start));
		*cursor = text;
		return 1;
	}

	/* A group's own name, which comes before the brace, is of no use here. */
	item->is_group = *text == '{';
	for (text += item->is_group; word_length(text += strspn(text, SEPARATORS)) > 0;)
		strv_push(&item->events, take_word(&text));
	if (*text != '}' || item->events.n == 0)
		return problem_set(why, -EINVAL,
				   "\"%s\": write a group as {cycles,instructions}, with no group "
				   "inside it",
				   *cursor);

	text++;
	if (*text == ':' && text++)
		modifiers = take_word(&text);
	for (size_t i = 0; modifiers && i < item->events.n; i++)
		free(TAKE(item->events.items[i], with_modifiers(item->events.items[i], modifiers)));
	*cursor = text;
	return 1;
}

void event_split_done(struct event_split *item)
{
	strv_done(&item->events);
	item->is_group = false;
}
