/* SPDX-License-Identifier: MIT */
#include "client/lookup.h"

int lookup_query(const char *selector, struct cgperf_query **ret)
{
	struct cgperf_query *query = NULL;

	if (cgperf_query_new(&query) < 0 || cgperf_query_add_field(query, "tasks") < 0 ||
	    cgperf_query_add_selector(query, selector) < 0) {
		cgperf_query_free(query);
		return -ENOMEM;
	}
	*ret = query;
	return 0;
}

static const char *name_of(const struct cgperf_record *container)
{
	const char *name = "";

	if (cgperf_get_string(container, "name", &name) < 0)
		cgperf_get_string(container, "id", &name);
	return name;
}

int lookup_target(const struct cgperf_reply *reply, const char *selector, bool children,
		  struct problem *why, const char **ret_name, struct profile_target *ret)
{
	const struct cgperf_record *snapshot = cgperf_reply_record(reply);
	const struct cgperf_record *first = cgperf_item(snapshot, "containers", 0);
	const char *shown = cgperf_item_string(snapshot, "unmatched", 0) ?: selector, *cgroup;
	size_t n = cgperf_count(snapshot, "containers");
	uint64_t id;
	int r;

	if (cgperf_count(snapshot, "ambiguous") > 0)
		return problem_set(why, -ENOTUNIQ,
				   "\"%.200s\" begins more than one id; give more digits", shown);
	if (n == 0)
		return problem_set(why, -ENOENT, "no container matches \"%.200s\"", shown);
	if (n > 1)
		return problem_set(why, -ENOTUNIQ,
				   "\"%.200s\" matches %zu containers, such as %.200s and %.200s; "
				   "choose one",
				   shown, n, name_of(first),
				   name_of(cgperf_item(snapshot, "containers", 1)));
	if (cgperf_get_u64(first, "cgroup_id", &id) < 0 ||
	    cgperf_get_string(first, "cgroup", &cgroup) < 0)
		return problem_set(why, -ENODATA, "cgperfd does not know the cgroup of %s",
				   name_of(first));

	r = profile_target_init_escaped(cgroup, id, children, why, ret);
	if (r == 0)
		*ret_name = name_of(first);
	return r;
}
