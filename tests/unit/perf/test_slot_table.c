/* SPDX-License-Identifier: MIT */
/* How the bpf engine adds up its slots, with the BPF program simulated. */
#include <inttypes.h>

#include "lib/perf/engine.h"
#include "tests/unit/perf/fake_bpf.h"

#define N_EVENTS 2
#define MAX_DEPTH 32
#define ROOT FAKE_BPF_ROOT

static struct slot_fixture {
	struct event_list events;
	struct engine *engine;
	const struct engine_info *info;
	struct engine_totals *totals[FAKE_BPF_MAX_CGROUPS]; /* by cgroup id, while it is tracked */
} f;

static struct engine_totals *tracked_ancestor(uint64_t id)
{
	do
		id = fake_bpf.parent_of[id];
	while (id && !f.totals[id]);
	return f.totals[id];
}

static int track_with(uint64_t id, unsigned flags)
{
	uint64_t ancestor_ids[MAX_DEPTH + 1] = {};
	struct engine_track_request request = { .cgroup_id = id,
						.parent = tracked_ancestor(id),
						.ancestor_ids = ancestor_ids,
						.flags = flags };

	for (uint64_t n = 0, above = id; n < MAX_DEPTH && above; n++)
		ancestor_ids[n] = above = fake_bpf.parent_of[above];
	return engine_track(f.engine, &request, &f.totals[id]);
}

static bool is_within(uint64_t id, uint64_t ancestor)
{
	while (id && id != ancestor)
		id = fake_bpf.parent_of[id];
	return id;
}

/* Tracks a cgroup and visits those below it, from the top down, as the daemon does. */
static uint64_t track(uint64_t id)
{
	assert_ok(track_with(id, ENGINE_TRACK_COUNT));
	for (uint64_t below = id + 1; below <= fake_bpf.last_id; below++)
		if (is_within(below, id))
			engine_reparent(f.engine, below, tracked_ancestor(below));
	engine_commit(f.engine);
	return id;
}

static void untrack(uint64_t id)
{
	engine_untrack(f.engine, TAKE_PTR(f.totals[id]));
}

/* The second event counts twice as much as the first. */
static void run(uint64_t id, int cpu, uint64_t n)
{
	fake_bpf_run(id, cpu, (struct charge_counter[]){ { n, MS }, { 2 * n, MS } });
}

static const struct counter_total *read_totals(uint64_t id)
{
	assert_ok(engine_sync(f.engine));
	engine_read(f.engine, f.totals[id]);
	assert_int_equal(f.totals[id]->gaps, 0);
	return f.totals[id]->counts;
}

#define assert_counted(id, n)                                                \
	do {                                                                 \
		const struct counter_total *counts_ = read_totals(id);       \
		assert_int_equal(counts_[0].total.value, n);                 \
		assert_int_equal(counts_[1].total.value, UINT64_C(2) * (n)); \
	} while (0)

/* Enough rounds for a cgroup that was just born to lose its slot. */
static void expire_pending(void)
{
	engine_gc(f.engine);
	engine_gc(f.engine);
}

static struct charge_slot *slot_of(uint64_t id)
{
	return charge_loader_slot(fake_bpf.loader, fake_bpf.slot_of[id]);
}

/* Starts the engine with the root tracked, and with slots for new cgroups. */
static int setup(void **state)
{
	struct engine_options options = { ENGINE_BPF, &f.events };
	struct problem why;

	kernel_boot("0-1");
	f.events = events_of("cycles,cache-misses");
	expect(engine_new(&options, &why, &f.engine) == 0, "%s", why.text);
	f.info = engine_info(f.engine);
	track(ROOT);
	engine_gc(f.engine);
	return 0;
}

static int teardown(void **state)
{
	for (uint64_t id = ROOT; id <= fake_bpf.last_id; id++)
		untrack(id);
	engine_free(f.engine);
	event_list_done(&f.events);
	return 0;
}

#define slot_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static void test_an_adopted_cgroup_is_counted_from_its_birth(void **state)
{
	uint64_t before_ns = monotonic_ns(), id = fake_bpf_mkdir(ROOT), after_ns = monotonic_ns();

	run(id, 0, 100);
	run(id, 1, 20);
	engine_gc(f.engine);
	track(id);

	assert_true(f.totals[id]->from_birth);
	assert_in_range(f.totals[id]->since_ns, before_ns, after_ns);
	assert_counted(id, 120);
	assert_counted(ROOT, 120);
	assert_int_equal(track_with(id, ENGINE_TRACK_COUNT), -EEXIST);
}

static void test_births_are_reported_in_order_until_their_slots_go(void **state)
{
	uint64_t parent = fake_bpf_mkdir(ROOT), child = fake_bpf_mkdir(parent);

	assert_int_equal(engine_oldest_birth(f.engine)->cgroup_id, parent);
	engine_drop_oldest_birth(f.engine);
	engine_gc(f.engine);
	assert_int_equal(engine_oldest_birth(f.engine)->cgroup_id, child);
	assert_int_equal(engine_oldest_birth(f.engine)->parent_id, parent);
	assert_string_equal(engine_oldest_birth(f.engine)->name, "cgroup3");

	engine_gc(f.engine);
	assert_null(engine_oldest_birth(f.engine));
	assert_int_equal(engine_track(f.engine, &(struct engine_track_request){ child, -1 },
				      &f.totals[child]),
			 -ENODEV);
}

static void test_a_flush_takes_what_a_cpu_still_holds(void **state)
{
	uint64_t id = track(fake_bpf_mkdir(ROOT));

	run(fake_bpf_mkdir(id), 1, 70);
	engine_flush(f.engine, f.totals[id]);
	engine_read(f.engine, f.totals[id]);
	assert_int_equal(f.totals[id]->counts[0].total.value, 70);
}

static void test_a_birth_that_was_not_read_yet_counts_for_its_ancestors(void **state)
{
	run(fake_bpf_mkdir(fake_bpf_mkdir(ROOT)), 0, 100);
	assert_counted(ROOT, 100);
}

static void test_a_cgroup_without_a_slot_is_counted_from_the_commit(void **state)
{
	uint64_t id, before_ns;

	fake_bpf.misses_births = true;
	id = fake_bpf_mkdir(ROOT);
	run(id, 0, 100);
	before_ns = monotonic_ns();
	track(id);
	run(id, 0, 5);

	assert_false(f.totals[id]->from_birth);
	assert_true(f.totals[id]->since_ns > before_ns);
	assert_counted(id, 5);
	assert_counted(ROOT, 105);
	engine_gc(f.engine);
	assert_int_equal(f.info->missed_births, 1);
}

static void test_each_level_includes_those_below_and_no_sibling(void **state)
{
	uint64_t outer = track(fake_bpf_mkdir(ROOT)), middle = fake_bpf_mkdir(outer);
	uint64_t inner = track(fake_bpf_mkdir(middle)), sibling = track(fake_bpf_mkdir(ROOT));

	run(outer, 0, 1);
	run(middle, 1, 10);
	run(inner, 0, 100);
	run(sibling, 1, 1000);

	assert_counted(inner, 100);
	assert_counted(outer, 111);
	assert_counted(sibling, 1000);
	assert_counted(ROOT, 1111);
	assert_int_equal(engine_host(f.engine)->counts[0].total.value, 1111);
}

static void test_a_pending_slot_lasts_one_whole_round(void **state)
{
	uint64_t id = fake_bpf_mkdir(ROOT);

	run(id, 0, 100);
	engine_gc(f.engine);
	assert_int_equal(f.info->map_entries, 2);
	engine_gc(f.engine);
	assert_int_equal(f.info->map_entries, 1);

	run(id, 0, 10);
	assert_counted(ROOT, 110);
	assert_counted(track(id), 0);
}

static void test_a_late_parent_gets_only_what_follows(void **state)
{
	uint64_t parent = fake_bpf_mkdir(ROOT), child = track(fake_bpf_mkdir(parent));

	expire_pending();
	run(child, 0, 100);
	assert_counted(ROOT, 100);
	/* This is still uncharged when the parent is tracked. */
	run(child, 0, 10);
	track(parent);
	run(child, 0, 1);

	assert_counted(parent, 1);
	assert_counted(child, 111);
	assert_counted(ROOT, 111);
}

static void test_an_adopted_cgroup_includes_a_descendant_that_was_tracked_late(void **state)
{
	uint64_t parent = fake_bpf_mkdir(ROOT), child;

	fake_bpf.misses_births = true;
	child = fake_bpf_mkdir(fake_bpf_mkdir(parent));
	run(child, 0, 100);
	track(child);
	run(child, 0, 10);
	assert_counted(ROOT, 110);
	track(parent);
	run(child, 0, 1);

	assert_true(f.totals[parent]->from_birth);
	assert_counted(parent, 111);
	assert_counted(child, 11);
	assert_counted(ROOT, 111);
}

static void test_a_slot_that_is_already_below_its_parent_stays(void **state)
{
	uint64_t parent = fake_bpf_mkdir(ROOT), middle = fake_bpf_mkdir(parent);

	run(fake_bpf_mkdir(middle), 0, 100);
	assert_counted(ROOT, 100);
	assert_counted(track(parent), 100);
	assert_counted(track(middle), 100);
}

static void test_a_retired_slot_is_folded_into_its_parent(void **state)
{
	uint64_t outer = track(fake_bpf_mkdir(ROOT)), middle = track(fake_bpf_mkdir(outer));
	uint64_t inner = track(fake_bpf_mkdir(middle));

	run(inner, 1, 100);
	run(middle, 0, 10);
	untrack(middle);
	/* The CPU has not switched, so it still charges the retired slot. */
	run(middle, 0, 1);
	engine_gc(f.engine);
	assert_int_equal(f.info->map_entries, 3);
	assert_counted(outer, 111);

	run(inner, 1, 1000);
	run(middle, 0, 10000);
	assert_counted(outer, 11111);
	assert_counted(inner, 1100);
}

static void test_a_slot_is_not_freed_while_a_cpu_may_charge_it(void **state)
{
	uint64_t id = track(fake_bpf_mkdir(ROOT));

	run(id, 1, 100);
	untrack(id);
	fake_bpf.sync_errors[1] = -EBUSY;
	engine_gc(f.engine);
	assert_int_equal(f.info->map_entries, 2);

	fake_bpf.sync_errors[1] = 0;
	engine_gc(f.engine);
	assert_int_equal(f.info->map_entries, 1);
	assert_counted(ROOT, 100);
}

static void test_a_reused_slot_starts_clean(void **state)
{
	uint64_t old, next;
	uint32_t slot;

	fake_bpf.misses_births = true;
	old = fake_bpf_mkdir(ROOT);
	next = fake_bpf_mkdir(ROOT);
	assert_ok(track_with(old, ENGINE_TRACK_COUNT | ENGINE_TRACK_TENANT));
	slot = fake_bpf.slot_of[old];
	run(old, 0, 100);
	untrack(old);
	engine_gc(f.engine);

	track(next);
	assert_int_equal(fake_bpf.slot_of[next], slot);
	assert_int_equal(slot_of(next)->tenant, CHARGE_NO_SLOT);
	run(next, 0, 1);
	assert_counted(next, 1);
	assert_counted(ROOT, 101);
}

static void test_a_full_table_refuses_and_loses_nothing(void **state)
{
	uint64_t id;
	int r;

	do
		id = fake_bpf_mkdir(ROOT);
	while ((r = track_with(id, ENGINE_TRACK_COUNT)) == 0);
	assert_int_equal(r, -ENOSPC);
	engine_gc(f.engine);
	assert_int_equal(f.info->map_entries, CHARGE_SLOTS - 1);
	assert_int_equal(f.info->map_capacity, CHARGE_SLOTS - 1);
	assert_int_equal(id - ROOT, CHARGE_SLOTS - 1);

	run(id, 0, 100);
	run(id - 1, 1, 10);
	assert_counted(ROOT, 110);

	untrack(id - 1);
	engine_gc(f.engine);
	assert_counted(ROOT, 110);
	id = fake_bpf_mkdir(ROOT);
	run(id, 0, 1);
	assert_counted(track(id), 1);
	assert_counted(ROOT, 111);
}

static void test_a_slot_that_the_map_refuses_is_not_leaked(void **state)
{
	uint64_t id;

	fake_bpf.map_is_full = true;
	id = fake_bpf_mkdir(ROOT);
	assert_int_equal(track_with(id, ENGINE_TRACK_COUNT), -ENOSPC);
	run(id, 0, 100);
	engine_gc(f.engine);
	assert_int_equal(f.info->map_entries, 1);
	assert_counted(ROOT, 100);
}

static void test_lost_time_is_scaled_up_once(void **state)
{
	uint64_t id = fake_bpf_mkdir(ROOT);
	const struct counter_total *counts;

	fake_bpf_run(id, 0, (struct charge_counter[]){ { 100, 4 * MS }, { 100, MS, 3 * MS } });
	for (int round = 0; round < 2; round++) {
		counts = read_totals(ROOT);
		assert_int_equal(counts[0].total.value, 100);
		assert_int_equal(counts[1].total.value, 400);
		assert_int_equal(counts[1].total.enabled_ns, 4 * MS);
		assert_int_equal(counts[1].total.running_ns, MS);
		expire_pending();
	}
}

static void test_the_outermost_tenant_pays_for_births(void **state)
{
	uint64_t outer = fake_bpf_mkdir(ROOT), inner = fake_bpf_mkdir(outer);
	uint64_t leaf = fake_bpf_mkdir(inner), other = track(fake_bpf_mkdir(ROOT));

	assert_ok(track_with(outer, ENGINE_TRACK_TENANT));
	assert_ok(track_with(inner, ENGINE_TRACK_TENANT));
	assert_int_equal(slot_of(leaf)->tenant, fake_bpf.slot_of[outer]);
	assert_int_equal(slot_of(other)->tenant, CHARGE_NO_SLOT);

	untrack(outer);
	engine_gc(f.engine);
	assert_int_equal(slot_of(leaf)->tenant, fake_bpf.slot_of[inner]);

	assert_ok(track_with(outer, ENGINE_TRACK_TENANT));
	engine_reparent(f.engine, inner, f.totals[outer]);
	assert_int_equal(slot_of(leaf)->tenant, fake_bpf.slot_of[outer]);
}

static void test_a_counter_that_cannot_be_read_is_a_gap(void **state)
{
	assert_ok(engine_sync(f.engine));
	assert_int_equal(engine_host(f.engine)->gaps, 0);
	fake_bpf.loader->cpus[1].failures++;
	assert_ok(engine_sync(f.engine));
	assert_int_equal(engine_host(f.engine)->gaps, 1);

	run(ROOT, 1, 100);
	assert_counted(ROOT, 100);
}

static bool watches_resumes_after(uint64_t ns)
{
	kernel_pass(ns);
	engine_gc(f.engine);
	return fake_bpf.watches_resumes;
}

static void test_resumes_are_watched_for_a_minute_and_again_once_a_switch_is_unseen(void **state)
{
	assert_true(watches_resumes_after(59 * SECOND));
	assert_false(watches_resumes_after(2 * SECOND));
	assert_false(watches_resumes_after(SECOND));
	fake_bpf.loader->globals->misses_switches = true;
	assert_true(watches_resumes_after(SECOND));
	assert_true(watches_resumes_after(3600 * SECOND));
}

static void test_a_quiet_table_makes_no_system_calls(void **state)
{
	uint64_t id = track(fake_bpf_mkdir(ROOT));

	fake_bpf.system_calls = 0;
	engine_reparent(f.engine, id, f.totals[ROOT]);
	engine_commit(f.engine);
	engine_read(f.engine, f.totals[id]);
	engine_gc(f.engine);
	assert_int_equal(fake_bpf.system_calls, 0);
}

#define MODEL_ROUNDS 40
#define MODEL_STEPS 500
#define MODEL_CGROUPS 24

/* The model knows nothing of slots. It adds all work to the cgroup and to each ancestor. */
static struct slot_model {
	uint64_t seed;
	unsigned short random[3];
	struct {
		struct counter_reading
			sums[N_EVENTS]; /* since birth, or since it was tracked late */
		uint64_t last_value;	/* of the multiplexed event */
	} cgroups[MODEL_CGROUPS + 1];
} model;

static uint64_t random_below(uint64_t bound)
{
	return nrand48(model.random) % bound;
}

/* The first event always runs, and the second is multiplexed. */
static void model_run(uint64_t id)
{
	uint64_t ns = 1 + random_below(MS), lost_ns = random_below(ns);
	const struct charge_counter amounts[] = { { random_below(1000), ns },
						  { random_below(1000), ns - lost_ns, lost_ns } };

	fake_bpf_run(id, (int)random_below(FAKE_BPF_CPUS), amounts);
	for (; id; id = fake_bpf.parent_of[id])
		for (size_t i = 0; i < N_EVENTS; i++)
			counter_reading_add(&model.cgroups[id].sums[i],
					    (struct counter_reading){ amounts[i].value, ns,
								      amounts[i].running_ns });
}

static void model_track(uint64_t id)
{
	track(id);
	if (!f.totals[id]->from_birth)
		memset(&model.cgroups[id], 0, sizeof(model.cgroups[id]));
}

static void model_check(uint64_t id)
{
	const struct counter_total *counts = read_totals(id);
	const struct counter_reading *want = model.cgroups[id].sums;
	struct text what = textf("CGPERF_SEED=%" PRIu64 ", cgroup %" PRIu64, model.seed, id);

	expect_int(what.text, (int64_t)counts[0].total.value, (int64_t)want[0].value);
	for (size_t i = 0; i < N_EVENTS; i++) {
		expect_int(what.text, (int64_t)counts[i].total.enabled_ns,
			   (int64_t)want[i].enabled_ns);
		expect_int(what.text, (int64_t)counts[i].total.running_ns,
			   (int64_t)want[i].running_ns);
	}
	expect(counts[1].total.value >= max_u64(want[1].value, model.cgroups[id].last_value),
	       "%s: the scaled total fell", what.text);
	model.cgroups[id].last_value = counts[1].total.value;
}

static void model_step(void)
{
	uint64_t id = ROOT + random_below(fake_bpf.last_id), action = random_below(20);

	if (action < 1 && fake_bpf.last_id < MODEL_CGROUPS) {
		fake_bpf.misses_births = random_below(4) == 0;
		fake_bpf_mkdir(id);
	} else if (action < 2) {
		engine_gc(f.engine);
	} else if (action < 4) {
		untrack(id);
	} else if (action < 8 && !f.totals[id]) {
		model_track(id);
	} else if (action < 8) {
		model_check(id);
	} else {
		model_run(id);
	}
}

static void test_every_subtree_is_exact_whatever_happens(void **state)
{
	const char *chosen = getenv("CGPERF_SEED");
	uint64_t first_seed = chosen ? strtoull(chosen, NULL, 10) : 1;

	for (uint64_t seed = first_seed; seed < first_seed + MODEL_ROUNDS; seed++) {
		model = (struct slot_model){ seed, { seed >> 32, seed, seed >> 16 } };
		for (int step = 0; step < MODEL_STEPS; step++)
			model_step();

		for (uint64_t id = ROOT; id <= fake_bpf.last_id; id++) {
			if (f.totals[id])
				model_check(id);
			untrack(id);
		}
		expire_pending();
		assert_int_equal(f.info->map_entries, 0);
		teardown(state);
		setup(state);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		slot_test(test_an_adopted_cgroup_is_counted_from_its_birth),
		slot_test(test_births_are_reported_in_order_until_their_slots_go),
		slot_test(test_a_flush_takes_what_a_cpu_still_holds),
		slot_test(test_a_birth_that_was_not_read_yet_counts_for_its_ancestors),
		slot_test(test_a_cgroup_without_a_slot_is_counted_from_the_commit),
		slot_test(test_each_level_includes_those_below_and_no_sibling),
		slot_test(test_a_pending_slot_lasts_one_whole_round),
		slot_test(test_a_late_parent_gets_only_what_follows),
		slot_test(test_an_adopted_cgroup_includes_a_descendant_that_was_tracked_late),
		slot_test(test_a_slot_that_is_already_below_its_parent_stays),
		slot_test(test_a_retired_slot_is_folded_into_its_parent),
		slot_test(test_a_slot_is_not_freed_while_a_cpu_may_charge_it),
		slot_test(test_a_reused_slot_starts_clean),
		slot_test(test_a_full_table_refuses_and_loses_nothing),
		slot_test(test_a_slot_that_the_map_refuses_is_not_leaked),
		slot_test(test_lost_time_is_scaled_up_once),
		slot_test(test_the_outermost_tenant_pays_for_births),
		slot_test(test_a_counter_that_cannot_be_read_is_a_gap),
		slot_test(test_resumes_are_watched_for_a_minute_and_again_once_a_switch_is_unseen),
		slot_test(test_a_quiet_table_makes_no_system_calls),
		slot_test(test_every_subtree_is_exact_whatever_happens),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
