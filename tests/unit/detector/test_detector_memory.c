/* SPDX-License-Identifier: MIT */
/* The detector's memory stays bounded, and no tenant can evict another's workloads. */
#include "lib/detector/job_norms.h"
#include "lib/detector/workload_table.h"
#include "tests/unit/detector/fake_host.h"

#define KIB ((size_t)1024)

static size_t n_allocations;

void *real_calloc(size_t n, size_t size) REAL(calloc);
void *counting_calloc(size_t n, size_t size) WRAPS(calloc);
char *real_strdup(const char *text) REAL(strdup);
char *counting_strdup(const char *text) WRAPS(strdup);

void *counting_calloc(size_t n, size_t size)
{
	n_allocations++;
	return real_calloc(n, size);
}

char *counting_strdup(const char *text)
{
	n_allocations++;
	return real_strdup(text);
}

static void test_an_idle_container_takes_little_memory_and_no_work(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(5);
	const size_t n_idle = 1000, before = heap_bytes();

	host->omits_idle = true;
	host_add(host, "web", 1, 2);
	for (size_t i = 0; i < n_idle; i++)
		host_add(host, textf("idle%zu", i).text, 0, 0);
	host_run(host, MINUTE);
	assert_in_range(heap_bytes() - before, n_idle, n_idle * 300);

	n_allocations = host->n_calls = 0;
	host_run(host, HOUR);
	assert_int_equal(host->n_calls, HOUR / 5);
	assert_int_equal(n_allocations, 0);
}

/* Each is of a new job, and vanishes without its exit being reported. */
static void churn(struct fake_host *host, size_t from, size_t to)
{
	for (size_t i = from; i < to;) {
		for (size_t j = 0; j < host->n_containers; j++)
			host->containers[j].gone = true;
		for (size_t j = 0; j < 250; j++, i++)
			host_add(host, textf("run%08zu", i).text, 0.1, 1);
		host_run(host, BASELINE_WARM_UP_WINDOWS + 1);
	}
}

static void test_memory_is_bounded_however_many_come_and_go(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(1);
	size_t before = heap_bytes(), full;

	churn(host, 0, WORKLOAD_TABLE_MAX_ENTRIES);
	full = heap_bytes() - before;
	assert_in_range(full, KIB * KIB, 20 * KIB * KIB);
	churn(host, WORKLOAD_TABLE_MAX_ENTRIES, WORKLOAD_TABLE_MAX_ENTRIES + JOB_NORMS_MAX_JOBS);
	assert_in_range(heap_bytes() - before, 0, full + full / 50);
}

/* As many as the daemon lets a tenant have. Each waits for a CPU, and lives for three windows. */
static void churn_inside(struct fake_host *host, const char *folder, const char *parent, bool deep)
{
	const size_t n_others = host->n_containers, n_inside = 1024;

	for (size_t round = 0; round < 3; round++) {
		for (size_t i = 0; i < n_inside; i++) {
			struct fake_container *container =
				host_add(host, textf("%s/%zu-%zu", folder, round, i).text, 1e-5, 1);

			container->parent = deep && i > 0 ? container[-1].id : parent;
			container->tenant = folder;
			container->wait = 0.9;
		}
		host_run(host, 10);
		for (size_t i = n_others; i < host->n_containers; i++)
			host->containers[i].exits = true;
		host_run(host, 5);
	}
}

static void test_a_tenant_cannot_evict_its_neighbours_workloads(void **state)
{
	static const struct {
		const char *folder, *parent;
		bool deep; /* each is inside the one before */
	} tenants[] = {
		{ "/tenant", "tenant" },
		{ "/tenant", "tenant", true },
		{ "/user.slice/user-7.slice", NULL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(tenants); i++) {
		CLEANUP(host_freep) struct fake_host *host = host_new(5);
		struct fake_container *web = host_add(host, "web", 1, 2);
		struct fake_container *batch = host_add(host, "batch", 0, 20);

		host_add(host, "tenant", 0.01, 1);
		host_run(host, 20 * MINUTE);
		web->cpus = 0;
		churn_inside(host, tenants[i].folder, tenants[i].parent, tenants[i].deep);

		web->cpus = 1;
		web->cpi = 1.5;
		batch->cpus = 4;
		host_run(host, MINUTE);
		host_expect(host, "+web:neighbour:batch");
	}
}

static struct workload *add_busy(struct workload_table *table, const char *id, const char *tenant)
{
	struct workload_entry *entry = workload_table_add(table, id, SECOND);

	workload_table_note_busy(table, entry, &(Cgperf__V1__Container){ .tenant = (char *)tenant },
				 1, SECOND);
	assert_non_null(entry->workload);
	return entry->workload;
}

static void test_an_active_workload_is_passed_over_for_eviction(void **state)
{
	for (int of_tenant = 0; of_tenant <= 1; of_tenant++) {
		CLEANUP(workload_table_done) struct workload_table table = { 0 };
		size_t n = of_tenant ? WORKLOAD_TABLE_MAX_PER_TENANT : WORKLOAD_TABLE_MAX_WORKLOADS;
		const char *tenant = of_tenant ? "/ci" : NULL;

		workload_table_note_run(&table, add_busy(&table, "run0", tenant)->entry, SECOND);
		for (size_t i = 1; i <= n; i++)
			add_busy(&table, textf("run%zu", i).text, tenant);
		assert_non_null(workload_table_find(&table, "run0")->workload);
		assert_null(workload_table_find(&table, "run1")->workload);
	}
}

static void test_in_a_full_table_a_tenant_evicts_from_the_largest_tenant(void **state)
{
	CLEANUP(workload_table_done) struct workload_table table = { 0 };

	for (size_t i = 0; i < WORKLOAD_TABLE_MAX_WORKLOADS; i++)
		add_busy(&table, textf("run%zu", i).text, i >= 10 && i < 20 ? "/large" : NULL);
	add_busy(&table, "new", "/small");
	assert_non_null(workload_table_find(&table, "run0")->workload);
	assert_null(workload_table_find(&table, "run10")->workload);
}

static void test_a_workload_that_is_taken_over_counts_against_its_new_tenant(void **state)
{
	CLEANUP(workload_table_done) struct workload_table table = { 0 };
	Cgperf__V1__Container row = { .job = "ci//build", .tenant = "/ci-2" };
	struct workload *workload = add_busy(&table, "old", "/ci-1");
	struct workload_entry *entry = workload_table_add(&table, "new", SECOND);

	workload->who.job = xstrdup(row.job);
	workload_table_remove(&table, workload->entry);
	workload_table_note_busy(&table, entry, &row, 1, SECOND);
	assert_ptr_equal(entry->workload, workload);
	assert_int_equal(tenant_quota_held(&table.tenants, "/ci-1"), 0);
	assert_int_equal(tenant_quota_held(&table.tenants, "/ci-2"), 1);
}

static void test_no_entry_is_evicted_while_its_exit_is_being_read(void **state)
{
	CLEANUP(workload_table_done) struct workload_table table = { 0 };

	for (size_t i = 0; i < WORKLOAD_TABLE_MAX_ENTRIES; i++)
		workload_table_note_run(&table,
					workload_table_add(&table, textf("run%zu", i).text, SECOND),
					SECOND);
	assert_null(workload_table_add(&table, "new", SECOND));
	assert_non_null(workload_table_add(&table, "new", 2 * SECOND));
	assert_null(workload_table_find(&table, "run0"));
}

static void test_the_workload_of_an_idle_container_expires(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(30);
	size_t before = heap_bytes(), busy;

	for (size_t i = 0; i < 200; i++)
		host_add(host, textf("c%zu", i).text, 0.1, 1);
	host_run(host, 10 * MINUTE);
	busy = heap_bytes() - before;
	for (size_t i = 0; i < 200; i++)
		host->containers[i].cpus = 0;
	host_run(host, 2 * HOUR);
	assert_in_range(heap_bytes() - before, 0, busy / 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_an_idle_container_takes_little_memory_and_no_work),
		cmocka_unit_test(test_memory_is_bounded_however_many_come_and_go),
		cmocka_unit_test(test_a_tenant_cannot_evict_its_neighbours_workloads),
		cmocka_unit_test(test_an_active_workload_is_passed_over_for_eviction),
		cmocka_unit_test(test_in_a_full_table_a_tenant_evicts_from_the_largest_tenant),
		cmocka_unit_test(test_a_workload_that_is_taken_over_counts_against_its_new_tenant),
		cmocka_unit_test(test_no_entry_is_evicted_while_its_exit_is_being_read),
		cmocka_unit_test(test_the_workload_of_an_idle_container_expires),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
