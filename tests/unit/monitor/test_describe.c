/* SPDX-License-Identifier: MIT */
/* How a container's names and job get into its message. */
#include "daemon/monitor/describe.h"

#include "daemon/discovery/name_rules.h"
#include "tests/unit/support.h"

static struct container *make(const char *path, struct container *parent, bool nested)
{
	struct recognition recognition;
	struct container_identity identity = { path, &recognition, parent, .nested = nested };

	if (!recognition_from_cgroup(path, NULL, &recognition))
		identity.recognition = NULL;
	return container_new(&identity, &(struct container_data_type){});
}

static void put_in_pod(struct container *container, const char *pod)
{
	struct names_builder draft = {};

	assert_true(name_rules_pod(&draft, "shop", pod, "nginx"));
	free(TAKE(container->names, names_new(&draft)));
}

static Cgperf__V1__Container describe(struct container *container, struct arena *arena)
{
	Cgperf__V1__Container message = CGPERF__V1__CONTAINER__INIT;

	describe_container(container, arena, &message);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_message_outlasts_a_change_of_name),
		cmocka_unit_test(test_nested_jobs_begin_with_the_parents),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
