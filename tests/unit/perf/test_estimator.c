/* SPDX-License-Identifier: MIT */
/* What the daemon makes of the samples of CPUs that are over their budget. */
#include "lib/perf/estimator.h"
#include "lib/util/alloc.h"
#include "tests/unit/support.h"

#define N_SLOTS 4
#define PLENTY UINT64_C(1000000000)

enum {
	CYCLES,
	INSTRUCTIONS,
	BRANCHES,
	N_EVENTS,
};

static struct estimator_fixture {
	struct charge_cpu cpu;
	struct event_list events;
	struct charge_loader loader;
	struct estimator *estimator;
	double values[N_SLOTS][N_EVENTS]; /* of the last round */
	uint64_t skipped_ns[N_SLOTS];
} f;

static int setup(void **state)
{
	f = (struct estimator_fixture){ .events = events_of("cycles,instructions,branches") };
	f.loader = (struct charge_loader){
		.cpus = &f.cpu,
		.slot_bytes = sizeof(struct charge_slot) + N_EVENTS * sizeof(struct charge_counter),
		.samples_bytes = sizeof(struct charge_samples) + N_EVENTS * sizeof(__u64),
	};
	f.loader.slots = xcalloc(N_SLOTS, f.loader.slot_bytes);
	f.loader.samples = xcalloc(N_SLOTS, f.loader.samples_bytes);
	f.estimator = estimator_new(&f.loader, &f.events);
	return 0;
}

static int teardown(void **state)
{
	estimator_free(f.estimator);
	free(f.loader.slots);
	free(f.loader.samples);
	event_list_done(&f.events);
	return 0;
}

/* Each of these samples stands for 100 ns. The rates are for each ns, and that of branches is 1. */
static void sample(uint32_t slot, uint64_t n, uint64_t cycles, uint64_t instructions)
{
	struct charge_samples *samples = charge_loader_samples(&f.loader, slot);

	samples->n += n;
	samples->weighted_ns += n * 100;
	samples->weighted[CYCLES] += n * 100 * cycles;
	samples->weighted[INSTRUCTIONS] += n * 100 * instructions;
	samples->weighted[BRANCHES] += n * 100;
}

static void skip_ns(uint32_t slot, uint64_t ns)
{
	charge_loader_samples(&f.loader, slot)->skipped_ns += ns;
}

static void run_round(uint64_t unclaimed_cycles, uint64_t unclaimed_instructions)
{
	f.cpu.budget = (struct charge_budget){
		.has_unclaimed = true,
		.unclaimed = { unclaimed_cycles, unclaimed_instructions, PLENTY },
	};
	estimator_note_sync(f.estimator, 0);
	assert_true(estimator_is_due(f.estimator));
	for (uint32_t slot = 1; slot < N_SLOTS; slot++)
		estimator_add(f.estimator, slot);

	memset(f.values, 0, sizeof(f.values));
	memset(f.skipped_ns, 0, sizeof(f.skipped_ns));
	for (const struct estimate *each = estimator_finish(f.estimator); each; each = each->next) {
		memcpy(f.values[each->slot], each->values, sizeof(f.values[0]));
		f.skipped_ns[each->slot] = each->skipped_ns;
	}
	estimator_note_sync(f.estimator, 0);
	assert_false(estimator_is_due(f.estimator));
}

#define assert_estimated(slot, cycles, instructions, branches)                        \
	do {                                                                          \
		assert_float_equal(f.values[slot][CYCLES], cycles, 0.01);             \
		assert_float_equal(f.values[slot][INSTRUCTIONS], instructions, 0.01); \
		assert_float_equal(f.values[slot][BRANCHES], branches, 0.01);         \
	} while (0)

static void test_skipped_time_gets_the_rates_of_its_own_samples(void **state)
{
	sample(1, 30, 3, 1);
	sample(1, 10, 3, 5);
	skip_ns(1, 1000);
	sample(2, 1, 2, 6);
	skip_ns(2, 50);
	sample(3, 1, 9, 9);
	run_round(PLENTY, PLENTY);

	assert_estimated(1, 3000, 2000, 1000);
	assert_estimated(2, 100, 300, 50);
	assert_estimated(3, 0, 0, 0);
	assert_int_equal(f.skipped_ns[1], 1000);

	run_round(PLENTY, PLENTY);
	assert_estimated(1, 0, 0, 0);
}

static void test_only_the_last_few_samples_count_again(void **state)
{
	sample(1, 1000, 3, 1);
	skip_ns(1, 1000);
	run_round(PLENTY, PLENTY);

	sample(1, 16, 3, 5);
	skip_ns(1, 1000);
	run_round(PLENTY, PLENTY);
	assert_estimated(1, 3000, 3000, 1000);
}

static void test_a_cut_keeps_cpi_and_is_made_up_only_from_what_is_left_over(void **state)
{
	sample(1, 1, 4, 2);
	skip_ns(1, 1000);
	run_round(PLENTY, 1000);
	assert_estimated(1, 2000, 1000, 1000);

	sample(2, 1, 1, 1);
	skip_ns(1, 100);
	skip_ns(2, 100);
	run_round(700, PLENTY);
	assert_estimated(2, 100, 100, 100);
	assert_estimated(1, 600, 300, 100);

	skip_ns(1, 100);
	run_round(PLENTY, PLENTY);
	assert_estimated(1, 400 + (2000 * 0.9 - 200) * 0.9, 200 + (1000 * 0.9 - 100) * 0.9, 100);
}

static void test_a_slot_without_samples_goes_by_all_that_was_measured(void **state)
{
	struct charge_counter *measured = charge_loader_slot(&f.loader, 1)->counters;

	sample(1, 1, 7, 7);
	skip_ns(1, 1);
	run_round(PLENTY, PLENTY);
	sample(1, 1, 7, 7);
	estimator_forget(f.estimator, 1);

	/* The instructions had a counter for half of the time. */
	measured[CYCLES] = (struct charge_counter){ 60, 20, 0 };
	measured[INSTRUCTIONS] = (struct charge_counter){ 10, 10, 10 };
	skip_ns(1, 1000);
	run_round(PLENTY, PLENTY);
	assert_estimated(1, 3000, 1000, 0);
}

#define fixture_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(test_skipped_time_gets_the_rates_of_its_own_samples),
		fixture_test(test_only_the_last_few_samples_count_again),
		fixture_test(test_a_cut_keeps_cpi_and_is_made_up_only_from_what_is_left_over),
		fixture_test(test_a_slot_without_samples_goes_by_all_that_was_measured),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
