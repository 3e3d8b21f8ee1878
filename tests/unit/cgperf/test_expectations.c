/* SPDX-License-Identifier: MIT */
/* The self-test's verdicts on PMUs that are sound, and on PMUs with known faults. */
#include "client/cgperf/doctor/expectations.h"
#include "tests/unit/support.h"

#define CPU_NS (250 * MS)

enum {
	CYCLES,
	INSTRUCTIONS,
	MISSES,
	FAULTS,
	SWITCHES,
	BRANCHES,
	N_EVENTS,
};

#define EVENTS "cycles,instructions,cache-misses,page-faults,context-switches,branches"

/* A CPU of 3 GHz, on which a load takes 20 ns from the cache and 100 ns from memory. */
static struct trial sound_trial(void)
{
	static const struct {
		uint64_t units[UNIT_COUNT], counts[N_EVENTS];
	} loops[LOOP_COUNT] = {
		[LOOP_ADDITIONS] = { { [UNIT_ADDITION] = 744e6, [UNIT_INSTRUCTION] = 768e6 },
				     { 750e6, 769e6, 900 } },
		[LOOP_CACHED] = { { [UNIT_LOAD] = 12e6 }, { 750e6, 36e6, 1e5 } },
		[LOOP_FLUSHED] = { { [UNIT_LOAD] = 2e6 }, { 750e6, 14e6, 2.1e6 } },
		[LOOP_FAULTS] = { { [UNIT_FAULT] = 1e5 }, { 750e6, 5e8, 1e4, 100002 } },
		[LOOP_TURNS] = { { [UNIT_ADDITION] = 713e6, [UNIT_INSTRUCTION] = 736e6 },
				 { 750e6, 750e6 } },
		[LOOP_SWITCHES] = { { [UNIT_SWITCH] = 1e5 }, { 750e6, 5e8, [SWITCHES] = 100001 } },
	};
	struct trial trial = {};

	for (int kind = 0; kind < LOOP_COUNT; kind++) {
		memcpy(trial.loops[kind].work.units, loops[kind].units, sizeof(loops[kind].units));
		trial.loops[kind].work.units[UNIT_NS] = CPU_NS;
		for (int i = 0; i < N_EVENTS; i++)
			trial.loops[kind].counts[i] =
				(struct counter_reading){ loops[kind].counts[i], CPU_NS, CPU_NS };
	}
	trial.loops[LOOP_CACHED].work.load_ns = 240 * MS;
	trial.loops[LOOP_FLUSHED].work.load_ns = 200 * MS;
	return trial;
}

/* Returns a letter for each event: trusted, undecided, wrong, or "-" if it has no check. */
static struct text judge(const char *names, const struct trial *trial, struct text *ret_reasons)
{
	CLEANUP(event_list_done) struct event_list events = events_of(names);
	struct text letters = {};
	struct checks checks;

	*ret_reasons = (struct text){};
	expectations_check(&events, trial, &checks);
	for (size_t i = 0; i < events.n; i++) {
		const struct check *worst = expectations_worst(&checks, i);

		letters.text[i] = "-tuw"[worst ? worst->result + 1 : 0];
		if (worst && worst->reason)
			text_add(ret_reasons, worst->reason);
	}
	return letters;
}

static void expect_verdicts(const struct trial *trial, const char *letters, const char *reason)
{
	struct text reasons;

	expect_text(reason, judge(EVENTS, trial, &reasons).text, letters);
	expect_contains(reasons.text, reason);
}

static void test_one_wrong_count_condemns_only_its_event(void **state)
{
	static const struct {
		enum loop_kind loop;
		int event;
		uint64_t value;
		const char *letters, *reason;
	} cases[] = {
		{ LOOP_ADDITIONS, BRANCHES, 1, "ttttt-", "" },
		{ LOOP_ADDITIONS, INSTRUCTIONS, 700e6, "twttt-", "known number of instructions" },
		{ LOOP_ADDITIONS, INSTRUCTIONS, 850e6, "twttt-", "known number of instructions" },
		{ LOOP_ADDITIONS, CYCLES, 500e6, "wtttt-", "known number of cycles" },
		{ LOOP_ADDITIONS, MISSES, 12e6, "ttwtt-", "loads nothing" },
		{ LOOP_CACHED, MISSES, 11e6, "ttwtt-", "that a cache serves" },
		{ LOOP_FLUSHED, MISSES, 0, "ttwtt-", "hypervisor filters" },
		{ LOOP_FLUSHED, MISSES, 1e5, "ttwtt-", "loads from memory" },
		{ LOOP_FLUSHED, CYCLES, 14e6, "wtttt-", "CPU's clock" },
		{ LOOP_FAULTS, FAULTS, 99000, "tttwt-", "known number of faults" },
		{ LOOP_TURNS, INSTRUCTIONS, 1500e6, "twttt-", "between cgroups" },
		{ LOOP_SWITCHES, SWITCHES, 2e5, "ttttw-", "between cgroups" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct trial trial = sound_trial();

		trial.loops[cases[i].loop].counts[cases[i].event].value = cases[i].value;
		expect_verdicts(&trial, cases[i].letters, cases[i].reason);
	}
}

static void test_an_estimate_may_be_further_off(void **state)
{
	struct trial trial = sound_trial();

	trial.loops[LOOP_ADDITIONS].counts[INSTRUCTIONS] =
		(struct counter_reading){ 700e6, CPU_NS, CPU_NS / 2 };
	expect_verdicts(&trial, "ttttt-", "");
	trial.loops[LOOP_ADDITIONS].counts[INSTRUCTIONS].value = 600e6;
	expect_verdicts(&trial, "twttt-", "instructions");
}

static void test_what_was_not_measured_is_neither_trusted_nor_wrong(void **state)
{
	struct trial trial = sound_trial();

	trial.loops[LOOP_FLUSHED].counts[MISSES] = (struct counter_reading){ 0, CPU_NS, 0 };
	expect_verdicts(&trial, "ttutt-", "no hardware counter");

	trial = sound_trial();
	trial.loops[LOOP_FAULTS].work.units[UNIT_NS] = MS;
	expect_verdicts(&trial, "tttut-", "too busy");

	trial = sound_trial();
	trial.loops[LOOP_FLUSHED] = (struct trial_loop){};
	expect_verdicts(&trial, "ututt-", "does not run on this machine");

	trial = sound_trial();
	trial.loops[LOOP_CACHED].work.units[UNIT_LOAD] = 3e6;
	trial.loops[LOOP_CACHED].counts[MISSES].value = 2.5e6;
	expect_verdicts(&trial, "ttutt-", "when the host is quiet");

	trial = sound_trial();
	trial.info.events[CYCLES].error = -ENOENT;
	expect_verdicts(&trial, "-tttt-", "");
}

static void test_an_event_that_leaves_out_the_loops_mode_is_unchecked(void **state)
{
	struct trial trial = sound_trial();
	struct text reasons;

	expect_text("user",
		    judge("cycles:u,instructions:u,cache-misses:u,page-faults:u,context-switches:u",
			  &trial, &reasons)
			    .text,
		    "tttt-");
	expect_text("kernel",
		    judge("cycles:k,instructions:k,cache-misses:k,page-faults:k,context-switches:k",
			  &trial, &reasons)
			    .text,
		    "----t");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_one_wrong_count_condemns_only_its_event),
		cmocka_unit_test(test_an_estimate_may_be_further_off),
		cmocka_unit_test(test_what_was_not_measured_is_neither_trusted_nor_wrong),
		cmocka_unit_test(test_an_event_that_leaves_out_the_loops_mode_is_unchecked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
