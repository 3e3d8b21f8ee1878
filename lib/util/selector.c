/* SPDX-License-Identifier: MIT */
/* Decides from a selector's form in which ways it can match, and ranks containers by those. */
#include "lib/util/selector.h"

#include <fnmatch.h>

#include "lib/util/alloc.h"
#include "lib/util/escape.h"

/* Shorter words that happen to be hexadecimal, such as "db", are more likely mistyped names. */
#define MIN_PREFIX_DIGITS 4
/* This many are a whole id, so one whose container has gone costs no search. */
#define WHOLE_ID_DIGITS 64

/*
 * The best first. Otherwise a container could be named after another's id. The short names are one
 * way, so that calling a container after another's pod or job does not hide that one.
 */
enum selector_way {
	BY_CGROUP,
	BY_ID,
	BY_NAME,
	BY_LABEL,
	BY_CGROUP_GLOB,
	BY_GLOB,
	BY_ID_PREFIX,
	BY_SHORT_NAME,
	N_WAYS,
};

#define EXACT_WAYS (BIT(BY_CGROUP) | BIT(BY_ID) | BIT(BY_NAME))
/* A rank is a way, plus N_WAYS for the second spelling. */
#define NO_RANK (2 * N_WAYS)

/* systemd writes "\x2d" in names, which an escaping backslash would never match. */
bool selector_path_fits_glob(const char *path, const char *glob)
{
	return fnmatch(glob, path, FNM_PATHNAME | FNM_NOESCAPE) == 0;
}

size_t selector_pod_length(const char *name)
{
	const char *first = name ? strchr(name, '/') : NULL;
	const char *second = first && first > name ? strchr(first + 1, '/') : NULL;

	return second && !strchr(second + 1, '/') ? (size_t)(second - name) : 0;
}

bool selector_is_same_pod(const char *a, const char *b)
{
	size_t length = selector_pod_length(a);

	return length > 0 && b && strncmp(a, b, length + 1) == 0;
}

bool selector_is_sandbox(const char *name)
{
	size_t length = selector_pod_length(name);

	return length > 0 && streq(name + length + 1, SELECTOR_SANDBOX);
}

static bool is(const char *text, const char *word)
{
	return text && streq(text, word);
}

static bool fits(const char *text, const char *word, bool is_glob)
{
	return text && (is_glob ? fnmatch(word, text, FNM_NOESCAPE) == 0 : streq(text, word));
}

/* Tries the whole text, and what follows each slash. */
static bool ends_in(const char *text, const char *word, bool is_glob)
{
	while (text && !fits(text, word, is_glob))
		if ((text = strchr(text, '/')))
			text++;
	return text;
}

/* Takes NAMESPACE/POD and POD, and pod/POD as `kubectl get -o name` prints it. */
static bool is_in_pod(const char *name, const char *word, bool is_glob)
{
	size_t length = selector_pod_length(name);
	const char *bare = skip_prefix(word, "pod/");
	CLEANUP(freep) char *pod = NULL;

	if (length == 0 || (!is_glob && !strstr(name, bare ?: word)))
		return false;
	pod = xstrndup(name, length);
	return ends_in(pod, word, is_glob) || (bare && fits(basename(pod), bare, is_glob));
}

static bool matches(enum selector_way way, const struct selector_subject *it, const char *word,
		    bool is_glob)
{
	switch (way) {
	case BY_CGROUP:
		return is(it->cgroup, word);
	case BY_ID:
		return streq(it->id, word);
	case BY_NAME:
		return is(it->name, word);
	case BY_LABEL:
		return is(it->label, word);
	case BY_CGROUP_GLOB:
		return selector_path_fits_glob(it->cgroup ?: "", word);
	case BY_GLOB:
		return fits(it->name, word, true) || (!it->nested && fits(it->id, word, true));
	case BY_ID_PREFIX:
		return skip_prefix(it->id, word);
	default:
		return !it->nested &&
		       (ends_in(it->name ?: it->id, word, is_glob) ||
			ends_in(it->job, word, is_glob) || is_in_pod(it->name, word, is_glob));
	}
}

/* Returns the length of the RUNTIME:// with which Kubernetes begins an id, or 0. */
static size_t runtime_length(const char *text)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz-");
	const char *id = skip_prefix(text + length, "://");

	/* A path is the id of a nested container, which Kubernetes did not start. */
	return length > 0 && id && *id != '/' ? (size_t)(id - text) : 0;
}

static unsigned ways_of_word(const char *word, bool is_glob)
{
	size_t digits = strspn(word, "0123456789abcdef");

	if (word[digits] || digits < MIN_PREFIX_DIGITS)
		return BIT(BY_ID) | BIT(BY_NAME) | (is_glob ? BIT(BY_GLOB) : 0) |
		       BIT(BY_SHORT_NAME);
	return BIT(BY_ID) | BIT(BY_NAME) |
	       (digits < WHOLE_ID_DIGITS ? BIT(BY_ID_PREFIX) | BIT(BY_SHORT_NAME) : 0);
}

/* A shell's completion leaves a slash after a folder. */
static char *cut_last_slashes(char *text)
{
	for (size_t n = strlen(text); n > 1 && text[0] == '/' && text[n - 1] == '/';)
		text[--n] = '\0';
	return text;
}

void selector_init(struct selector *selector, const char *typed)
{
	char *text = cut_last_slashes(escape_leniently(typed));
	const char *equals = strchr(text, '=');

	*selector = (struct selector){
		.is_glob = strpbrk(text, "*?["),
		.spellings = { text, strchr(typed, '%') ? cut_last_slashes(escape(typed)) : NULL },
		.skipped = runtime_length(text),
		.best_rank = NO_RANK,
	};
	if (text[0] == '/') {
		selector->ways = BIT(BY_CGROUP) | (selector->is_glob ? BIT(BY_CGROUP_GLOB) : 0);
	} else if (equals) {
		selector->ways = BIT(BY_LABEL);
		selector->label_key = xstrndup(text, equals - text);
		selector->skipped = equals + 1 - text;
	} else {
		selector->ways = ways_of_word(text + selector->skipped, selector->is_glob);
		if (selector->skipped > 0)
			selector->ways &= BIT(BY_ID) | BIT(BY_ID_PREFIX);
	}
	selector->word = text + selector->skipped;
}

void selector_done(struct selector *selector)
{
	free(selector->label_key);
	free(selector->spellings[0]);
	free(selector->spellings[1]);
	*selector = (struct selector){};
}

/* Takes a bit for each rank to try. */
static enum selector_match offer(struct selector *selector, const struct selector_subject *subject,
				 unsigned ranks)
{
	for (ranks &= BIT(selector->best_rank + 1) - 1; ranks; ranks &= ranks - 1) {
		unsigned rank = __builtin_ctz(ranks), way = rank % N_WAYS;

		if (!matches(way, subject, selector->spellings[rank / N_WAYS] + selector->skipped,
			     selector->is_glob))
			continue;
		if (TAKE(selector->best_rank, rank) == rank) {
			selector->is_ambiguous |=
				way == BY_ID_PREFIX && !streq(selector->best_id, subject->id);
			return SELECTOR_EQUAL;
		}
		selector->best_id = subject->id;
		selector->is_ambiguous = false;
		return SELECTOR_BETTER;
	}
	return SELECTOR_WORSE;
}

static unsigned all_ranks(const struct selector *selector)
{
	return selector->ways | (selector->spellings[1] ? selector->ways << N_WAYS : 0);
}

enum selector_match selector_offer(struct selector *selector,
				   const struct selector_subject *subject)
{
	return offer(selector, subject, all_ranks(selector));
}

enum selector_match selector_offer_exact(struct selector *selector,
					 const struct selector_subject *subject)
{
	return offer(selector, subject, selector->ways & EXACT_WAYS);
}

bool selector_needs_all(const struct selector *selector)
{
	return selector->best_rank == NO_RANK && (all_ranks(selector) & ~EXACT_WAYS);
}

int selector_result(const struct selector *selector)
{
	return selector->best_rank == NO_RANK ? -ENOENT : selector->is_ambiguous ? -ENOTUNIQ : 0;
}
