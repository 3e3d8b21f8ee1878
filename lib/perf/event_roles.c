/* SPDX-License-Identifier: MIT */
/* Decides which event of a list has which role, and which pairs make the ratios. */
#include "lib/perf/events.h"

/* The first four roles are in the order of the kernel's generic events. */
static bool fits_role(const struct counted_event *event, enum event_role role)
{
	if (event->stands_for || role == EVENT_ROLE_MEMORY_STALLS)
		return event->stands_for == role;
	return event->encoding.type == PERF_TYPE_HARDWARE &&
	       event->encoding.config[0] == role - EVENT_ROLE_CYCLES;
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
	    event_levels_equal(&events->items[index].encoding, &events->items[like].encoding))
		return 0;
	return is_restricted(events, index) ? 2 : 1;
}

/*
 * Finds two events that count the same privilege levels, since only then does their ratio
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
			    event_levels_equal(&items[i].encoding, &items[j].encoding) &&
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

	assign_best(events, EVENT_ROLE_MEMORY_STALLS, cycles);
}
