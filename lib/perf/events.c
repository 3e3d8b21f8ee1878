/* SPDX-License-Identifier: MIT */
/* Builds the list of events with their groups, and adapts events to each kind of core. */
#include "lib/perf/events.h"

#include "lib/perf/event_split.h"
#include "lib/perf/event_sysfs.h"

/* The default events. Their names and order are the same on every CPU. */
static const struct event_default {
	const char *name;
	enum event_role role; /* if the CPU's model decides what it is */
	bool optional;
} defaults[] = {
	{ "cycles" },
	{ "instructions" },
	{ "cache-references", EVENT_ROLE_CACHE_REFERENCES, .optional = true },
	{ "cache-misses", EVENT_ROLE_CACHE_MISSES },
	{ "context-switches" },
	{ "page-faults" },
	{ "memory-stalls", EVENT_ROLE_MEMORY_STALLS, .optional = true },
};

/* A list while it is being built. */
struct event_builder {
	const char *root;
	struct problem *why;
	struct event_list *events;
	int group; /* that of the braces that are open, or -1 */
};

bool event_is_hardware(const struct counted_event *event)
{
	return event->encoding.type != PERF_TYPE_SOFTWARE &&
	       event->encoding.type != PERF_TYPE_TRACEPOINT && !event->encoding.other_pmu;
}

/* Returns the modifiers, with their colon, if the text is this word with or without any. */
static const char *modifiers_after(const char *text, const char *word)
{
	size_t length = strlen(word);

	return strncasecmp(text, word, length) == 0 && strchr(":", text[length]) ? text + length :
										   NULL;
}

static const struct cpu_event *cpu_event_of(const struct cpu_events *cpu, enum event_role role)
{
	return role == EVENT_ROLE_CACHE_REFERENCES ? &cpu->references :
	       role == EVENT_ROLE_CACHE_MISSES	   ? &cpu->misses :
	       role == EVENT_ROLE_MEMORY_STALLS	   ? &cpu->stalls :
						     NULL;
}

/* Returns what one of the kernel's generic events counts, where that needs saying. */
static const char *generic_meaning(const struct cpu_events *cpu,
				   const struct event_encoding *encoding)
{
	const char *const meanings[] = {
		[PERF_COUNT_HW_CPU_CYCLES] = "cycles in which the CPU was not halted",
		[PERF_COUNT_HW_INSTRUCTIONS] = "instructions that were retired",
		[PERF_COUNT_HW_CACHE_REFERENCES] = cpu->generic_references,
		[PERF_COUNT_HW_CACHE_MISSES] = cpu->generic_misses,
	};

	return encoding->type == PERF_TYPE_HARDWARE && encoding->config[0] < ARRAY_SIZE(meanings) ?
		       meanings[encoding->config[0]] :
		       NULL;
}

bool event_is_generic_cache(const struct event_list *list, const struct counted_event *event)
{
	return !list->cpu.generic_is_last_level && event->encoding.type == PERF_TYPE_HARDWARE &&
	       (event->encoding.config[0] == PERF_COUNT_HW_CACHE_REFERENCES ||
		event->encoding.config[0] == PERF_COUNT_HW_CACHE_MISSES);
}

/* Adds an event under its name. It is encoded from `spelling`, which may be the same. */
static struct counted_event *add_event(struct event_builder *builder, const char *name,
				       const char *spelling)
{
	struct event_list *events = builder->events;
	struct counted_event *event = &events->items[events->n];

	if (events->n == MAX_EVENTS) {
		problem_format(builder->why, "\"%s\" is one too many: the limit is %d events", name,
			       MAX_EVENTS);
		return NULL;
	}
	if (event_encode_at(builder->root, spelling, builder->why, &event->encoding) < 0)
		return NULL;

	event->name = xstrdup(event->encoding.label[0] ? event->encoding.label : name);
	event->meaning = generic_meaning(&events->cpu, &event->encoding);
	event->in_braces = builder->group >= 0;
	event->group = event->in_braces ? builder->group : (int)events->n;
	for (size_t i = 0; i < ARRAY_SIZE(defaults); i++)
		if (strcasecmp(event->encoding.label, defaults[i].name) == 0)
			event->stands_for = defaults[i].role;
	events->n++;
	return event;
}

/* Adds one of the default events, as the table of CPUs has it. */
static struct counted_event *add_default(struct event_builder *builder,
					 const struct event_default *which, const char *modifiers)
{
	const struct cpu_event *own = cpu_event_of(&builder->events->cpu, which->role);
	CLEANUP(freep) char *name = xasprintf("%s%s", which->name, modifiers), *raw = NULL;
	struct counted_event *event;

	if (own && (own->code || which->role == EVENT_ROLE_MEMORY_STALLS))
		raw = xasprintf("r%jx%s", (uintmax_t)own->code, modifiers);
	event = add_event(builder, name, raw ?: name);
	if (event && raw) {
		event->stands_for = which->role;
		event->meaning = own->meaning;
		event->encoding.foreign = !own->code;
	}
	return event;
}

static int add_defaults(struct event_builder *builder, const char *modifiers)
{
	for (size_t i = 0; i < ARRAY_SIZE(defaults); i++) {
		struct counted_event *event;

		if (defaults[i].role == EVENT_ROLE_MEMORY_STALLS &&
		    !builder->events->cpu.stalls.code)
			continue;
		event = add_default(builder, &defaults[i], modifiers);
		if (!event)
			return -EINVAL;
		event->optional = defaults[i].optional;
	}
	return 0;
}

/* Adds the tracepoints that fit a glob, which may have modifiers. */
static int add_tracepoints(struct event_builder *builder, const char *text)
{
	const char *modifiers = strchrnul(strchr(text, ':') + 1, ':');
	CLEANUP(freep) char *glob = xstrndup(text, modifiers - text);
	CLEANUP(strv_done) struct strv names = {};

	if (event_sysfs_tracepoints(builder->root, glob, &names) < 0)
		return add_event(builder, text, text) ? 0 : -EINVAL;
	for (size_t i = 0; i < names.n; i++) {
		CLEANUP(freep) char *name = xasprintf("%s%s", names.items[i], modifiers);

		if (!add_event(builder, name, name))
			return -EINVAL;
	}
	return 0;
}

static int add_word(struct event_builder *builder, const char *text)
{
	const struct event_default *stalls = &defaults[ARRAY_SIZE(defaults) - 1];
	const char *modifiers;

	if ((modifiers = modifiers_after(text, DEFAULT_EVENTS)))
		return add_defaults(builder, modifiers);
	if ((modifiers = modifiers_after(text, stalls->name)))
		return add_default(builder, stalls, modifiers) ? 0 : -EINVAL;
	if (strchr(text, ':') && strpbrk(text, "*?["))
		return add_tracepoints(builder, text);
	return add_event(builder, text, text) ? 0 : -EINVAL;
}

static int add_list(struct event_builder *builder, const char *list)
{
	CLEANUP(event_split_done) struct event_split item = {};
	int r;

	while ((r = event_split_next(&list, builder->why, &item)) > 0) {
		builder->group = item.is_group ? (int)builder->events->n : -1;
		for (size_t i = 0; i < item.events.n; i++)
			if (add_word(builder, item.events.items[i]) < 0)
				return -EINVAL;
	}
	return r;
}

static void group_together(struct event_list *events, struct event_ratio ratio)
{
	if (ratio.dividend >= 0 && !events->items[ratio.dividend].in_braces &&
	    !events->items[ratio.divisor].in_braces)
		events->items[ratio.divisor].group = events->items[ratio.dividend].group;
}

/*
 * A hardware group counts entirely or not at all, so without braces groups are as small as the
 * ratios allow. Other events always count. Software events share a group, so that one read gives
 * them all.
 */
static void form_groups(struct event_list *events)
{
	group_together(events, events->cpi);
	group_together(events, events->miss_ratio);
	for (int i = 0; i < (int)events->n; i++)
		if (!event_is_hardware(&events->items[i]))
			events->items[i].group =
				MAX_EVENTS + (event_list_software(events) & BIT(i) ? 0 : 1 + i);
}

int event_list_init_at(const char *root, const struct strv *lists, struct problem *why,
		       struct event_list *ret)
{
	CLEANUP(event_list_done) struct event_list events = { .cpu = cpu_events_find(root) };
	struct event_builder builder = { root, why, &events };

	for (size_t i = 0; i < lists->n; i++) {
		strv_add(&events.lists, lists->items[i]);
		if (add_list(&builder, lists->items[i]) < 0)
			return -EINVAL;
	}
	event_list_assign_roles(&events);
	form_groups(&events);

	*ret = TAKE(events, (struct event_list){});
	return 0;
}

int event_list_init(const struct strv *lists, struct problem *why, struct event_list *ret)
{
	return event_list_init_at("", lists, why, ret);
}

void event_list_done(struct event_list *events)
{
	while (events->n > 0)
		free(events->items[--events->n].name);
	strv_done(&events->lists);
}

static const struct cpu_pmu *pmu_of_cpu(const struct cpu_pmus *pmus, int cpu)
{
	for (size_t i = 0; i < pmus->n; i++)
		if (cpu_mask_has(&pmus->items[i].cpus, cpu))
			return &pmus->items[i];
	return NULL;
}

/* Returns the kind of core that a raw code is meant for, or NULL if it is not a core's event. */
static const struct cpu_pmu *pmu_of_type(const struct cpu_pmus *pmus, uint32_t type)
{
	for (size_t i = 0; i < pmus->n; i++)
		if (pmus->items[i].type == type)
			return &pmus->items[i];

	/* On Arm no PMU has the raw type, and libpfm4 encodes for the first CPU's model. */
	return type == PERF_TYPE_RAW ? pmu_of_cpu(pmus, 0) : NULL;
}

static int adapt_to_core(const struct cpu_pmus *pmus, int cpu, bool name_pmu,
			 struct perf_event_attr *attr)
{
	const struct cpu_pmu *own = pmu_of_cpu(pmus, cpu), *meant = pmu_of_type(pmus, attr->type);

	if (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE) {
		uint32_t only_on = attr->config >> EVENT_PMU_TYPE_SHIFT;

		if (only_on && (!own || own->type != only_on))
			return -EOPNOTSUPP;
		attr->config = (uint32_t)attr->config;
		if (own && name_pmu)
			attr->config |= (uint64_t)own->type << EVENT_PMU_TYPE_SHIFT;
	} else if (meant || attr->type == PERF_TYPE_RAW) {
		if (!own || own != meant)
			return -EOPNOTSUPP;
		attr->type = own->type;
	}
	return 0;
}

int event_attr(const struct counted_event *event, const struct cpu_pmus *pmus, int cpu,
	       bool name_pmu, struct perf_event_attr *ret)
{
	const struct event_encoding *encoding = &event->encoding;
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = encoding->type,
		.config = encoding->config[0],
		.config1 = encoding->config[1],
		.config2 = encoding->config[2],
		.exclude_user = !!(encoding->excludes & EVENT_EXCLUDE_USER),
		.exclude_kernel = !!(encoding->excludes & EVENT_EXCLUDE_KERNEL),
		.exclude_hv = !!(encoding->excludes & EVENT_EXCLUDE_HYPERVISOR),
		.exclude_host = !!(encoding->excludes & EVENT_EXCLUDE_HOST),
		.exclude_guest = !!(encoding->excludes & EVENT_EXCLUDE_GUEST),
		.exclude_idle = !!(encoding->excludes & EVENT_EXCLUDE_IDLE),
	};

	/* While any event counts in guests, KVM cannot create one with a mediated PMU. */
	if (pmus->mediated && event_is_hardware(event)) {
		if (attr.exclude_host)
			return -EOPNOTSUPP;
		attr.exclude_guest = true;
	}

	if (encoding->foreign || (pmus->n > 1 && adapt_to_core(pmus, cpu, name_pmu, &attr) < 0))
		return -EOPNOTSUPP;

	*ret = attr;
	return 0;
}

event_mask event_list_software(const struct event_list *list)
{
	event_mask mask = 0;

	for (size_t i = 0; i < list->n; i++)
		if (list->items[i].encoding.type == PERF_TYPE_SOFTWARE)
			mask |= BIT(i);
	return mask;
}

event_mask event_list_clocks(const struct event_list *list)
{
	event_mask mask = 0;

	for (size_t i = 0; i < list->n; i++)
		if (list->items[i].encoding.config[0] <= PERF_COUNT_SW_TASK_CLOCK)
			mask |= BIT(i);
	return mask & event_list_software(list);
}

event_mask event_list_hardware(const struct event_list *list)
{
	event_mask mask = 0;

	for (size_t i = 0; i < list->n; i++)
		if (event_is_hardware(&list->items[i]))
			mask |= BIT(i);
	return mask;
}
