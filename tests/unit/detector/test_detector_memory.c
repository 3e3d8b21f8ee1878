/* SPDX-License-Identifier: MIT */
#include <malloc.h>

#include "lib/detector/jobs.h"
#include "lib/detector/workload_table.h"
#include "tests/unit/detector/fake_host.h"

#define KIB ((size_t)1024)

static size_t n_allocations, failing_allocation;

void *real_calloc(size_t n, size_t size) REAL(calloc);
void *failing_calloc(size_t n, size_t size) WRAPS(calloc);
char *real_strdup(const char *text) REAL(strdup);
char *failing_strdup(const char *text) WRAPS(strdup);

void *failing_calloc(size_t n, size_t size)
{
	return ++n_allocations == failing_allocation ? NULL : real_calloc(n, size);
}

char *failing_strdup(const char *text)
{
	return ++n_allocations == failing_allocation ? NULL : real_strdup(text);
}

/* Null unless a sanitizer has replaced the allocator. */
size_t sanitizer_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes")
	__attribute__((weak));

static size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return sanitizer_bytes ? sanitizer_bytes() : heap.uordblks + heap.hblkhd;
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

/* Each is of a new job, and vanishes with no word of its exit. */
static void churn(struct fake_host *host, size_t from, size_t to)
{
	for (size_t i = from; i < to;) {
		for (size_t j = 0; j < host->n_actors; j++)
			host->actors[j].gone = true;
		for (size_t j = 0; j < 250; j++, i++)
			host_add(host, textf("run%08zu", i).text, 0.1, 1);
		host_run(host, WARM_UP_WINDOWS + 1);
	}
}

static void test_memory_is_bounded_however_many_come_and_go(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(1);
	size_t before = heap_bytes(), full;

	churn(host, 0, MAX_MEMBERS);
	full = heap_bytes() - before;
	assert_in_range(full, KIB * KIB, 20 * KIB * KIB);
	churn(host, MAX_MEMBERS, MAX_MEMBERS + MAX_JOBS);
	assert_in_range(heap_bytes() - before, 0, full + full / 50);
}

/* As many as the daemon lets a tenant have. Each waits for a CPU, and lives for three windows. */
static void churn_inside(struct fake_host *host, const char *folder, const char *parent, bool deep)
{
	const size_t n_others = host->n_actors, n_inside = 1024;

	for (size_t round = 0; round < 3; round++) {
		for (size_t i = 0; i < n_inside; i++) {
			struct actor *actor =
				host_add(host, textf("%s/%zu-%zu", folder, round, i).text, 1e-5, 1);

			actor->parent = deep && i > 0 ? actor[-1].id : parent;
			actor->wait = 0.9;
		}
		host_run(host, 10);
		for (size_t i = n_others; i < host->n_actors; i++)
			host->actors[i].exits = true;
		host_run(host, 5);
	}
}

static void test_a_tenant_cannot_push_out_its_neighbours_past(void **state)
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
		struct actor *web = host_add(host, "web", 1, 2);
		struct actor *batch = host_add(host, "batch", 0, 20);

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

static void test_one_that_is_awake_keeps_none_from_making_way(void **state)
{
	CLEANUP(roster_done) struct roster roster = { 0 };
	struct member *member;

	for (size_t i = 0; i <= MAX_DOSSIERS; i++) {
		assert_ok(roster_add(&roster, textf("run%zu", i).text, SECOND, &member));
		assert_ok(roster_note_busy(&roster, member, NULL, 0, (i + 1) * SECOND));
		assert_non_null(member->dossier);
		if (i == 0)
			roster_wake(&roster, member->dossier);
	}
	assert_non_null(roster_find(&roster, "run0")->dossier);
	assert_null(roster_find(&roster, "run1")->dossier);
}

static void test_none_makes_way_while_its_exit_is_being_read(void **state)
{
	CLEANUP(roster_done) struct roster roster = { 0 };
	struct member *member;

	for (size_t i = 0; i < MAX_MEMBERS; i++) {
		assert_ok(roster_add(&roster, textf("run%zu", i).text, SECOND, &member));
		roster_note_run(&roster, member, SECOND);
	}
	assert_int_equal(roster_add(&roster, "new", SECOND, &member), -ENOSPC);
	assert_ok(roster_add(&roster, "new", 2 * SECOND, &member));
	assert_null(roster_find(&roster, "run0"));
}

static void test_the_past_of_a_container_is_dropped_once_it_sleeps(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(30);
	size_t before = heap_bytes(), busy;

	for (size_t i = 0; i < 200; i++)
		host_add(host, textf("c%zu", i).text, 0.1, 1);
	host_run(host, 10 * MINUTE);
	busy = heap_bytes() - before;
	for (size_t i = 0; i < 200; i++)
		host->actors[i].cpus = 0;
	host_run(host, 2 * HOUR);
	assert_in_range(heap_bytes() - before, 0, busy / 5);
}

static void test_a_failed_allocation_costs_only_a_snapshot(void **state)
{
	for (size_t nth = 1;; nth++) {
		CLEANUP(host_freep) struct fake_host *host = host_new(10);
		struct actor *web = host_add(host, "web", 1, 2);
		struct actor *batch = host_add(host, "batch", 0, 20);
		size_t n_failures = 0;

		n_allocations = 0;
		failing_allocation = nth;
		for (int step = 0; step < 200; step++) {
			int r;

			batch->cpus = step < 180 ? 0 : 4;
			web->cpi = step < 180 ? 1 : 1.5;
			r = host_step(host);
			assert_true(r == 0 || r == -ENOMEM);
			n_failures += r < 0;
		}
		failing_allocation = 0;
		expect_contains(host->said.text, "web:neighbour:batch");
		if (n_allocations < nth) {
			assert_true(nth > 10);
			break;
		}
		assert_int_equal(n_failures, 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_an_idle_container_takes_little_memory_and_no_work),
		cmocka_unit_test(test_memory_is_bounded_however_many_come_and_go),
		cmocka_unit_test(test_a_tenant_cannot_push_out_its_neighbours_past),
		cmocka_unit_test(test_one_that_is_awake_keeps_none_from_making_way),
		cmocka_unit_test(test_none_makes_way_while_its_exit_is_being_read),
		cmocka_unit_test(test_the_past_of_a_container_is_dropped_once_it_sleeps),
		cmocka_unit_test(test_a_failed_allocation_costs_only_a_snapshot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
