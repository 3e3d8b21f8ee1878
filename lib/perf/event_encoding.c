/* SPDX-License-Identifier: MIT */
/* Parses one event in perf's syntax, and asks libpfm4 and sysfs what its parts mean. */
#include "lib/perf/event_encoding.h"

#include <ctype.h>
#include <linux/perf_event.h>

#include "lib/perf/event_pfm.h"
#include "lib/perf/event_sysfs.h"

#define LEVELS (EVENT_EXCLUDE_USER | EVENT_EXCLUDE_KERNEL | EVENT_EXCLUDE_HYPERVISOR)
#define MODES (EVENT_EXCLUDE_HOST | EVENT_EXCLUDE_GUEST)

#define ASK_PERF \
	"For a name that only perf knows, write the cpu/.../ that \"perf list --details\" shows"

/* An event while it is being parsed. */
struct event_parser {
	const char *root, *name;
	struct problem *why;
	struct event_sysfs_pmu pmu; /* zeroed unless the event is of a PMU in sysfs */
	struct event_encoding encoding;
};

#define refuse(parser, format, ...) \
	problem_set((parser)->why, -EINVAL, "\"%s\": " format, (parser)->name, ##__VA_ARGS__)

static const struct event_modifier {
	char letter;
	unsigned excludes, includes; /* all of a kind, except for those that are asked for */
	const char *refusal;
} modifiers[] = {
	{ 'u', LEVELS, EVENT_EXCLUDE_USER },
	{ 'k', LEVELS, EVENT_EXCLUDE_KERNEL },
	{ 'h', LEVELS, EVENT_EXCLUDE_HYPERVISOR },
	{ 'G', MODES, EVENT_EXCLUDE_GUEST },
	{ 'H', MODES, EVENT_EXCLUDE_HOST },
	{ 'I', EVENT_EXCLUDE_IDLE },
	/* These only tell perf how to open or read the event. */
	{ 'W' },
	{ 'X' },
	{ 'b' },
	{ 'p', .refusal = "is for sampling" },
	{ 'P', .refusal = "is for sampling" },
	{ 'R', .refusal = "is for sampling" },
	{ 'S', .refusal = "is for sampling" },
	{ 'D', .refusal = "would take a counter from other programs for good" },
	{ 'e', .refusal = "would keep all other events off the PMU" },
};

/* Terms of perf's own that mean nothing here. */
static const char perf_only_terms[] =
	"freq time call-graph stack-size max-stack branch_type nr inherit no-inherit "
	"overwrite no-overwrite percore aux-output aux-action aux-sample-size metric-id cpu";

/* What perf works out by itself, and where a snapshot has it. */
static const char *const tool_events[][2] = {
	{ "duration_time", "window_ns" },
	{ "user_time", "usage.cpu_user_ns" },
	{ "system_time", "usage.cpu_system_ns" },
};

/* These are in the order of the kernel's numbers. */
static const char *const caches[] = {
	"L1-dcache l1-d l1d L1-data",
	"L1-icache l1-i l1i L1-instruction",
	"LLC L2",
	"dTLB d-tlb Data-TLB",
	"iTLB i-tlb Instruction-TLB",
	"branch bpu btb bpc",
	"node",
};
static const char *const cache_operations[] = {
	"load loads read",
	"store stores write",
	"prefetch prefetches speculative-read speculative-load",
};
static const char *const cache_results[] = { "refs reference ops access", "misses miss" };

/* Software events that libpfm4 may lack, from PERF_COUNT_SW_ALIGNMENT_FAULTS on. */
static const char *const late_software_events[] = {
	"alignment-faults", "emulation-faults", "dummy", "bpf-output", "cgroup-switches",
};

/*
 * Finds the list that has the word at *cursor, and moves past that word and a dash after it.
 * Returns the list's index, or -1.
 */
static int take_word(const char **cursor, const char *const *lists, size_t n)
{
	for (size_t i = 0; i < n; i++)
		for (const char *word = lists[i]; *word; word += strspn(word, " ")) {
			size_t length = strcspn(word, " ");

			if (strncasecmp(*cursor, word, length) == 0 &&
			    strchr("-", (*cursor)[length])) {
				*cursor += length + ((*cursor)[length] == '-');
				return (int)i;
			}
			word += length;
		}
	return -1;
}

static int find_word(const char *word, const char *const *lists, size_t n)
{
	int index = take_word(&word, lists, n);

	return *word ? -1 : index;
}

/* Parses a name such as "LLC-load-misses", whose last two parts are optional and in any order. */
static bool encode_cache_event(const char *name, struct event_encoding *ret)
{
	int cache = take_word(&name, caches, ARRAY_SIZE(caches));
	int result = take_word(&name, cache_results, ARRAY_SIZE(cache_results));
	int operation = take_word(&name, cache_operations, ARRAY_SIZE(cache_operations));

	if (result < 0)
		result = take_word(&name, cache_results, ARRAY_SIZE(cache_results));
	if (cache < 0 || *name)
		return false;
	ret->type = PERF_TYPE_HW_CACHE;
	ret->config[0] = cache | (operation > 0 ? operation << 8 : 0) | (result > 0 ? 1 << 16 : 0);
	return true;
}

static bool parse_number(const char *text, int base, uint64_t *ret)
{
	char *end;

	errno = 0;
	*ret = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : base);
	return isxdigit((unsigned char)*text) && !*end && errno == 0;
}

/* Parses a code such as "r412e". */
static bool parse_raw(const char *name, uint64_t *ret)
{
	uint64_t code;

	if (tolower((unsigned char)*name) != 'r' || !parse_number(name + 1, 16, &code))
		return false;
	*ret = code;
	return true;
}

static int use_pmu(struct event_parser *parser)
{
	if (parser->pmu.kind == EVENT_SYSFS_UNCORE)
		return problem_set(parser->why, -EINVAL, "remove \"%s\": " EVENT_IS_UNCORE,
				   parser->name);

	parser->encoding.other_pmu =
		parser->pmu.kind == EVENT_SYSFS_OTHER && parser->pmu.type >= PERF_TYPE_MAX;
	parser->encoding.type = parser->pmu.type;
	return 0;
}

static int set_label(struct event_parser *parser, const char *value)
{
	size_t length = strlen(value);

	if (length >= 2 && value[0] == '\'' && value[length - 1] == '\'') {
		value++;
		length -= 2;
	}
	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)value[i]) && !strchr("_-.:,=", value[i]))
			length = 0;
	if (length == 0 || length >= sizeof(parser->encoding.label))
		return refuse(parser,
			      "a name has 1 to %zu letters, digits and characters of _-.:,=",
			      sizeof(parser->encoding.label) - 1);
	*(char *)mempcpy(parser->encoding.label, value, length) = '\0';
	return 0;
}

static int set_number(struct event_parser *parser, const char *term, const char *value)
{
	CLEANUP(freep) char *choices = NULL;
	uint64_t number = 1;
	int r;

	if (value && !parse_number(value, 10, &number))
		return refuse(parser, "give %s a number, such as 60 or 0x3c", term);

	r = event_sysfs_set_term(&parser->pmu, term, number, parser->encoding.config);
	if (r == -ERANGE)
		return refuse(parser, "%s is too large for %s", value, term);
	if (r == -EOPNOTSUPP || (r == -ENOENT && !parser->pmu.folder[0]))
		return refuse(parser, "remove %s, which cannot be set here", term);
	if (r == -ENOENT)
		return refuse(parser, "the PMU has no %s; it has %s. " ASK_PERF, term,
			      choices = event_sysfs_choices(parser->root, &parser->pmu));
	return 0;
}

/* Cuts off the next term. A comma within quotes ends none. */
static char *take_term(char **cursor)
{
	char *term = *cursor, *end = term;

	for (bool quoted = false; *end && (quoted || *end != ','); end++)
		quoted ^= *end == '\'';
	*cursor = end + (*end != '\0');
	*end = '\0';
	return term + strspn(term, " \t");
}

static int apply_alias(struct event_parser *parser, char *terms)
{
	int r = 0;

	while (r == 0 && *terms) {
		char *value = take_term(&terms), *term = strsep(&value, "=");

		r = set_number(parser, term, value);
	}
	return r;
}

/* Applies a term that names an event. Returns 0, -ENOENT if it names none, or -EINVAL and why. */
static int apply_event_term(struct event_parser *parser, const char *name)
{
	const struct event_sysfs_pmu *pmu = &parser->pmu;
	struct event_encoding *encoding = &parser->encoding, known = {};
	CLEANUP(freep) char *alias = event_sysfs_alias(pmu, name);
	bool is_core = pmu->kind == EVENT_SYSFS_CORE || pmu->kind == EVENT_SYSFS_CORE_KIND;
	bool is_known = is_core && (event_pfm_encode(name, &(struct problem){}, &known) == 0 ||
				    encode_cache_event(name, &known));

	if (parse_raw(name, &encoding->config[0]))
		return 0;

	/* The generic encoding comes before the alias of that name, since it can have a role. */
	if (is_known && (known.type == PERF_TYPE_HARDWARE || known.type == PERF_TYPE_HW_CACHE)) {
		encoding->type = known.type;
		encoding->config[0] = known.config[0];
		if (pmu->kind == EVENT_SYSFS_CORE_KIND)
			encoding->config[0] |= (uint64_t)pmu->type << EVENT_PMU_TYPE_SHIFT;
		return 0;
	}
	if (alias)
		return apply_alias(parser, alias);
	if (!is_known || known.foreign || known.type != pmu->type)
		return -ENOENT;
	for (size_t i = 0; i < ARRAY_SIZE(known.config); i++)
		encoding->config[i] |= known.config[i];
	return 0;
}

static int apply_term(struct event_parser *parser, char *value)
{
	const char *term = strsep(&value, "=");
	int r = -ENOENT;

	if (strcasecmp(term, "name") == 0)
		return set_label(parser, value ?: "");
	/* "perf list --details" shows a period, which counting does not use. */
	if (strcasecmp(term, "period") == 0)
		return 0;
	if (find_word(term, (const char *const[]){ perf_only_terms }, 1) == 0)
		return refuse(parser, "remove %s, which is for sampling or for perf's own output",
			      term);

	if (!value || strcasecmp(term, "event") == 0)
		r = apply_event_term(parser, value ?: term);
	if (r != -ENOENT)
		return r;
	return parser->encoding.foreign ? 0 : set_number(parser, term, value);
}

/* Encodes a name without terms or modifiers. Returns 0, -ENOENT if it is unknown, or -EINVAL. */
static int encode_name(struct event_parser *parser, const char *name)
{
	struct event_encoding *encoding = &parser->encoding, of_pfm;
	int r = event_pfm_encode(name, parser->why, &of_pfm);
	int late = find_word(name, late_software_events, ARRAY_SIZE(late_software_events));
	long id;

	if (r == -EINVAL)
		return r;
	if (r == 0 && !of_pfm.foreign) {
		*encoding = of_pfm;
	} else if (parse_raw(name, &encoding->config[0])) {
		encoding->type = PERF_TYPE_RAW;
	} else if (late >= 0) {
		encoding->type = PERF_TYPE_SOFTWARE;
		encoding->config[0] = PERF_COUNT_SW_ALIGNMENT_FAULTS + late;
	} else if (event_sysfs_find_pmu(parser->root, "*", name, &parser->pmu)) {
		return use_pmu(parser) ?: apply_event_term(parser, name);
	} else if (!strpbrk(name, "*?[") &&
		   (id = event_sysfs_tracepoints(parser->root, name, NULL)) >= 0) {
		encoding->type = PERF_TYPE_TRACEPOINT;
		encoding->config[0] = id;
	} else if (!encode_cache_event(name, encoding)) {
		if (r == 0)
			*encoding = of_pfm;
		return r;
	}
	return 0;
}

/* Encodes what stands before the terms: a PMU, or else an event. */
static int encode_head(struct event_parser *parser, const char *head)
{
	CLEANUP(freep) char *choices = NULL;
	int r;

	if (event_sysfs_find_pmu(parser->root, head, NULL, &parser->pmu))
		return use_pmu(parser);

	/* One file may serve a fleet, so the PMU of another CPU is no mistake. */
	if (strcasecmp(head, "cpu") == 0 || strncasecmp(head, "cpu_", 4) == 0 ||
	    strncasecmp(head, "armv", 4) == 0) {
		parser->pmu.kind = EVENT_SYSFS_CORE;
		parser->encoding.type = PERF_TYPE_RAW;
		parser->encoding.foreign = true;
		return 0;
	}

	r = encode_name(parser, head);
	if (r == 0 && parser->encoding.type == PERF_TYPE_RAW && !parser->pmu.folder[0])
		event_sysfs_find_pmu(parser->root, "cpu", NULL, &parser->pmu);
	if (r == -ENOENT)
		return refuse(parser, "there is no event or PMU %s; the PMUs here are %s", head,
			      choices = event_sysfs_choices(parser->root, NULL));
	return r;
}

static const struct event_modifier *find_modifier(char letter)
{
	for (size_t i = 0; i < ARRAY_SIZE(modifiers); i++)
		if (modifiers[i].letter == letter)
			return &modifiers[i];
	return NULL;
}

static bool are_modifiers(const char *letters)
{
	while (find_modifier(*letters))
		letters++;
	return !*letters;
}

static int apply_modifiers(struct event_parser *parser, const char *letters)
{
	unsigned excludes = 0, includes = 0;

	for (; *letters; letters++) {
		const struct event_modifier *modifier = find_modifier(*letters);

		if (!modifier)
			return refuse(parser, "%s is no modifier; use u, k, h, G, H or I", letters);
		if (modifier->refusal)
			return refuse(parser, "remove the modifier %c: it %s", *letters,
				      modifier->refusal);
		excludes |= modifier->excludes;
		includes |= modifier->includes;
	}
	parser->encoding.excludes = (parser->encoding.excludes | excludes) & ~includes;
	return 0;
}

/* Parses NAME, NAME:MODIFIERS, or HEAD/TERMS/MODIFIERS. */
static int parse(struct event_parser *parser)
{
	CLEANUP(freep) char *copy = xstrdup(parser->name);
	char *rest = copy, *head = strsep(&rest, "/"), *terms = strsep(&rest, "/");
	char *colon = strrchr(head, ':');
	int r;

	if (!terms) {
		if (!colon || !are_modifiers(colon + 1))
			return encode_name(parser, head);
		*colon = '\0';
		return encode_name(parser, head) ?: apply_modifiers(parser, colon + 1);
	}

	if (!rest)
		return refuse(parser, "end the terms with a slash, as in cpu/event=0x3c,umask=0/");
	for (r = encode_head(parser, head); r == 0 && *terms;)
		r = apply_term(parser, take_term(&terms));
	/* A generic event needs nothing from sysfs. */
	if (parser->encoding.type != PERF_TYPE_RAW && strcasecmp(head, "cpu") == 0)
		parser->encoding.foreign = false;
	return r ?: apply_modifiers(parser, rest + (*rest == ':'));
}

static int explain_unknown(const struct event_parser *parser)
{
	const char *name = parser->name;
	bool needs_tracefs = event_sysfs_tracepoints(parser->root, name, NULL) == -ENODEV;

	for (size_t i = 0; i < ARRAY_SIZE(tool_events); i++)
		if (strcasecmp(name, tool_events[i][0]) == 0)
			return refuse(parser, "remove it, since every snapshot has it as %s",
				      tool_events[i][1]);
	return problem_set(
		parser->why, -EINVAL,
		"cannot encode \"%s\" (%s); use a generic name such as cycles, branch-misses or "
		"page-faults:u. " ASK_PERF "%s",
		name, parser->why->text,
		needs_tracefs ? ". A tracepoint needs tracefs, readable at /sys/kernel/tracing" :
				"");
}

static bool counts_nothing(const struct event_encoding *encoding)
{
	return (encoding->excludes & EVENT_EXCLUDE_USER) &&
	       (encoding->excludes & EVENT_EXCLUDE_KERNEL);
}

int event_encode_at(const char *root, const char *name, struct problem *why,
		    struct event_encoding *ret)
{
	struct event_parser parser = { root, name, why };
	struct event_encoding whole;
	int r;

	if (skip_prefix(name, "mem:"))
		return refuse(&parser, "remove it, since an address belongs to a single process");

	/* Where the two read a name differently, as with ":e", libpfm4 has the first word. */
	if (!strchr(name, '/') && event_pfm_encode(name, why, &whole) == 0 && !whole.foreign &&
	    !counts_nothing(&whole)) {
		*ret = whole;
		return 0;
	}

	/* An event of another model is the last choice, since sysfs may know the name for this one.
	 */
	r = parse(&parser);
	if (r < 0 && !strchr(name, '/') &&
	    event_pfm_encode(name, &(struct problem){}, &whole) == 0) {
		parser.encoding = whole;
		r = 0;
	}
	if (r < 0)
		return r == -ENOENT ? explain_unknown(&parser) : r;
	if (counts_nothing(&parser.encoding))
		return problem_set(why, -EINVAL, "\"%s\" would count nothing; add :u or :k", name);
	*ret = parser.encoding;
	return 0;
}

int event_encode(const char *name, struct problem *why, struct event_encoding *ret)
{
	return event_encode_at("", name, why, ret);
}

struct problem event_encoding_format(const struct event_encoding *encoding)
{
	/* These are in the order of the flags. */
	static const char *const excluded[] = { "user", "kernel", "hv", "host", "guest", "idle" };
	struct problem text;

	problem_format(&text, "type=%u,config=0x%jx", encoding->type,
		       (uintmax_t)encoding->config[0]);
	for (size_t i = 1; i < ARRAY_SIZE(encoding->config); i++)
		if (encoding->config[i])
			problem_format(&text, "%s,config%zu=0x%jx", text.text, i,
				       (uintmax_t)encoding->config[i]);
	for (size_t i = 0; i < ARRAY_SIZE(excluded); i++)
		if (encoding->excludes & BIT(i))
			problem_format(&text, "%s,exclude_%s=1", text.text, excluded[i]);
	return text;
}
