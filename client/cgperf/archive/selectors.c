/* SPDX-License-Identifier: MIT */
/* Tries each selector in the ways, and the order, that cgperf(1) gives. */
#include "client/cgperf/archive/selectors.h"

#include <fnmatch.h>

#include "lib/util/escape.h"
#include "proto/reflect.h"

#define MIN_PREFIX_DIGITS 4

typedef bool matcher(const Cgperf__V1__Container *container, const char *selector);

static bool is_cgroup(const Cgperf__V1__Container *container, const char *selector)
{
	return streq(container->cgroup ?: "", selector);
}

static bool fits_cgroup(const Cgperf__V1__Container *container, const char *selector)
{
	return fnmatch(selector, container->cgroup ?: "", FNM_PATHNAME | FNM_NOESCAPE) == 0;
}

static bool has_label(const Cgperf__V1__Container *container, const char *selector)
{
	for (size_t i = 0; i < container->n_labels; i++) {
		const char *rest = skip_prefix(selector, container->labels[i]->key ?: "");

		if (rest && *rest == '=' && streq(rest + 1, container->labels[i]->value ?: ""))
			return true;
	}
	return false;
}

static bool is_id(const Cgperf__V1__Container *container, const char *selector)
{
	return streq(container->id ?: "", selector);
}

static bool is_name(const Cgperf__V1__Container *container, const char *selector)
{
	return container->name && streq(container->name, selector);
}

/* A tenant chooses its containers' ids, and could end one in anybody's name. */
static bool fits_id_or_name(const Cgperf__V1__Container *container, const char *selector)
{
	return (container->name && fnmatch(selector, container->name, FNM_NOESCAPE) == 0) ||
	       (!container->tenant && fnmatch(selector, container->id ?: "", FNM_NOESCAPE) == 0);
}

static bool begins_id(const Cgperf__V1__Container *container, const char *selector)
{
	size_t digits = strspn(selector, "0123456789abcdef");

	return digits >= MIN_PREFIX_DIGITS && !selector[digits] &&
	       skip_prefix(container->id ?: "", selector);
}

static bool is_ambiguous(const Cgperf__V1__Snapshot *all, const char *prefix)
{
	const char *id = NULL;

	for (size_t i = 0; i < all->n_containers; i++) {
		if (!begins_id(all->containers[i], prefix))
			continue;
		if (id && !is_id(all->containers[i], id))
			return true;
		id = all->containers[i]->id;
	}
	return false;
}

/* Returns 0, -ENOENT or -ENOTUNIQ. */
static int select_one(const Cgperf__V1__Snapshot *all, const char *selector, bool *chosen)
{
	static matcher *const for_paths[] = { is_cgroup, fits_cgroup, NULL };
	static matcher *const for_labels[] = { has_label, NULL };
	static matcher *const for_words[] = { is_id, is_name, fits_id_or_name, begins_id, NULL };
	matcher *const *way = selector[0] == '/'    ? for_paths :
			      strchr(selector, '=') ? for_labels :
						      for_words;
	int r = -ENOENT;

	for (; *way && r < 0; way++) {
		if (*way == begins_id && is_ambiguous(all, selector))
			return -ENOTUNIQ;
		for (size_t i = 0; i < all->n_containers; i++)
			if ((*way)(all->containers[i], selector)) {
				chosen[i] = true;
				r = 0;
			}
	}
	return r;
}

static void select_or_note(const Cgperf__V1__Snapshot *all, const char *typed, bool *chosen,
			   struct arena *arena, Cgperf__V1__Snapshot *out)
{
	CLEANUP(freep) char *shown = escape_leniently(typed);
	CLEANUP(freep) char *raw = escape(typed);
	char *noted = arena_strdup(arena, shown);
	int r;

	for (size_t n = strlen(shown); n > 1 && shown[0] == '/' && shown[n - 1] == '/';)
		shown[--n] = '\0';
	r = select_one(all, shown, chosen);
	if (r == -ENOENT)
		r = select_one(all, raw, chosen);
	if (r < 0)
		out->unmatched[out->n_unmatched++] = noted;
	if (r == -ENOTUNIQ)
		out->ambiguous[out->n_ambiguous++] = noted;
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
