/* SPDX-License-Identifier: MIT */
/*
 * A thread's name comes first and may hold anything. So a header is read from its time or its event
 * backwards, and the name is what remains.
 */
#include "lib/profiler/output/stacks_line.h"

#include "lib/util/parse.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define MAX_ADDRESS_DIGITS 16
/* perf pads a period to this width, and an id to less. */
#define PERIOD_WIDTH 10

static const char *end_of(struct stacks_span span)
{
	return span.start + span.length;
}

static struct stacks_span word_at(const char *text)
{
	text += strspn(text, BLANKS);
	return (struct stacks_span){ text, strcspn(text, BLANKS) };
}

/* Moves `end` back over any of these characters, but not past `start`. */
static const char *back_over(const char *start, const char *end, const char *characters)
{
	while (end > start && strchr(characters, end[-1]))
		end--;
	return end;
}

static struct stacks_span word_before(const char *line, const char *end)
{
	const char *start = end = back_over(line, end, BLANKS);

	while (start > line && !strchr(BLANKS, start[-1]))
		start--;
	return (struct stacks_span){ start, end - start };
}

static bool is_made_of(struct stacks_span word, const char *characters)
{
	return word.length > 0 && strspn(word.start, characters) >= word.length;
}

static bool is_label(struct stacks_span word)
{
	return word.length > 1 && end_of(word)[-1] == ':';
}

static bool is_time(struct stacks_span word)
{
	return is_label(word) && strspn(word.start, DIGITS ".") == word.length - 1 &&
	       memchr(word.start, '.', word.length);
}

static bool is_cpu(struct stacks_span word)
{
	return *word.start == '[' && is_made_of(word, "[]-" DIGITS);
}

static bool is_ids(struct stacks_span word)
{
	return is_made_of(word, DIGITS "/-");
}

static bool take_period(struct stacks_span word, struct stacks_header *header)
{
	header->has_period =
		is_made_of(word, DIGITS) && parse_digits(&word.start, &header->period) == 0;
	return header->has_period;
}

/* Returns the time, or else the event, or else an empty word at the end. */
static struct stacks_span find_anchor(const char *line)
{
	struct stacks_span word = word_at(line), before = { line }, event = {};

	for (; word.length > 0; before = word, word = word_at(end_of(word))) {
		struct stacks_span next = word_at(end_of(word));

		if (is_time(word) &&
		    (next.length == 0 || is_label(next) || is_made_of(next, HEX_DIGITS) ||
		     skip_prefix(next.start, "PERF_")))
			return word;
		if (!event.start && is_label(word) &&
		    (is_ids(before) || is_cpu(before) || !*next.start))
			event = word;
	}
	return event.start ? event : word;
}

/* Returns where the fields that stand between the thread's name and the time begin. */
static const char *back_over_ids(const char *line, const char *end)
{
	struct stacks_span word = word_before(line, end), before = word_before(line, word.start);

	/* The field "misc" has letters for the mode of the CPU. */
	if (is_made_of(word, "KUHGgMESp") && (is_cpu(before) || is_ids(before)))
		word = before;
	if (is_cpu(word)) {
		end = word.start;
		word = word_before(line, end);
	}
	return is_ids(word) ? word.start : end;
}

struct stacks_header stacks_line_header(const char *line, bool lacks_periods)
{
	struct stacks_span anchor = find_anchor(line), word = anchor;
	struct stacks_header header = { .has_time = is_time(anchor) };
	const char *end = anchor.start;

	if (header.has_time) {
		word = word_at(end_of(anchor));
		if (take_period(word, &header))
			word = word_at(end_of(word));
	} else {
		struct stacks_span last = word_before(line, end),
				   before = word_before(line, last.start);

		if ((end_of(last) - end_of(before) >= PERIOD_WIDTH || is_cpu(before) ||
		     (is_ids(before) && !lacks_periods)) &&
		    take_period(last, &header))
			end = last.start;
	}
	if (is_label(word))
		header.event = (struct stacks_span){ word.start, word.length - 1 };
	header.rest = is_label(word) ? end_of(word) : word.start;
	header.is_record = header.has_time ? skip_prefix(word.start, "PERF_RECORD_") :
					     strstr(line, "PERF_RECORD_");
	header.is_certain = anchor.length > 0 || header.is_record;

	header.thread.start = word_at(line).start;
	end = back_over(line, back_over_ids(line, end), BLANKS);
	header.thread.length = end > header.thread.start ? end - header.thread.start : 0;
	return header;
}

/* Returns the parenthesis that the text's last character closes, or NULL. */
static const char *find_opening(const char *start, const char *end)
{
	int depth = 0;

	if (end == start || end[-1] != ')')
		return NULL;
	while (end-- > start)
		if ((depth += (*end == ')') - (*end == '(')) == 0)
			return end;
	return NULL;
}

bool stacks_line_frame(const char *text, struct stacks_frame *ret)
{
	struct stacks_span address = word_at(text);
	const char *name = word_at(end_of(address)).start, *end = strchr(name, '\0');
	const char *opening = find_opening(name, end), *offset;
	struct stacks_frame frame = {};

	if (!is_made_of(address, HEX_DIGITS) || address.length > MAX_ADDRESS_DIGITS)
		return false;
	frame.address = strtoull(address.start, NULL, 16);

	/* A list of arguments has no blank before it. */
	if (opening && strchr(BLANKS, opening[-1])) {
		frame.is_inlined = streq(opening, "(inlined)");
		frame.binary = (struct stacks_span){ opening + 1, end - opening - 2 };
		end = back_over(name, opening, BLANKS);
	}
	offset = back_over(name, end, HEX_DIGITS);
	if (offset - name > 3 && skip_prefix(offset - 3, "+0x"))
		end = offset - 3;
	frame.function = (struct stacks_span){ name, end - name };

	*ret = frame;
	return true;
}

/* perf pads the address with at least two blanks. What comes before it varies with the event. */
bool stacks_line_last_frame(const struct stacks_header *header, struct stacks_frame *ret)
{
	const char *last = header->rest;

	for (const char *gap = last; (gap = strstr(gap, "  ")); gap = word_at(gap).start)
		if (is_made_of(word_at(gap), HEX_DIGITS))
			last = gap;
	return stacks_line_frame(last, ret) && ret->function.length + ret->binary.length > 0;
}
