/* SPDX-License-Identifier: MIT */
/* Offers each selector the containers of a snapshot, and leaves out the fields that are not wanted.
 */
#include "client/cgperf/archive/selectors.h"

#include "lib/util/alloc.h"
#include "lib/util/escape.h"
#include "lib/util/selector.h"
#include "proto/reflect.h"

static struct selector_subject subject_of(const Cgperf__V1__Container *container,
					  const char *label_key)
{
	struct selector_subject subject = { container->id ?: "", container->cgroup, container->name,
					    container->job };

	/* containerd.service is the tenant of pods that are trusted, and have their own ids. */
	subject.nested = container->tenant && subject.id[0] == '/';
	subject.label = label_key ? schema_label(container, label_key) : NULL;
	return subject;
}

static void select_or_note(const Cgperf__V1__Snapshot *all, const char *typed, bool *chosen,
			   struct arena *arena, Cgperf__V1__Snapshot *out)
{
	CLEANUP(freep)
	size_t *matches = xreallocarray(NULL, all->n_containers + 1, sizeof(*matches));
	CLEANUP(freep) char *shown = escape_leniently(typed);
	CLEANUP(selector_done) struct selector selector;
	size_t n_matches = 0;
	int r;

	selector_init(&selector, typed);
	while (selector_next_way(&selector))
		for (size_t i = 0; i < all->n_containers; i++) {
			struct selector_subject subject =
				subject_of(all->containers[i], selector.label_key);

			if (selector_offer(&selector, &subject))
				matches[n_matches++] = i;
		}

	r = selector_result(&selector);
	while (r == 0 && n_matches > 0)
		chosen[matches[--n_matches]] = true;
	if (r < 0)
		out->unmatched[out->n_unmatched++] = arena_strdup(arena, shown);
	if (r == -ENOTUNIQ)
		out->ambiguous[out->n_ambiguous++] = out->unmatched[out->n_unmatched - 1];
}

/* Takes the name of a field of Usage, or of a group of them. */
static Cgperf__V1__SnapshotRequest__Field field_of(const char *name)
{
	if (strstr(name, "_wait_") || strstr(name, "_stall_") || streq(name, "pressure"))
		return FIELD(PRESSURE);
	return skip_prefix(name, "cpu")	   ? FIELD(CPU) :
	       skip_prefix(name, "memory") ? FIELD(MEMORY) :
	       skip_prefix(name, "io")	   ? FIELD(IO) :
					     FIELD(TASKS);
}

static Cgperf__V1__Usage *usage_with(uint64_t wanted, const Cgperf__V1__Usage *all,
				     struct arena *arena)
{
	Cgperf__V1__Usage *usage = arena_copy(arena, all, sizeof(*all));

	for (unsigned i = 0; i < all->base.descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &all->base.descriptor->fields[i];

		if (field->quantifier_offset && !(wanted & BIT(field_of(field->name))))
			memset(reflect_member(usage, field->quantifier_offset), 0,
			       field->label == PROTOBUF_C_LABEL_REPEATED ?
				       sizeof(size_t) :
				       sizeof(protobuf_c_boolean));
	}
	usage->missing = arena_alloc(arena, all->n_missing, sizeof(void *));
	usage->n_missing = 0;
	for (size_t i = 0; i < all->n_missing; i++)
		if (wanted & BIT(field_of(all->missing[i]->key ?: "")))
			usage->missing[usage->n_missing++] = all->missing[i];
	usage->inherited = arena_alloc(arena, all->n_inherited, sizeof(void *));
	usage->n_inherited = 0;
	for (size_t i = 0; i < all->n_inherited; i++)
		if (wanted & BIT(field_of(all->inherited[i]->key ?: "")))
			usage->inherited[usage->n_inherited++] = all->inherited[i];
	return usage;
}

static Cgperf__V1__Container *container_with(uint64_t wanted, Cgperf__V1__Container *all,
					     struct arena *arena)
{
	uint64_t others = BIT(FIELD(COUNTERS)) | BIT(FIELD(RUNQUEUE)) | BIT(FIELD(RUNQUEUE_TOTALS));
	Cgperf__V1__Container *out;

	if (!all || !wanted)
		return all;
	out = arena_copy(arena, all, sizeof(*all));
	out->usage =
		all->usage && (wanted & ~others) ? usage_with(wanted, all->usage, arena) : NULL;
	if (!(wanted & BIT(FIELD(COUNTERS)))) {
		out->n_counters = 0;
		out->has_cpi = out->has_cache_mpki = out->has_cache_miss_ratio = false;
		out->has_cpi_missing = out->has_cache_mpki_missing = false;
		out->has_cache_miss_ratio_missing = false;
	}
	if (!(wanted & BIT(FIELD(CPU))))
		out->has_cpus = out->has_cpus_missing = false;
	if (!(wanted & others & ~BIT(FIELD(COUNTERS)))) {
		out->runqueue = NULL;
		out->has_runqueue_missing = false;
	}
	return out;
}

Cgperf__V1__Snapshot *selectors_apply(const Cgperf__V1__SnapshotRequest *request,
				      const Cgperf__V1__Snapshot *all, struct arena *arena)
{
	Cgperf__V1__Snapshot *out = arena_copy(arena, all, sizeof(*all));
	bool *chosen = memset(arena_alloc(arena, all->n_containers + 1, sizeof(bool)),
			      request->n_selectors == 0, all->n_containers);
	uint64_t wanted = 0;

	out->unmatched = arena_alloc(arena, request->n_selectors, sizeof(char *));
	out->ambiguous = arena_alloc(arena, request->n_selectors, sizeof(char *));
	out->containers = arena_alloc(arena, all->n_containers, sizeof(void *));
	out->n_unmatched = out->n_ambiguous = out->n_containers = 0;
	for (size_t i = 0; i < request->n_selectors; i++)
		select_or_note(all, request->selectors[i], chosen, arena, out);

	for (size_t i = 0; i < request->n_fields; i++)
		wanted |= BIT(request->fields[i]);
	out->host = container_with(wanted, all->host, arena);
	for (size_t i = 0; i < all->n_containers; i++)
		if (chosen[i])
			out->containers[out->n_containers++] =
				container_with(wanted, all->containers[i], arena);
	return out;
}
