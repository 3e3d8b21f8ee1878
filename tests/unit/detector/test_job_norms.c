/* SPDX-License-Identifier: MIT */
/* Which job's norms are evicted from a full table. */
#include "lib/detector/job_norms.h"
#include "tests/unit/support.h"

static void learn_many(struct job_norms *jobs, const char *prefix, const char *tenant, size_t n)
{
	for (size_t i = 0; i < n; i++)
		job_norms_learn(jobs, textf("%s%zu", prefix, i).text, tenant, HARM_EFFICIENCY,
				&(struct baseline){ 1, 0.1f, 60 }, 60);
}

static size_t count_known(const struct job_norms *jobs, const char *prefix, size_t n)
{
	size_t n_known = 0;

	for (size_t i = 0; i < n; i++)
		n_known += job_norms_find(jobs, textf("%s%zu", prefix, i).text, HARM_EFFICIENCY) !=
			   NULL;
	return n_known;
}

static void test_a_tenant_cannot_evict_the_norms_of_the_host_or_of_a_smaller_tenant(void **state)
{
	const size_t n_own = JOB_NORMS_MAX_JOBS - JOB_NORMS_TENANT_SHARE;
	const size_t n_made_up = (size_t)2 * JOB_NORMS_MAX_JOBS;
	CLEANUP(job_norms_done) struct job_norms jobs = {};

	learn_many(&jobs, "shop/web", NULL, n_own);
	learn_many(&jobs, "small", "/small", 10);
	learn_many(&jobs, "run", "/ci", n_made_up);
	assert_int_equal(count_known(&jobs, "shop/web", n_own), n_own);
	assert_int_equal(count_known(&jobs, "small", 10), 10);
	assert_int_equal(count_known(&jobs, "run", n_made_up), JOB_NORMS_TENANT_SHARE - 10);
}

static void test_a_stored_job_keeps_its_tenant_whatever_its_name(void **state)
{
	static const char *const prefixes[] = { "ci//run", "/user.slice/user-1.slice/run", "run" };
	const size_t n_half = JOB_NORMS_MAX_JOBS / 2;

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		CLEANUP(job_norms_done) struct job_norms jobs = {};
		CLEANUP(freep) char *text = NULL;
		struct problem why;

		learn_many(&jobs, "shop//web", NULL, n_half);
		learn_many(&jobs, prefixes[i], "/ci", n_half);
		text = job_norms_save(&jobs, "a/b");
		assert_ok(job_norms_load(&jobs, "a/b", text, strlen(text), &why));
		learn_many(&jobs, "new", NULL, 10);
		assert_int_equal(count_known(&jobs, "shop//web", n_half), n_half);
		assert_int_equal(count_known(&jobs, prefixes[i], n_half), n_half - 10);
	}
}

static void test_a_job_that_was_stored_without_its_tenant_gets_it_when_it_runs(void **state)
{
	const size_t n_half = JOB_NORMS_MAX_JOBS / 2;
	CLEANUP(job_norms_done) struct job_norms jobs = {};
	CLEANUP(freep) char *text = NULL;
	struct problem why;

	learn_many(&jobs, "web", NULL, n_half);
	learn_many(&jobs, "run", NULL, n_half);
	text = job_norms_save(&jobs, "a/b");
	assert_ok(job_norms_load(&jobs, "a/b", text, strlen(text), &why));
	learn_many(&jobs, "run", "/ci", n_half);
	learn_many(&jobs, "new", NULL, 10);
	assert_int_equal(count_known(&jobs, "web", n_half), n_half);
	assert_int_equal(count_known(&jobs, "run", n_half), n_half - 10);
}

static void test_old_jobs_are_evicted_for_a_tenants_share_and_all_are_saved(void **state)
{
	CLEANUP(job_norms_done) struct job_norms jobs = {};
	CLEANUP(freep) char *text = NULL;
	struct problem why;

	learn_many(&jobs, "old", NULL, JOB_NORMS_MAX_JOBS);
	learn_many(&jobs, "ci//run", "/ci", 10);
	text = job_norms_save(&jobs, "a/b");
	assert_ok(job_norms_load(&jobs, "a/b", text, strlen(text), &why));

	assert_int_equal(count_known(&jobs, "ci//run", 10), 10);
	assert_int_equal(count_known(&jobs, "old", 10), 0);
	assert_int_equal(count_known(&jobs, "old", JOB_NORMS_MAX_JOBS), JOB_NORMS_MAX_JOBS - 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			test_a_tenant_cannot_evict_the_norms_of_the_host_or_of_a_smaller_tenant),
		cmocka_unit_test(test_a_stored_job_keeps_its_tenant_whatever_its_name),
		cmocka_unit_test(
			test_a_job_that_was_stored_without_its_tenant_gets_it_when_it_runs),
		cmocka_unit_test(test_old_jobs_are_evicted_for_a_tenants_share_and_all_are_saved),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
