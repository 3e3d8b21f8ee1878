/* SPDX-License-Identifier: MIT */
/* Pairs the containers of two snapshots, and subtracts each total that Growth has a field for. */
#include "client/cgperf/archive/usage_growth.h"

#include "client/cgperf/archive/moment.h"
#include "lib/util/parse.h"
#include "proto/reflect.h"

/* Below this, a container's files are seldom read for the history. */
#define SELDOM_STORED_CPUS 0.001

/* The daemon stores a snapshot this often, so within this time one comes to be a window old. */
#define MAX_WAIT_NS SEGMENT_PERIOD_NS

struct growth_pairing {
	const Cgperf__V1__Snapshot *now, *earlier;
	const Cgperf__V1__Container **by_identity; /* the earlier ones */
	bool is_stored;
	struct arena *arena;
};

void usage_growth_start_find(struct usage_growth_start *start, const char *socket, uint64_t at_ns)
{
	start->playback.catalog = &start->catalog;
	if (catalog_init(&start->catalog, socket) == 0 &&
	    moment_find(&start->playback, at_ns, SEGMENT_PERIOD_NS) == 0)
		start->snapshot = playback_snapshot(&start->playback, &start->arena);
	start->is_stored = start->snapshot;
}

/* Once counting has started over, two snapshots may be of different boots. */
static bool comes_before(const Cgperf__V1__Snapshot *earlier, const Cgperf__V1__Snapshot *now)
{
	return earlier && earlier->monotonic_ns < now->monotonic_ns &&
	       snapshot_host(earlier)->since_ns == snapshot_host(now)->since_ns;
}

uint64_t usage_growth_start_choose(struct usage_growth_start *start, const char *socket,
				   const Cgperf__V1__Snapshot *live, uint64_t asked_ns,
				   bool may_wait)
{
	uint64_t window_ns = min_u64(asked_ns, snapshot_host(live)->window_ns), age_ns = 0;

	/* Stored totals are rounded, which would show in a short window. */
	if (!may_wait || asked_ns >= MAX_WAIT_NS || window_ns < asked_ns)
		usage_growth_start_find(start, socket,
					saturating_sub(live->time_ns, window_ns + window_ns / 10));
	if (comes_before(start->snapshot, live))
		age_ns = live->monotonic_ns - start->snapshot->monotonic_ns;
	if (!may_wait || (age_ns > 0 && usage_growth_fits(age_ns, window_ns)))
		return 0;

	if (age_ns == 0 || age_ns > window_ns) {
		start->snapshot = live;
		start->is_stored = false;
		age_ns = 0;
	}
	return min_u64(window_ns - age_ns, MAX_WAIT_NS);
}

void usage_growth_wait(uint64_t wait_ns)
{
	if (wait_ns > NS_PER_S && isatty(STDERR_FILENO))
		cli_notice("measuring for %s", format_duration(wait_ns).text);
	usleep((useconds_t)(wait_ns / NS_PER_US));
}

void usage_growth_start_done(struct usage_growth_start *start)
{
	arena_done(&start->arena);
	playback_done(&start->playback);
	catalog_done(&start->catalog);
}

static const Cgperf__V1__Container *find_earlier(const struct growth_pairing *pairing,
						 const Cgperf__V1__Container *container)
{
	const Cgperf__V1__Container **found;

	if (container == pairing->now->host)
		return snapshot_host(pairing->earlier);
	found = bsearch(&container, pairing->by_identity, pairing->earlier->n_containers,
			sizeof(void *), snapshot_compare_identity);
	return found ? *found : &snapshot_no_container;
}

/*
 * Two kinds of total grow while a container does not run: its ancestors' throttling, and the bytes
 * that the kernel writes back for it. If it runs now, the bytes are taken to be of now.
 */
static bool may_be_stale(const Cgperf__V1__Container *stored, const Cgperf__V1__Container *now,
			 const char *field)
{
	if (!stored->id || !stored->has_cpus || stored->cpus >= SELDOM_STORED_CPUS)
		return false;
	return streq(field, "cpu_throttled_above_ns") ||
	       (strstr(field, "_bytes") && now->cpus < SELDOM_STORED_CPUS);
}

static Cgperf__V1__Growth growth_of(const struct growth_pairing *pairing,
				    const Cgperf__V1__Container *container)
{
	const Cgperf__V1__Snapshot *now = pairing->now, *earlier = pairing->earlier;
	const Cgperf__V1__Container *then =
		earlier ? find_earlier(pairing, container) : &snapshot_no_container;
	const Cgperf__V1__Usage *before = then->usage;
	uint64_t window_ns = earlier ? now->monotonic_ns - earlier->monotonic_ns : 0;
	uint64_t age_ns = saturating_sub(now->time_ns, container->since_ns);
	bool is_new = !before && age_ns < window_ns;
	Cgperf__V1__Growth growth = CGPERF__V1__GROWTH__INIT;

	if (!before && !is_new) {
		PROTO_SET(&growth, missing,
			  container->exited ? MISSING(REMOVED) : MISSING(NOT_STORED));
		return growth;
	}
	if (is_new)
		window_ns = age_ns;
	if (container->exited)
		window_ns = min_u64(window_ns, container->window_ns);
	PROTO_SET(&growth, window_ns, max_u64(window_ns, 1));
	for (size_t i = 0; i < growth.base.descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &growth.base.descriptor->fields[i];
		uint64_t from = 0, to;

		if (!reflect_get_u64(&container->usage->base, field->name, &to))
			continue;
		if ((!is_new && !reflect_get_u64(&before->base, field->name, &from)) ||
		    (to > from && pairing->is_stored &&
		     may_be_stale(then, container, field->name))) {
			PROTO_SET(&growth, missing, MISSING(NOT_STORED));
			continue;
		}

		/* Files are read a moment after the instant, and stored totals are rounded. */
		if (strstr(field->name, "_wait_") || strstr(field->name, "_stall_"))
			to = min_u64(to, from + growth.window_ns);
		reflect_set_u64(&growth.base, field, saturating_sub(to, from));
	}
	return growth;
}

static Cgperf__V1__Container *with_growth(const struct growth_pairing *pairing,
					  Cgperf__V1__Container *container)
{
	Cgperf__V1__Growth growth;

	if (!container || !container->usage)
		return container;
	growth = growth_of(pairing, container);
	container = arena_copy(pairing->arena, container, sizeof(*container));
	container->usage = arena_copy(pairing->arena, container->usage, sizeof(*container->usage));
	container->usage->growth = arena_copy(pairing->arena, &growth, sizeof(growth));
	return container;
}

Cgperf__V1__Snapshot *usage_growth_add(const Cgperf__V1__Snapshot *now,
				       const Cgperf__V1__Snapshot *earlier, bool is_stored,
				       struct arena *arena)
{
	struct growth_pairing pairing = { now, .is_stored = is_stored, .arena = arena };
	Cgperf__V1__Snapshot *out = arena_copy(arena, now, sizeof(*now));

	if (comes_before(earlier, now)) {
		pairing.earlier = earlier;
		pairing.by_identity = arena_alloc(arena, earlier->n_containers + 1, sizeof(void *));
		for (size_t i = 0; i < earlier->n_containers; i++)
			pairing.by_identity[i] = earlier->containers[i];
		qsort(pairing.by_identity, earlier->n_containers, sizeof(void *),
		      snapshot_compare_identity);
	}
	out->host = with_growth(&pairing, now->host);
	out->containers = arena_alloc(arena, now->n_containers, sizeof(void *));
	for (size_t i = 0; i < now->n_containers; i++)
		out->containers[i] = with_growth(&pairing, now->containers[i]);
	return out;
}
