/* SPDX-License-Identifier: MIT */
/* The probe's estimate, on samples with known answers and on victims whose cost wanders. */
#include <math.h>

#include "client/cgperf/probe/estimate.h"
#include "tests/unit/support.h"

#define SPELLS 6
#define ROUNDS 20
#define PROBES 4000

static void expect_near(const char *what, double got, double want)
{
	expect(fabs(got - want) < 1e-9, "%s: got %g, want %g", what, got, want);
}

/* With one control this is the sign test, whose 99% interval of 20 is from the 4th to the 17th. */
static void test_pairs_give_the_interval_of_the_sign_test(void **state)
{
	CLEANUP(estimate_sample_done) struct estimate_sample sample = {};
	struct estimate estimate;

	for (int i = 20; i > 0; i--)
		estimate_add_round(&sample, 3, &(double){ 3.0 * i }, 1);
	assert_ok(estimate_make(&sample, 1, &estimate));
	expect_near("slowdown", estimate.slowdown, sqrt(10 * 11));
	expect_near("low", estimate.low, 4);
	expect_near("high", estimate.high, 17);

	/* Three or fewer heads in 20 have a chance of 0.13%, and two or fewer of 0.02%. */
	assert_ok(estimate_make(&sample, 5, &estimate));
	expect_near("low among five suspects", estimate.low, 3);
	expect_near("high among five suspects", estimate.high, 18);
}

/* To win three rounds against five controls has a chance of 1 in 216, which is just under 0.5%. */
static void test_too_few_rounds_give_no_estimate(void **state)
{
	CLEANUP(estimate_sample_done) struct estimate_sample sample = {};
	const double controls[] = { 2, 3, 4, 5, 6 };
	struct estimate estimate;

	for (int i = 0; i < 3; i++) {
		expect_int("too few", estimate_make(&sample, 1, &estimate), -ENODATA);
		estimate_add_round(&sample, 1, controls, ARRAY_SIZE(controls));
	}
	expect_int("two suspects", estimate_make(&sample, 2, &estimate), -ENODATA);
	assert_ok(estimate_make(&sample, 1, &estimate));
	expect_near("slowdown", estimate.slowdown, 4);
	expect_near("low", estimate.low, 2);
	expect_near("high", estimate.high, 6);
}

static void test_spells_that_were_not_measured_do_not_count(void **state)
{
	CLEANUP(estimate_sample_done) struct estimate_sample sample = {};

	estimate_add_round(&sample, NAN, (double[]){ 1, 2 }, 2);
	estimate_add_round(&sample, 1, (double[]){ NAN, NAN }, 2);
	estimate_add_round(&sample, 2, (double[]){ NAN, 6 }, 2);
	assert_true(sample.n_rounds == 1 && sample.n_ratios == 1 && sample.n_controls[0] == 1);
	expect_near("ratio", sample.ratios[0], 3);
}

static void test_a_sure_but_slight_slowdown_is_not_confirmed(void **state)
{
	for (int percent = 4; percent <= 6; percent += 2) {
		CLEANUP(estimate_sample_done) struct estimate_sample sample = {};
		struct estimate estimate;

		for (int i = 0; i < ROUNDS; i++)
			estimate_add_round(&sample, 100, &(double){ 100 + percent }, 1);
		assert_ok(estimate_make(&sample, 1, &estimate));
		assert_true(estimate.low > 1 && estimate.is_confirmed == (percent == 6));
	}
}

/* The cost drifts, walks at random, has a rhythm as long as a round, and has rare spikes. */
static struct estimate simulate(double slowdown, size_t n_suspects, unsigned short seed[3])
{
	CLEANUP(estimate_sample_done) struct estimate_sample sample = {};
	struct estimate estimate;
	double level = 1;

	for (int round = 0; round < ROUNDS; round++) {
		double costs[SPELLS];
		long held = nrand48(seed) % SPELLS;

		for (int i = 0; i < SPELLS; i++) {
			level *= 1.01 * exp(0.2 * (erand48(seed) - 0.5));
			costs[i] = level * (i == 0 ? 1.2 : 1) * (erand48(seed) < 0.03 ? 10 : 1);
		}
		SWAP(costs[0], costs[held]);
		estimate_add_round(&sample, costs[0] / slowdown, costs + 1, SPELLS - 1);
	}
	assert_ok(estimate_make(&sample, n_suspects, &estimate));
	return estimate;
}

static void test_the_interval_holds_whatever_the_victim_does(void **state)
{
	static const struct {
		double slowdown;
		size_t n_suspects;
		int min_misses, max_misses, min_confirmed, max_confirmed;
	} cases[] = {
		{ 1, 1, PROBES / 400, PROBES / 80, 0, PROBES / 1000 },
		{ 1, 5, 1, PROBES / 300, 0, PROBES / 1000 },
		{ 1.5, 1, PROBES / 400, PROBES / 80, PROBES * 95 / 100, PROBES },
	};
	unsigned short seed[3] = { 1, 2, 3 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int misses = 0, confirmed = 0;

		for (int j = 0; j < PROBES; j++) {
			struct estimate got =
				simulate(cases[i].slowdown, cases[i].n_suspects, seed);

			misses += got.low > cases[i].slowdown || got.high < cases[i].slowdown;
			confirmed += got.is_confirmed;
		}
		assert_in_range(misses, cases[i].min_misses, cases[i].max_misses);
		assert_in_range(confirmed, cases[i].min_confirmed, cases[i].max_confirmed);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_pairs_give_the_interval_of_the_sign_test),
		cmocka_unit_test(test_too_few_rounds_give_no_estimate),
		cmocka_unit_test(test_spells_that_were_not_measured_do_not_count),
		cmocka_unit_test(test_a_sure_but_slight_slowdown_is_not_confirmed),
		cmocka_unit_test(test_the_interval_holds_whatever_the_victim_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
