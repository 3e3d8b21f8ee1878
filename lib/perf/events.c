/* SPDX-License-Identifier: MIT */
/* Decides each event's role and group, and adapts events to each kind of core. */
#include "lib/perf/events.h"

#include <assert.h>

#include "lib/util/alloc.h"

/* A generic event names a PMU in the upper half of its config. */
#define PMU_TYPE_SHIFT 32

/* The roles are in the order of the kernel's first four generic events. */
static bool fits_role(const struct counted_event *event, enum event_role role)
{
	return event->encoding.type == PERF_TYPE_HARDWARE &&
	       event->encoding.config[0] == role - EVENT_ROLE_CYCLES;
}

bool event_is_hardware(const struct counted_event *event)
{
	return event->encoding.type != PERF_TYPE_SOFTWARE &&
	       event->encoding.type != PERF_TYPE_TRACEPOINT;
}

/* Returns whether an event counts only some privilege levels, as cycles:u does. */
static bool is_restricted(const struct event_list *events, int index)
{
	return events->items[index].encoding.excludes & ~EVENT_EXCLUDE_HYPERVISOR;
}

/* Lower is better: the privilege levels of the event `like`, if it is not -1; then all levels. */
static int rank(const struct event_list *events, int index, int like)
{
	if (like >= 0 &&
	    events->items[index].encoding.excludes == events->items[like].encoding.excludes)
		return 0;
	return is_restricted(events, index) ? 2 : 1;
}

/*
 * Finds two generic events that count the same privilege levels, since only then does their ratio
 * mean anything. The first pair of the best rank wins.
 */
static struct event_ratio find_ratio(const struct event_list *events, enum event_role dividend,
				     enum event_role divisor, int like)
{
	const struct counted_event *items = events->items;
	struct event_ratio best = { -1, -1 };

	for (int i = 0; i < (int)events->n; i++)
		for (int j = 0; j < (int)events->n; j++)
			if (fits_role(&items[i], dividend) && fits_role(&items[j], divisor) &&
			    items[i].encoding.excludes == items[j].encoding.excludes &&
			    (best.dividend < 0 ||
			     rank(events, i, like) < rank(events, best.dividend, like)))
				best = (struct event_ratio){ i, j };
	return best;
}

/* Gives a role to the best event that fits it, and returns its index, or -1 if there is none. */
static int assign_best(struct event_list *events, enum event_role role, int like)
{
	int best = find_ratio(events, role, role, like).dividend;

	if (best >= 0)
		events->items[best].role = role;
	return best;
}

/* The two events of a ratio both have roles only if they match, so that anyone may divide them. */
void event_list_assign_roles(struct event_list *events)
{
	int cycles, instructions, misses;

	events->cpi = find_ratio(events, EVENT_ROLE_CYCLES, EVENT_ROLE_INSTRUCTIONS, -1);
	cycles = assign_best(events, EVENT_ROLE_CYCLES, events->cpi.dividend);
	instructions = assign_best(events, EVENT_ROLE_INSTRUCTIONS, events->cpi.divisor);
	if (events->cpi.dividend < 0 && cycles >= 0 && instructions >= 0) {
		bool keeps_cycles = rank(events, cycles, -1) <= rank(events, instructions, -1);

		events->items[keeps_cycles ? instructions : cycles].role = EVENT_ROLE_NONE;
	}

	/* The detector reads the misses, so they suit the instructions and never the references. */
	events->misses_per_instruction =
		find_ratio(events, EVENT_ROLE_CACHE_MISSES, EVENT_ROLE_INSTRUCTIONS, instructions);
	misses = assign_best(events, EVENT_ROLE_CACHE_MISSES,
			     events->misses_per_instruction.dividend);
	events->miss_ratio =
		find_ratio(events, EVENT_ROLE_CACHE_MISSES, EVENT_ROLE_CACHE_REFERENCES, misses);
	if (events->miss_ratio.dividend == misses)
		assign_best(events, EVENT_ROLE_CACHE_REFERENCES, misses);
}

static void group_together(struct event_list *events, struct event_ratio ratio)
{
	if (ratio.dividend >= 0)
		events->items[ratio.divisor].group = events->items[ratio.dividend].group;
}

/*
 * A hardware group counts entirely or not at all, so groups are as small as the ratios allow.
 * Software events always count, and share a group so that one read gives them all.
 */
static void form_groups(struct event_list *events)
{
	for (int i = 0, software = -1; i < (int)events->n; i++) {
		struct counted_event *event = &events->items[i];

		if (event->encoding.type == PERF_TYPE_SOFTWARE && software < 0)
			software = i;
		event->group = event->encoding.type == PERF_TYPE_SOFTWARE ? software : i;
	}
	group_together(events, events->cpi);
	group_together(events, events->miss_ratio);
}

int event_list_init(const struct strv *names, struct problem *why, struct event_list *ret)
{
	CLEANUP(event_list_done) struct event_list events = {};

	assert(names->n <= MAX_EVENTS);
	for (size_t i = 0; i < names->n; i++) {
		struct counted_event *event = &events.items[events.n++];
		int r = event_encode(names->items[i], why, &event->encoding);

		if (r < 0)
			return r;
		event->name = xstrdup(names->items[i]);
	}
	event_list_assign_roles(&events);
	form_groups(&events);

	*ret = TAKE(events, (struct event_list){});
	return 0;
}

void event_list_done(struct event_list *events)
{
	while (events->n > 0)
		free(events->items[--events->n].name);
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
		if (own && name_pmu)
			attr->config |= (uint64_t)own->type << PMU_TYPE_SHIFT;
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
	};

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
