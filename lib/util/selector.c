/* SPDX-License-Identifier: MIT */
/* Decides from a selector's form in which ways it can match, and tries those in order. */
#include "lib/util/selector.h"

#include <fnmatch.h>

#include "lib/util/alloc.h"
#include "lib/util/escape.h"

/* Shorter words that happen to be hexadecimal, such as "db", are more likely mistyped names. */
#define MIN_PREFIX_DIGITS 4
/* This many are a whole id, so one whose container has gone costs no search. */
#define WHOLE_ID_DIGITS 64

/* systemd writes "\x2d" in names, which an escaping backslash would never match. */
bool selector_path_fits_glob(const char *path, const char *glob)
{
	return fnmatch(glob, path, FNM_PATHNAME | FNM_NOESCAPE) == 0;
}

size_t selector_pod_length(const char *name)
{
	const char *first = name ? strchr(name, '/') : NULL;
	const char *second = first && first > name ? strchr(first + 1, '/') : NULL;

	return second && second > first + 1 && !strchr(second + 1, '/') ? (size_t)(second - name) :
									  0;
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
	if (text && !is_glob && !strstr(text, word))
		return false;
	while (text && !fits(text, word, is_glob))
		if ((text = strchr(text, '/')))
			text++;
	return text;
}

/* Takes NAMESPACE/POD and POD, and pod/POD as `kubectl get -o name` prints it. */
static bool is_in_pod(const char *name, const char *word, bool is_glob)
{
	const char *bare = skip_prefix(word, "pod/");
	CLEANUP(freep) char *pod = NULL;

	if (!name || (!is_glob && !strstr(name, bare ?: word)) || selector_pod_length(name) == 0)
		return false;
	pod = xstrndup(name, selector_pod_length(name));
	return ends_in(pod, word, is_glob) || (bare && fits(basename(pod), bare, is_glob));
}

static bool matches(enum selector_way way, const struct selector_subject *it, const char *word,
		    bool is_glob)
{
	switch (way) {
	case SELECTOR_CGROUP:
		return is(it->cgroup, word);
	case SELECTOR_ID:
		return streq(it->id, word);
	case SELECTOR_NAME:
		return is(it->name, word);
	case SELECTOR_LABEL:
		return is(it->label, word);
	case SELECTOR_CGROUP_GLOB:
		return selector_path_fits_glob(it->cgroup ?: "", word);
	case SELECTOR_GLOB:
		/* A nested one's name is OWNER//NAME, which a glob must be meant for. */
		if (it->nested)
			return strstr(word, "//") && fits(it->name, word, true);
		return fits(it->name, word, true) || fits(it->id, word, true);
	case SELECTOR_ID_PREFIX:
		return *it->id == *word && skip_prefix(it->id, word);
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
		return BIT(SELECTOR_ID) | BIT(SELECTOR_NAME) | (is_glob ? BIT(SELECTOR_GLOB) : 0) |
		       BIT(SELECTOR_SHORT_NAME);
	return BIT(SELECTOR_ID) | BIT(SELECTOR_NAME) |
	       (digits < WHOLE_ID_DIGITS ? BIT(SELECTOR_ID_PREFIX) | BIT(SELECTOR_SHORT_NAME) : 0);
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
	unsigned ways;

	*selector = (struct selector){
		.is_glob = strpbrk(text, "*?["),
		.spellings = { text, strchr(typed, '%') ? cut_last_slashes(escape(typed)) : NULL },
		.skipped = runtime_length(text),
	};
	if (text[0] == '/') {
		ways = BIT(SELECTOR_CGROUP) | (selector->is_glob ? BIT(SELECTOR_CGROUP_GLOB) : 0);
	} else if (equals) {
		ways = BIT(SELECTOR_LABEL);
		selector->label_key = xstrndup(text, equals - text);
		selector->skipped = equals + 1 - text;
	} else {
		ways = ways_of_word(text + selector->skipped, selector->is_glob);
		if (selector->skipped > 0)
			ways &= BIT(SELECTOR_ID) | BIT(SELECTOR_ID_PREFIX);
	}
	selector->ways_left = selector->spellings[1] ? ways | ways << SELECTOR_N_WAYS : ways;
}

void selector_done(struct selector *selector)
{
	free(selector->label_key);
	free(selector->spellings[0]);
	free(selector->spellings[1]);
	*selector = (struct selector){};
}

bool selector_next_way(struct selector *selector)
{
	unsigned next;

	if (selector->first_id || selector->ways_left == 0)
		return false;
	next = __builtin_ctz(selector->ways_left);
	selector->ways_left &= ~BIT(next);
	selector->way = next % SELECTOR_N_WAYS;
	selector->word = selector->spellings[next / SELECTOR_N_WAYS] + selector->skipped;
	return true;
}

bool selector_offer(struct selector *selector, const struct selector_subject *subject)
{
	if (!matches(selector->way, subject, selector->word, selector->is_glob))
		return false;
	selector->first_id = selector->first_id ?: subject->id;
	selector->is_ambiguous |=
		selector->way == SELECTOR_ID_PREFIX && !streq(selector->first_id, subject->id);
	return true;
}

int selector_result(const struct selector *selector)
{
	return !selector->first_id ? -ENOENT : selector->is_ambiguous ? -ENOTUNIQ : 0;
}
