/* SPDX-License-Identifier: MIT */
/* Checks that cgperfd's snapshot has exactly one container, and opens that container's cgroup. */
#include "client/lookup.h"

#include "client/libcgperf/internal.h"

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

int lookup_target(const struct cgperf_reply *reply, const char *selector, bool children,
		  struct problem *why, const char **ret_name, struct profile_target *ret)
{
	const Cgperf__V1__Snapshot *snapshot = reply->response->snapshot;
	const char *shown = snapshot->n_unmatched > 0 ? snapshot->unmatched[0] : selector;
	const Cgperf__V1__Container *first;
	int r;

	if (snapshot->n_ambiguous > 0)
		return problem_set(why, -ENOTUNIQ,
				   "\"%.200s\" begins more than one id; give more digits", shown);
	if (snapshot->n_containers == 0)
		return problem_set(why, -ENOENT, "no container matches \"%.200s\"", shown);

	first = snapshot->containers[0];
	if (snapshot->n_containers > 1)
		return problem_set(why, -ENOTUNIQ,
				   "\"%.200s\" matches %zu containers, such as %.200s and %.200s; "
				   "choose one",
				   shown, snapshot->n_containers, name_of(first),
				   name_of(snapshot->containers[1]));
	if (!first->has_cgroup_id || !first->cgroup)
		return problem_set(why, -ENODATA, "cgperfd does not know the cgroup of %s",
				   name_of(first));

	r = profile_target_init_escaped(first->cgroup, first->cgroup_id, children, why, ret);
	if (r == 0)
		*ret_name = name_of(first);
	return r;
}
