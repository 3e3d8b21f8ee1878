/* SPDX-License-Identifier: MIT */
/* The table of containers, and selectors over it. */
#include "daemon/discovery/selection.h"

#include "daemon/discovery/name_rules.h"
#include "tests/unit/support.h"

static struct container_table table;

/* Known to the cases by their letters. */
static const struct {
	const char *path;
	struct recognition recognition;
	const char *name;
	bool exited, nested;
} containers[] = {
	/* a */ { "/docker/a", { "docker", "abcd1234" }, .name = "web" },
	/* b */ { "/docker/b", { "docker", "abcd5678" }, .name = "web" },
	/* c */ { "/pods/1/c", { "crio", "beef0001", "1", "burstable" }, .name = "cafe0" },
	/* d */ { "/pods/2/d", { "crio", "cafe0001", "2", "burstable" }, .name = "abcd5678" },
	/* e */ { "/lxc/beef", { "lxc", "beef" } },
	/* f */ { "/lxc/ab*", { "lxc", "ab*" } },
	/* g */ { "/m/vm\\x2d1", { "machine", "vm\\x2d1" } },
	/* h */ { "/odd/50%\xff" },
	/* i */ { "/odd/k=v" },
	/* j */ { "/old/a", { "docker", "abcd1234" }, "web", true },
	/* k */ { "/old/k", { "docker", "cafe0002" }, "gone", true },
	/* l */ { "/docker/a/lxc/web", { "lxc", "web" }, .nested = true },
};

static void add(const struct container_identity *identity, const char *name, uint64_t exited_ns)
{
	CLEANUP(container_unrefp)
	struct container *container = container_new(identity, &(struct container_data_type){});
	struct names_builder draft;

	if (name) {
		name_rules_from_path(identity->recognition, &draft);
		assert_true(name_rules_plain(&draft, name));
		free(TAKE(container->names, names_new(&draft)));
	}

	container_table_add(&table, container);
	container->exited_ns = exited_ns;
	if (exited_ns)
		container_table_remove(&table, container);
}

#define select_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static int setup(void **state)
{
	/* Backwards, so that the exited have left before their ids are used again. */
	for (size_t i = ARRAY_SIZE(containers); i-- > 0;) {
		const struct recognition *recognition = &containers[i].recognition;
		struct container_identity identity = {
			.path = containers[i].path,
			.recognition = recognition->runtime ? recognition : NULL,
			.nested = containers[i].nested,
		};

		add(&identity, containers[i].name, containers[i].exited ? SECOND : 0);
	}
	return 0;
}

static int teardown(void **state)
{
	container_table_done(&table);
	assert_null(table.by_name);
	return 0;
}

static struct text letters_of(const struct selection *selection)
{
	struct text letters = {};
	size_t n = 0;

	for (size_t i = 0; i < ARRAY_SIZE(containers); i++)
		for (size_t j = 0; j < selection->selected.n; j++)
			if (streq(selection->selected.items[j]->ref.path, containers[i].path))
				letters.text[n++] = (char)('a' + i);
	return letters;
}

static void test_selectors(void **state)
{
	static const struct {
		const char *selectors, *want;
		int error; /* of the last */
		bool with_exited;
	} cases[] = {
		{ "", "abcdefghil" },
		{ "/docker/a", "a" },
		{ "/docker", "", -ENOENT },
		{ "/docker/*", "ab" },
		{ "/pods/*", "", -ENOENT },
		{ "/pods/[2-9]/?", "d" },
		{ "/m/vm\\x2d*", "g" },
		{ "/odd/k=v", "i" },
		{ "/odd/50%25%FF", "h" },
		{ "/odd/50%\xff", "h" },
		{ "qos=burstable", "cd" },
		{ "pod_uid=2", "d" },
		{ "qos=burst", "", -ENOENT },
		{ "pod=2", "", -ENOENT },
		{ "abcd5678", "b" }, /* an id before a name */
		{ "cafe0", "c" },    /* a name before a prefix */
		{ "web", "ab" },
		{ "*web", "ab" },
		{ "vm-1", "g" },
		{ "gone", "", -ENOENT },
		{ "gone", "k", .with_exited = true },
		{ "web", "abj", .with_exited = true },
		{ "/docker/a/*/web", "l" },
		{ "vm\\x2d1", "g" },
		{ "beef", "e" }, /* an id before a prefix */
		{ "ab*", "f" },	 /* and before a glob */
		{ "abc*", "abd" },
		{ "*0001", "cd" },
		{ "cafe", "d" },
		{ "abcd1", "a" },
		{ "caf", "", -ENOENT },
		{ "vm\\x", "", -ENOENT },
		{ "abcd", "", -ENOTUNIQ },
		{ "abcd1 /docker/* abcd1234 cafe qos=burstable", "abcd" },
		{ "cafe nothing", "d", -ENOENT },
		{ "/old/k", "", -ENOENT },
		{ "", "abcdefghijkl", .with_exited = true },
		{ "/old/* /old/k", "jk", .with_exited = true },
		{ "abcd1234", "aj", .with_exited = true },
		{ "abcd1", "aj", .with_exited = true },
		{ "cafe", "", -ENOTUNIQ, .with_exited = true },
		{ "/docker/* abcd1", "ab" },
	};

	/* In one go, and then with a deadline that has always passed. */
	for (size_t run = 0; run < 2 * ARRAY_SIZE(cases); run++) {
		size_t i = run / 2;
		CLEANUP(strv_done) struct strv selectors = split(cases[i].selectors, " ");
		CLEANUP(selection_done)
		struct selection selection = { &table, cases[i].with_exited };
		int r = 0;

		if (selectors.n == 0)
			selection_add_all(&selection);
		for (size_t j = 0; j < selectors.n; j += r != -EAGAIN)
			r = selection_add(&selection, selectors.items[j], run % 2 ? 0 : UINT64_MAX);
		expect_int(cases[i].selectors, r, cases[i].error);
		expect_text(cases[i].selectors, letters_of(&selection).text, cases[i].want);
	}
}

static void test_a_glob_yields_and_the_table_may_change_meanwhile(void **state)
{
	CLEANUP(selection_done) struct selection selection = { &table };
	CLEANUP(selection_done) struct selection abandoned = selection;
	struct container *leaving = container_table_find_id(&table, "beef");
	size_t n_live = table.live.n, yields = 1;
	int r;

	assert_int_equal(selection_add(&selection, "/lxc/*", 0), -EAGAIN);
	assert_int_equal(selection_add(&abandoned, "/lxc/*", 0), -EAGAIN);
	container_table_remove(&table, leaving);

	while ((r = selection_add(&selection, "/lxc/*", 0)) == -EAGAIN)
		yields++;
	assert_ok(r);
	assert_int_equal(yields, n_live - 1);
	expect_text("selection", letters_of(&selection).text, "ef");
}

static void test_selections_that_take_turns_have_each_container_once(void **state)
{
	CLEANUP(selection_done) struct selection first = { &table }, second = { &table };
	static const char *const selectors[] = { "web", "/docker/*", "abcd1234", "beef" };

	for (size_t i = 0; i < ARRAY_SIZE(selectors); i++) {
		assert_ok(selection_add(&first, selectors[i], UINT64_MAX));
		assert_ok(selection_add(&second, selectors[i], UINT64_MAX));
	}
	expect_text("first", letters_of(&first).text, "abe");
	expect_text("second", letters_of(&second).text, "abe");
}

static void test_a_selection_outlives_the_table(void **state)
{
	CLEANUP(selection_done) struct selection selection = { &table };

	assert_ok(selection_add(&selection, "beef", UINT64_MAX));
	container_table_remove(&table, container_table_find_id(&table, "beef"));
	assert_null(container_table_find_id(&table, "beef"));
	assert_null(container_table_find_cgroup(&table, "/lxc/beef"));
	expect_text("selection", letters_of(&selection).text, "e");
}

static void test_the_exited_are_bounded_in_number_and_age(void **state)
{
	for (uint64_t i = 0; i < DISCOVERY_MAX_EXITED; i++)
		add(&(struct container_identity){ "/again" }, NULL, 2 * SECOND + i);
	assert_int_equal(table.n_exited[false], DISCOVERY_MAX_EXITED);
	assert_int_equal(table.exited->exited_ns, 2 * SECOND);

	container_table_expire(&table, 2 * SECOND + 9 + DISCOVERY_EXITED_KEPT_NS);
	assert_int_equal(table.n_exited[false], DISCOVERY_MAX_EXITED - 10);
	assert_int_equal(table.live.n, 10);
}

static bool is_awaited(void *sent_serial, uint64_t exit_serial)
{
	return exit_serial > *(uint64_t *)sent_serial;
}

static void test_more_exits_are_kept_while_they_are_awaited(void **state)
{
	uint64_t sent_serial = 0;

	table.is_awaited = is_awaited;
	table.context = &sent_serial;
	for (uint64_t i = 0; i < DISCOVERY_MAX_AWAITED_EXITS + 5; i++)
		add(&(struct container_identity){ "/again" }, NULL, 2 * SECOND);
	assert_int_equal(table.n_exited[false], DISCOVERY_MAX_AWAITED_EXITS);

	sent_serial = table.last_exit_serial - 2000;
	container_table_expire(&table, 2 * SECOND);
	assert_int_equal(table.n_exited[false], 2000);

	sent_serial = table.last_exit_serial;
	container_table_expire(&table, 2 * SECOND);
	assert_int_equal(table.n_exited[false], DISCOVERY_MAX_EXITED);
	table.is_awaited = NULL;
}

static void exit_below(const char *tenant, int n)
{
	struct text path = textf("%s/nested", tenant);

	while (n-- > 0)
		add(&(struct container_identity){ path.text, .tenant = tenant, .nested = true },
		    NULL, 2 * SECOND);
}

static int records_of(const char *cgroup)
{
	const struct container *exited;
	int n = 0;

	DL_FOREACH (table.exited, exited)
		n += streq(exited->cgroup, cgroup);
	return n;
}

static void test_a_tenants_exits_push_out_no_neighbours(void **state)
{
	for (int i = 0; i < DISCOVERY_MAX_EXITED; i++)
		add(&(struct container_identity){ "/top" }, NULL, 2 * SECOND);
	exit_below("/calm", 100);
	exit_below("/wild", 3 * DISCOVERY_MAX_EXITED);
	assert_int_equal(records_of("/top"), DISCOVERY_MAX_EXITED);
	assert_int_equal(records_of("/calm/nested"), 100);
	assert_int_equal(records_of("/wild/nested"), DISCOVERY_MAX_EXITED - 100);

	exit_below("/calm", DISCOVERY_MAX_EXITED);
	add(&(struct container_identity){ "/top" }, NULL, 2 * SECOND);
	assert_int_equal(records_of("/top"), DISCOVERY_MAX_EXITED);
	assert_int_equal(records_of("/calm/nested"), DISCOVERY_MAX_EXITED / 2);
	assert_int_equal(records_of("/wild/nested"), DISCOVERY_MAX_EXITED / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		select_test(test_selectors),
		select_test(test_a_glob_yields_and_the_table_may_change_meanwhile),
		select_test(test_selections_that_take_turns_have_each_container_once),
		select_test(test_a_selection_outlives_the_table),
		select_test(test_the_exited_are_bounded_in_number_and_age),
		select_test(test_more_exits_are_kept_while_they_are_awaited),
		select_test(test_a_tenants_exits_push_out_no_neighbours),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
