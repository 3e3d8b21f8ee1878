/* SPDX-License-Identifier: MIT */
/* Compares names by edit distance, ignoring letter case and separators. */
#include "lib/util/suggestion.h"

#include <ctype.h>

/* No known name is this long, so any letters after these are ignored. */
#define MAX_LETTERS 47
/* A shorter text is a substring of too many names to suggest one. */
#define MIN_PART_LETTERS 3

struct suggestion_letters {
	char text[MAX_LETTERS + 1];
	size_t n;
};

/* Returns the next letter in lower case and moves past it, or returns 0 at the end. */
static char take_letter(const char **name)
{
	while (**name == '-' || **name == '_' || **name == ' ')
		(*name)++;
	if (!**name)
		return '\0';
	return (char)tolower((unsigned char)*(*name)++);
}

bool suggestion_name_matches(const char *typed, const char *name)
{
	for (char letter; (letter = take_letter(&typed)) == take_letter(&name);)
		if (!letter)
			return true;
	return false;
}

static struct suggestion_letters letters_of(const char *name)
{
	struct suggestion_letters letters = {};

	while (letters.n < MAX_LETTERS && (letters.text[letters.n] = take_letter(&name)))
		letters.n++;
	return letters;
}

/* Returns the Levenshtein distance, where a swap of neighbouring letters is one edit. */
static size_t distance_between(const struct suggestion_letters *a,
			       const struct suggestion_letters *b)
{
	uint8_t steps[MAX_LETTERS + 1][MAX_LETTERS + 1] = {};

	for (size_t i = 0; i <= a->n; i++)
		for (size_t j = 0; j <= b->n; j++) {
			size_t best = i + j;

			if (i > 0 && j > 0)
				best = min_u64(min_u64(steps[i - 1][j], steps[i][j - 1]) + 1,
					       steps[i - 1][j - 1] +
						       (a->text[i - 1] != b->text[j - 1]));
			if (i > 1 && j > 1 && a->text[i - 1] == b->text[j - 2] &&
			    a->text[i - 2] == b->text[j - 1])
				best = min_u64(best, steps[i - 2][j - 2] + 1);
			steps[i][j] = best;
		}
	return steps[a->n][b->n];
}

static bool is_part_of(const struct suggestion_letters *part,
		       const struct suggestion_letters *whole)
{
	return part->n >= MIN_PART_LETTERS && strstr(whole->text, part->text);
}

void suggestion_consider(struct suggestion *nearest, const char *name)
{
	struct suggestion_letters typed = letters_of(nearest->typed), known = letters_of(name);
	size_t distance = distance_between(&typed, &known);
	bool is_likely = distance <= (known.n + 1) / 3 || is_part_of(&typed, &known) ||
			 is_part_of(&known, &typed);

	if (!nearest->name || is_likely > nearest->is_likely ||
	    (is_likely == nearest->is_likely && distance < nearest->distance))
		*nearest = (struct suggestion){ nearest->typed, name, distance, is_likely };
}

static struct suggestion_text hint_with(const struct suggestion *nearest, const char *prefix)
{
	struct suggestion_text hint = {};

	if (nearest->is_likely)
		snprintf(hint.text, sizeof(hint.text), "; did you mean \"%s%s\"?", prefix,
			 nearest->name);
	return hint;
}

struct suggestion_text suggestion_hint(const struct suggestion *nearest)
{
	return hint_with(nearest, "");
}

struct suggestion_text suggestion_option_hint(const char *word, const struct option *options)
{
	char name[MAX_LETTERS + 1];
	struct suggestion nearest = { name };

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word, "="), word);
	for (; options->name; options++)
		suggestion_consider(&nearest, options->name);
	return hint_with(&nearest, "--");
}
