/* SPDX-License-Identifier: MIT */
/* Which CPUs share what, on a made-up sysfs, and where that puts a container. */
#include "daemon/monitor/placement.h"
#include "tests/unit/support.h"

/* Two sockets of two cores with two threads each. The second socket has a cache for each core. */
static void make_cpus(void)
{
	for (int cpu = 0; cpu < 8; cpu++) {
		int core = cpu % 4;
		struct text siblings = textf("%d,%d\n", core, core + 4);
		const char *socket = core < 2 ? "0-1,4-5\n" : "2-3,6-7\n";

		write_file(textf("cpu%d/topology/thread_siblings_list", cpu).text, siblings.text);
		write_file(textf("cpu%d/cache/index0/shared_cpu_list", cpu).text, siblings.text);
		write_file(textf("cpu%d/cache/index3/shared_cpu_list", cpu).text,
			   core < 2 ? socket : siblings.text);
		write_file(textf("cpu%d/node%d/cpulist", cpu, core / 2).text, socket);
	}
}

static void test_groups_and_placements(void **state)
{
	CLEANUP(topology_done) struct topology topology = {};
	CLEANUP(placement_log_done) struct placement_log log = {};
	CLEANUP(arena_done) struct arena arena = {};

	make_cpus();
	topology_update(&topology, ".", &(struct cpu_mask){ { 0xff } });
	expect_json("topology", &placement_topology_message(&topology, &arena)->base,
		    "{'cores':['0,4','1,5','2,6','3,7'],'caches':['0-1,4-5','2,6','3,7'],"
		    "'nodes':['0-1,4-5','2-3,6-7']}");

	placement_log_add(&log, 1, 10);
	placement_log_add(&log, 7, 20);
	expect_json("both", &placement_message(&log, 0, &topology, &arena)->base,
		    "{'cpus':'1,7','cores':10,'caches':5,'nodes':3}");
	expect_json("later", &placement_message(&log, 15, &topology, &arena)->base,
		    "{'cpus':'7','cores':8,'caches':4,'nodes':2}");
	assert_null(placement_message(&log, 25, &topology, &arena));
}

static void test_cpus_of_which_nothing_is_known_may_share_anything(void **state)
{
	CLEANUP(topology_done) struct topology topology = {};
	CLEANUP(arena_done) struct arena arena = {};

	topology_update(&topology, ".", &(struct cpu_mask){ { 0x5 } });
	expect_json("topology", &placement_topology_message(&topology, &arena)->base,
		    "{'cores':['0,2'],'caches':['0,2'],'nodes':['0,2']}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_groups_and_placements, scratch_enter,
						scratch_leave),
		cmocka_unit_test_setup_teardown(
			test_cpus_of_which_nothing_is_known_may_share_anything, scratch_enter,
			scratch_leave),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
