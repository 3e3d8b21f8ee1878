/* SPDX-License-Identifier: MIT */
/* What containers are called, and how a message tells it. */
#include "daemon/discovery/finder.h"
#include "daemon/monitor/container.h"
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
		struct draft draft;

		assert_true(layout_recognise(cases[i][0], NULL, &recognition));
		draft_from_path(&recognition, &draft);
		expect_text(cases[i][0], draft.values[NAMES_NAME], cases[i][1]);
		expect_text(cases[i][0], draft.values[NAMES_JOB], cases[i][2]);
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
		struct draft draft = {};

		assert_true(draft_pod(&draft, "ns", cases[i][0], "c"));
		expect_text("name", draft.values[NAMES_NAME], textf("ns/%s/c", cases[i][0]).text);
		expect_text("job", draft.values[NAMES_JOB], textf("ns/%s/c", cases[i][1]).text);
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
		struct draft draft = {};

		assert_true(draft_executor(&draft, "f", cases[i][0]));
		expect_text(cases[i][0], draft.values[NAMES_JOB], cases[i][1]);
	}
}

static void test_no_part_may_pass_for_several(void **state)
{
	struct draft draft = {}, empty = {};

	assert_false(draft_plain(&draft, "shop/web/nginx"));
	assert_false(draft_compose(&draft, "shop/web", "nginx"));
	assert_false(draft_ecs(&draft, "shop", "web/nginx"));
	assert_false(draft_task(&draft, "shop", "/nginx"));
	assert_false(draft_pod(&draft, "shop", "", "nginx"));
	assert_false(draft_pod(&draft, "shop", "web", NULL));
	assert_memory_equal(&draft, &empty, sizeof(draft));
}

static void test_values_are_cut_and_escaped(void **state)
{
	char raw[2 * NAME_PART_MAX] = "";
	struct draft draft;

	memset(raw, '\n', sizeof(raw) - 1);
	for (size_t i = 0; i < NAME_FIELD_COUNT; i++)
		draft_join(&draft, i, raw, raw, raw);

	CLEANUP(freep) struct names *names = names_new(&draft);
	for (size_t i = 0; i < NAME_FIELD_COUNT; i++) {
		assert_int_equal(strlen(names_get(names, i)),
				 3 * strlen("%0A") * NAME_PART_MAX + 2);
		expect_contains(names_get(names, i), "%0A/%0A");
	}
}

static struct container *make(const char *path, struct container *parent, bool nested)
{
	struct recognition recognition;
	struct container_identity identity = { path, &recognition, parent, .nested = nested };
	struct container *container;

	if (!layout_recognise(path, NULL, &recognition))
		identity.recognition = NULL;
	assert_ok(container_new(&identity, &container));
	return container;
}

static void put_in_pod(struct container *container, const char *pod)
{
	struct draft draft = {};

	assert_true(draft_pod(&draft, "shop", pod, "nginx"));
	free(TAKE(container->names, names_new(&draft)));
}

static Cgperf__V1__Container describe(struct container *container, struct arena *arena)
{
	Cgperf__V1__Container message = CGPERF__V1__CONTAINER__INIT;

	assert_ok(container_describe(container, arena, &message));
	return message;
}

static void test_a_message_outlasts_a_change_of_name(void **state)
{
	CLEANUP(container_unrefp) struct container *web = make("/docker/" ID, NULL, false);
	CLEANUP(arena_done) struct arena arena = {};

	put_in_pod(web, "web-0");
	Cgperf__V1__Container before = describe(web, &arena);
	put_in_pod(web, "new-0");
	put_in_pod(web, "old-0");

	assert_string_equal(describe(web, &arena).name, "shop/old-0/nginx");
	assert_string_equal(before.name, "shop/web-0/nginx");
	assert_string_equal(before.job, "shop/web/nginx");
	assert_int_equal(before.n_labels, 3);
	expect_json("label", &before.labels[1]->base, "{'key':'pod','value':'web-0'}");
}

static void test_nested_jobs_begin_with_the_parents(void **state)
{
	struct container *outer = make("/docker/" ID, NULL, false);
	struct container *box = make("/docker/" ID "/lxc/box", outer, true);
	CLEANUP(container_unrefp)
	struct container *unit = make("/docker/" ID "/lxc/box/system.slice/a@1.service", box, true);
	CLEANUP(container_unrefp) struct container *user = make("/user.slice/lxc/box", NULL, true);
	CLEANUP(arena_done) struct arena arena = {};

	assert_string_equal(describe(unit, &arena).job, ID "//box//a@.service");
	put_in_pod(outer, "web-0");
	container_unref(box);
	container_unref(outer);
	assert_string_equal(describe(unit, &arena).job, "shop/web/nginx//box//a@.service");
	assert_string_equal(describe(user, &arena).job, "/user.slice/lxc/box");
	assert_null(container_name(unit));
	assert_null(describe(user, &arena).name);
}

static void test_looks_are_quick_at_first_and_rare_later(void **state)
{
	const uint64_t asked_ns = 12345 * MS, hour_ns = 3600 * SECOND;
	size_t looks = 0;

	for (uint64_t now_ns = asked_ns, next_ns; now_ns < hour_ns; now_ns = next_ns, looks++) {
		next_ns = finder_next_look(asked_ns, now_ns);
		assert_in_range(next_ns - now_ns, 1,
				now_ns - asked_ns < 100 * MS ? 20 * MS : 9 * SECOND);
	}
	assert_in_range(looks, 400, 500);
	assert_int_equal(finder_next_look(0, hour_ns), finder_next_look(asked_ns, hour_ns + MS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names_from_paths),
		cmocka_unit_test(test_replicas_of_a_pod_share_a_job),
		cmocka_unit_test(test_instances_of_an_executor_share_a_job),
		cmocka_unit_test(test_no_part_may_pass_for_several),
		cmocka_unit_test(test_values_are_cut_and_escaped),
		cmocka_unit_test(test_a_message_outlasts_a_change_of_name),
		cmocka_unit_test(test_nested_jobs_begin_with_the_parents),
		cmocka_unit_test(test_looks_are_quick_at_first_and_rare_later),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
