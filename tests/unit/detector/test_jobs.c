/* SPDX-License-Identifier: MIT */
#include "lib/detector/jobs.h"
#include "tests/unit/support.h"

static void learn_many(struct jobs *jobs, const char *prefix, size_t n)
{
	for (size_t i = 0; i < n; i++)
		assert_ok(jobs_learn(jobs, textf("%s%zu", prefix, i).text, HARM_EFFICIENCY,
				     &(struct norm){ 1, 0.1f, 60 }, 60));
}

static size_t count_known(const struct jobs *jobs, const char *prefix, size_t n)
{
	size_t n_known = 0;

	for (size_t i = 0; i < n; i++)
		n_known += jobs_find(jobs, textf("%s%zu", prefix, i).text, HARM_EFFICIENCY) != NULL;
	return n_known;
}

static void test_a_tenant_cannot_push_out_its_neighbours_norms(void **state)
{
	static const char *const prefixes[] = { "ci//run", "/user.slice/user-1.slice/run" };
	const size_t n_own = MAX_JOBS - TENANTS_SHARE_OF_JOBS, n_made_up = (size_t)2 * MAX_JOBS;

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		CLEANUP(jobs_done) struct jobs jobs = {};

		learn_many(&jobs, "shop/web", n_own);
		learn_many(&jobs, prefixes[i], n_made_up);
		assert_int_equal(count_known(&jobs, "shop/web", n_own), n_own);
		assert_int_equal(count_known(&jobs, prefixes[i], n_made_up), TENANTS_SHARE_OF_JOBS);
	}
}

static void test_old_jobs_make_way_for_a_tenants_share_and_all_are_saved(void **state)
{
	CLEANUP(jobs_done) struct jobs jobs = {};
	CLEANUP(freep) char *text = NULL;
	struct problem why;

	learn_many(&jobs, "old", MAX_JOBS);
	learn_many(&jobs, "ci//run", 10);
	assert_ok(jobs_save(&jobs, "a/b", &text));
	assert_ok(jobs_load(&jobs, "a/b", text, strlen(text), &why));

	assert_int_equal(count_known(&jobs, "ci//run", 10), 10);
	assert_int_equal(count_known(&jobs, "old", 10), 0);
	assert_int_equal(count_known(&jobs, "old", MAX_JOBS), MAX_JOBS - 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_tenant_cannot_push_out_its_neighbours_norms),
		cmocka_unit_test(test_old_jobs_make_way_for_a_tenants_share_and_all_are_saved),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
