/* SPDX-License-Identifier: MIT */
/* Tests the rules for names and jobs, and how often files are polled for them. */
#include "daemon/discovery/naming.h"
#include "lib/util/clock.h"
#include "tests/unit/support.h"

#define UUID "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"
#define LONG "a-deployment-whose-name-goes-on-and-on-and-on-a-bit"

static void test_names_from_paths(void **state)
{
	static const char *const cases[][3] = {
		{ "/system.slice/ssh.service", "ssh.service", "ssh.service" },
		{ "/system.slice/getty@tty1.service", "getty@tty1.service", "getty@.service" },
		{ "/system.slice/a@b\\x2dc@d.service", "a@b-c@d.service", "a@.service" },
		{ "/lxc.payload.web\\x2d1", "web\\x2d1", "web\\x2d1" },
		{ "/machine-my\\x2dbox.scope", "my-box", "my-box" },
		{ "/machine-a\\x2fb\\x2Fc.scope", "a\\x2fb\\x2Fc", "a\\x2fb\\x2Fc" },
		{ "/machine-qemu\\x2d12\\x2dvm.scope", "qemu-12-vm", "qemu-vm" },
		{ "/machine-a\\x00\\xg1\\x2.scope", "a\\x00\\xg1\\x2", "a\\x00\\xg1\\x2" },
		{ "/nomad.slice/" UUID ".web.scope", "web-0a1b2c3d", "web" },
		{ "/slurm/uid_1/job_17", "job_17", "job_17" },
		{ "/docker/" ID, "", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct recognition recognition;
		struct names_builder builder;

		assert_true(recognition_from_cgroup(cases[i][0], NULL, &recognition));
		name_rules_from_path(&recognition, &builder);
		expect_text(cases[i][0], builder.values[NAMES_NAME], cases[i][1]);
		expect_text(cases[i][0], builder.values[NAMES_JOB], cases[i][2]);
	}
}

static void test_replicas_of_a_pod_share_a_job(void **state)
{
	static const char *const cases[][2] = {
		{ "web-7d4b9c-x2x9z", "web" },
		{ "my-web-5d78c9869d-24567", "my-web" },
		{ "web-2-5d78c9869d-x2x9z", "web-2" },
		{ "db-0", "db" },
		{ "db-pgsql-12", "db-pgsql" },
		{ "kube-proxy-x2x9z", "kube-proxy" },
		{ "agent-pgsql-x2x9z", "agent-pgsql" },
		{ "backup-28391040-x2x9z", "backup" },
		{ "train-3-x2x9z", "train" },
		{ "train-28391040-3-x2x9z", "train" },
		{ LONG "-5d78c9x2x9z", LONG },
		{ LONG "-longerx2x9z", LONG "-longer" },
		{ "my-nginx", "my-nginx" },
		{ "x2x9z", "x2x9z" },
		{ "-0", "-0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct names_builder builder = {};

		assert_true(name_rules_pod(&builder, "ns", cases[i][0], "c"));
		expect_text("name", builder.values[NAMES_NAME], textf("ns/%s/c", cases[i][0]).text);
		expect_text("job", builder.values[NAMES_JOB], textf("ns/%s/c", cases[i][1]).text);
	}
}

static void test_instances_of_an_executor_share_a_job(void **state)
{
	static const char *const cases[][2] = {
		{ "shop_web." UUID, "f/shop_web" },
		{ "shop_web.instance-" UUID "._app.1", "f/shop_web" },
		{ "thermos-www-prod-web-3-" UUID, "f/thermos-www-prod-web" },
		{ UUID, "f/" UUID },
		{ "default", "f/default" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct names_builder builder = {};

		assert_true(name_rules_mesos(&builder, "f", cases[i][0]));
		expect_text(cases[i][0], builder.values[NAMES_JOB], cases[i][1]);
	}
}

static void test_no_part_may_pass_for_several(void **state)
{
	struct names_builder builder = {}, empty = {};

	assert_false(name_rules_plain(&builder, "shop/web/nginx"));
	assert_false(name_rules_compose(&builder, "shop/web", "nginx"));
	assert_false(name_rules_ecs(&builder, "shop", "web/nginx"));
	assert_false(name_rules_task(&builder, "shop", "/nginx"));
	assert_false(name_rules_pod(&builder, "shop", "", "nginx"));
	assert_false(name_rules_pod(&builder, "shop", "web", NULL));
	assert_memory_equal(&builder, &empty, sizeof(builder));
}

static void test_values_are_cut_and_escaped(void **state)
{
	char raw[2 * NAMES_MAX_PART_BYTES] = "";
	struct names_builder builder;

	memset(raw, '\n', sizeof(raw) - 1);
	for (size_t i = 0; i < NAMES_FIELD_COUNT; i++)
		names_builder_join(&builder, i, raw, raw, raw);

	CLEANUP(freep) struct names *names = names_new(&builder);
	for (size_t i = 0; i < NAMES_FIELD_COUNT; i++) {
		assert_int_equal(strlen(names_get(names, i)),
				 3 * strlen("%0A") * NAMES_MAX_PART_BYTES + 2);
		expect_contains(names_get(names, i), "%0A/%0A");
	}
}

static void test_polls_are_quick_at_first_and_rare_later(void **state)
{
	const uint64_t submitted_ns = 12345 * MS, hour_ns = 3600 * SECOND;
	size_t polls = 0;

	for (uint64_t now_ns = submitted_ns, next_ns; now_ns < hour_ns; now_ns = next_ns, polls++) {
		next_ns = naming_next_poll(submitted_ns, now_ns, NAME_LOOKUP_UNNAMED);
		assert_in_range(next_ns - now_ns, 1,
				now_ns - submitted_ns < 100 * MS ? 20 * MS : 9 * SECOND);
	}
	assert_in_range(polls, 400, 500);
	assert_int_equal(naming_next_poll(0, hour_ns, NAME_LOOKUP_UNNAMED),
			 naming_next_poll(submitted_ns, hour_ns + MS, NAME_LOOKUP_UNNAMED));
}

static void test_polls_thin_out_once_there_is_a_name(void **state)
{
	size_t polls = 0;

	for (uint64_t now_ns = 0, next_ns; now_ns < 3600 * SECOND; now_ns = next_ns) {
		next_ns = naming_next_poll(0, now_ns, NAME_LOOKUP_AWAITS_RENAME);
		assert_in_range(next_ns - now_ns, SECOND, 35 * SECOND);
	}
	for (uint64_t now_ns = 3600 * SECOND; now_ns < 7200 * SECOND; polls++)
		now_ns = naming_next_poll(0, now_ns, NAME_LOOKUP_AWAITS_DETAILS);
	assert_in_range(polls, 4, 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names_from_paths),
		cmocka_unit_test(test_replicas_of_a_pod_share_a_job),
		cmocka_unit_test(test_instances_of_an_executor_share_a_job),
		cmocka_unit_test(test_no_part_may_pass_for_several),
		cmocka_unit_test(test_values_are_cut_and_escaped),
		cmocka_unit_test(test_polls_are_quick_at_first_and_rare_later),
		cmocka_unit_test(test_polls_thin_out_once_there_is_a_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
