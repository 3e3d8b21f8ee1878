/* SPDX-License-Identifier: MIT */
/* Checks that cgperfd's snapshot has exactly one container, and opens that container's cgroup. */
#include "client/lookup.h"

#include "client/libcgperf/internal.h"
#include "lib/util/escape.h"
#include "lib/util/selector.h"

/* A message lists this many of the containers to choose from. */
#define MAX_CHOICES 3

struct cgperf_query *lookup_query(const char *selector)
{
	struct cgperf_query *query;

	if (cgperf_query_new(&query) < 0 || cgperf_query_add_field(query, "tasks") < 0 ||
	    cgperf_query_add_selector(query, selector) < 0)
		alloc_fail();
	return query;
}

static const char *name_of(const Cgperf__V1__Container *container)
{
	return container->name ?: container->id ?: "";
}

int lookup_check(const Cgperf__V1__Snapshot *snapshot, struct problem *why)
{
	if (snapshot->n_ambiguous > 0)
		return problem_set(why, -ENOTUNIQ,
				   "\"%.200s\" begins more than one id; give more digits",
				   snapshot->ambiguous[0]);
	if (snapshot->n_unmatched > 0)
		return problem_set(why, -ENOENT,
				   "no container matches \"%.200s\"; cgperf stat lists them",
				   snapshot->unmatched[0]);
	return 0;
}

bool lookup_is_spare_sandbox(const Cgperf__V1__Snapshot *snapshot,
			     const Cgperf__V1__Container *container)
{
	if (!selector_is_sandbox(container->name))
		return false;
	for (size_t i = 0; i < snapshot->n_containers; i++)
		if (selector_is_same_pod(container->name, snapshot->containers[i]->name) &&
		    !selector_is_sandbox(snapshot->containers[i]->name))
			return true;
	return false;
}

/* Returns a selector for that container alone. */
static const char *choice_of(const Cgperf__V1__Snapshot *snapshot,
			     const Cgperf__V1__Container *container)
{
	for (size_t i = 0; i < snapshot->n_containers; i++)
		if (snapshot->containers[i] != container &&
		    streq(name_of(snapshot->containers[i]), name_of(container)))
			return container->id ?: "";
	return name_of(container);
}

int lookup_one(const Cgperf__V1__Snapshot *snapshot, const char *selector, struct problem *why,
	       const Cgperf__V1__Container **ret)
{
	CLEANUP(freep) char *shown = escape_leniently(selector);
	const Cgperf__V1__Container *found = NULL;
	struct problem choices = {};
	size_t n = 0;
	int r = lookup_check(snapshot, why);

	if (r < 0)
		return r;
	for (size_t i = 0; i < snapshot->n_containers; i++) {
		if (lookup_is_spare_sandbox(snapshot, snapshot->containers[i]))
			continue;
		found = snapshot->containers[i];
		if (n++ < MAX_CHOICES)
			problem_format(&choices, "%s%s%s", choices.text, n > 1 ? ", " : "",
				       choice_of(snapshot, found));
	}
	if (n == 0)
		return problem_set(why, -ENOENT, "no container matches \"%.200s\"", shown);
	if (n > 1)
		return problem_set(why, -ENOTUNIQ,
				   "\"%.200s\" matches %zu containers; choose one: %s%s", shown, n,
				   choices.text, n > MAX_CHOICES ? ", ..." : "");
	*ret = found;
	return 0;
}

int lookup_target(const struct cgperf_reply *reply, const char *selector, bool children,
		  struct problem *why, const char **ret_name, struct profile_target *ret)
{
	const Cgperf__V1__Container *first;
	int r = lookup_one(reply->response->snapshot, selector, why, &first);

	if (r < 0)
		return r;
	if (!first->has_cgroup_id || !first->cgroup)
		return problem_set(why, -ENODATA, "cgperfd does not know the cgroup of %s",
				   name_of(first));

	r = profile_target_init_escaped(first->cgroup, first->cgroup_id, children, why, ret);
	if (r == 0)
		*ret_name = name_of(first);
	return r;
}
