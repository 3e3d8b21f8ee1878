/* SPDX-License-Identifier: MIT */
/* Looks for the first line that can only be part of a profile, and judges those before it. */
#include "lib/profiler/output/survey.h"

#include "lib/profiler/output/input.h"
#include "lib/profiler/output/stacks_line.h"

/* What is known of the lines before that one. Numbers count from 1, and are 0 for none. */
struct survey_start {
	size_t last, before_last; /* of those that are neither blank nor comments */
	bool first_stands_apart;
	size_t last_title; /* of those that are no folded stack of just a thread */
	bool follows_blank;
	bool last_is_header; /* with a thread and an event */
};

static bool is_first_frame(const char *line)
{
	struct stacks_frame frame;

	return stacks_line_frame(line, &frame) &&
	       (*line == '\t' ||
		(!stacks_line_header(line, false).is_certain &&
		 (frame.binary.length > 0 || (*line == ' ' && frame.function.length > 0 &&
					      !strchr("0123456789[", *frame.function.start)))));
}

static bool is_surely_header(const struct stacks_header *header)
{
	return header->has_time || header->is_record || (header->is_certain && header->has_period);
}

static void decide(const char *line, size_t number, struct survey_start *start, struct survey *ret)
{
	size_t length = folded_stack_length(line);
	struct stacks_header header = stacks_line_header(line, false);

	/* With a wrong count, it is for the reader to name the line. */
	if (memchr(line, ';', length) || (strchr(line, ';') && !strstr(line, "; ") &&
					  !header.is_certain && !is_first_frame(line))) {
		/* "Run 2" is a title, and no stack, if a blank line follows it. */
		*ret = (struct survey){ SURVEY_FOLDED,
					start->last_title ?: start->first_stands_apart };
	} else if (is_first_frame(line)) {
		bool has_header = start->last > 0 && !start->follows_blank;

		*ret = (struct survey){ SURVEY_STACKS,
					has_header ? start->before_last : start->last,
					{ .lacks_headers = !has_header,
					  .has_bare_headers = has_header } };
	} else if (is_surely_header(&header)) {
		start->last_is_header = true;
		*ret = (struct survey){ SURVEY_STACKS, start->last };
	} else {
		line += strspn(line, " \t");
		if (length == 0 || memchr(line, ' ', folded_stack_length(line)))
			start->last_title = number;
		start->before_last = TAKE(start->last, number);
		start->last_is_header = header.is_certain && header.thread.length > 0;
		ret->format = SURVEY_NO_PROFILE;
	}
}

struct survey survey_text(char *text)
{
	struct survey_start start = {};
	struct survey survey = {};
	size_t number = 0;

	for (char *line; survey.format != SURVEY_FOLDED && (line = strsep(&text, "\n"));) {
		struct stacks_header header;

		number++;
		line = profile_input_trim(line);
		if (!line)
			continue;
		start.first_stands_apart |= !*line && start.last == 1;
		if (*line && survey.format != SURVEY_STACKS)
			decide(line, number, &start, &survey);
		start.follows_blank = !*line;

		if (survey.format != SURVEY_STACKS || strchr("\t |", *line) || !text)
			continue;
		header = stacks_line_header(line, false);

		/* The start was cut off within a sample, as tail does it. */
		if (is_surely_header(&header) && !TAKE(start.last_is_header, true))
			survey = (struct survey){ SURVEY_STACKS, number - 1 };
		survey.layout.lacks_periods |= !header.has_period && !header.is_record;
	}
	if (survey.format == SURVEY_NO_PROFILE && start.last_title < start.last)
		return (struct survey){ SURVEY_FOLDED, start.last_title };
	return survey;
}
