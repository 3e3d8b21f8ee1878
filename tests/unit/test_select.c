/* SPDX-License-Identifier: MIT */
/* The table of containers, and selectors over it. */
#include "daemon/monitor/select.h"

#include "tests/unit/support.h"

static struct table table;

/* Known to the cases by their letters. */
static const struct {
	const char *path;
	struct recognition recognition;
	bool exited;
} containers[] = {
	/* a */ { "/docker/a", { "docker", "abcd1234" } },
	/* b */ { "/docker/b", { "docker", "abcd5678" } },
	/* c */ { "/pods/1/c", { "crio", "beef0001", "1", "burstable" } },
	/* d */ { "/pods/2/d", { "crio", "cafe0001", "2", "burstable" } },
	/* e */ { "/lxc/beef", { "lxc", "beef" } },
	/* f */ { "/lxc/ab*", { "lxc", "ab*" } },
	/* g */ { "/m/vm\\x2d1", { "machine", "vm\\x2d1" } },
	/* h */ { "/odd/50%\xff" },
	/* i */ { "/odd/k=v" },
	/* j */ { "/old/a", { "docker", "abcd1234" }, true },
	/* k */ { "/old/k", { "docker", "cafe0002" }, true },
};

static void add(const char *path, const struct recognition *recognition, uint64_t exited_ns)
{
	CLEANUP(container_unrefp) struct container *container = NULL;

	assert_ok(container_new(&(struct container_identity){ path, recognition }, &container));
	assert_ok(table_add(&table, container));
	container->exited_ns = exited_ns;
	if (exited_ns)
		table_remove(&table, container);
}

#define select_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static int setup(void **state)
{
	/* Backwards, so that the exited make way before their ids are used again. */
	for (size_t i = ARRAY_SIZE(containers); i-- > 0;) {
		const struct recognition *recognition = &containers[i].recognition;

		add(containers[i].path, recognition->runtime ? recognition : NULL,
		    containers[i].exited ? SECOND : 0);
	}
	return 0;
}

static int teardown(void **state)
{
	table_done(&table);
	return 0;
}

static struct text letters_of(const struct selection *selection)
{
	struct text letters = {};
	size_t n = 0;

	for (size_t i = 0; i < ARRAY_SIZE(containers); i++)
		for (size_t j = 0; j < selection->n; j++)
			if (streq(selection->items[j]->path, containers[i].path))
				letters.text[n++] = (char)('a' + i);
	return letters;
}

static void test_selectors(void **state)
{
	static const struct {
		const char *selectors, *want;
		int error; /* of the last */
		bool with_exited;
		size_t limit;
	} cases[] = {
		{ "", "abcdefghi" },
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
		{ "abcd5678", "b" },
		{ "vm\\x2d1", "g" },
		{ "beef", "e" }, /* an id before a prefix */
		{ "ab*", "f" },	 /* and before a glob */
		{ "abc*", "ab" },
		{ "*0001", "cd" },
		{ "cafe", "d" },
		{ "abcd1", "a" },
		{ "caf", "", -ENOENT },
		{ "vm\\x", "", -ENOENT },
		{ "abcd", "", -ENOTUNIQ },
		{ "abcd1 /docker/* abcd1234 cafe qos=burstable", "abcd" },
		{ "cafe nothing", "d", -ENOENT },
		{ "/old/k", "", -ENOENT },
		{ "", "abcdefghijk", .with_exited = true },
		{ "/old/* /old/k", "jk", .with_exited = true },
		{ "abcd1234", "aj", .with_exited = true },
		{ "abcd1", "aj", .with_exited = true },
		{ "cafe", "", -ENOTUNIQ, .with_exited = true },
		{ "/docker/* abcd1", "ab", .limit = 2 },
		{ "/docker/* cafe", "ab", -E2BIG, .limit = 2 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(strv_done) struct strv selectors = split(cases[i].selectors, " ");
		CLEANUP(selection_done)
		struct selection selection = { &table, cases[i].with_exited, cases[i].limit };
		int r = selectors.n ? 0 : selection_add_all(&selection);

		for (size_t j = 0; j < selectors.n; j++)
			r = selection_add(&selection, selectors.items[j]);
		expect_int(cases[i].selectors, r, cases[i].error);
		expect_text(cases[i].selectors, letters_of(&selection).text, cases[i].want);
	}
}

static void test_a_selection_outlives_the_table(void **state)
{
	CLEANUP(selection_done) struct selection selection = { &table };

	assert_ok(selection_add(&selection, "beef"));
	table_remove(&table, table_find_id(&table, "beef"));
	assert_null(table_find_id(&table, "beef"));
	assert_null(table_find_cgroup(&table, "/lxc/beef"));
	expect_text("selection", letters_of(&selection).text, "e");
}

static void test_the_exited_are_bounded_in_number_and_age(void **state)
{
	for (uint64_t i = 0; i < MAX_EXITED; i++)
		add("/again", NULL, 2 * SECOND + i);
	assert_int_equal(table.n_exited, MAX_EXITED);
	assert_int_equal(table.exited->exited_ns, 2 * SECOND);

	table_expire(&table, 2 * SECOND + 9 + EXITED_KEPT_NS);
	assert_int_equal(table.n_exited, MAX_EXITED - 10);
	assert_int_equal(table_live(&table), 9);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		select_test(test_selectors),
		select_test(test_a_selection_outlives_the_table),
		select_test(test_the_exited_are_bounded_in_number_and_age),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
