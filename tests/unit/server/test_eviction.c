/* SPDX-License-Identifier: MIT */
/* The two eviction policies: for connections, and for tenants' shares of a table. */
#include "lib/util/connection_list.h"
#include "lib/util/tenant_quota.h"
#include "tests/unit/support.h"

/* Connects one client for each letter, in that state, and lists them as they are evicted. */
static struct text eviction_order(const char *states, const char *touched)
{
	static const char letters[] = "ibf?s";
	struct connection_list_entry entries[10];
	struct connection_list list = {};
	struct text order = {};

	for (size_t i = 0; states[i]; i++) {
		connection_list_add(&list, &entries[i]);
		entries[i].state = (enum connection_state)(strchr(letters, states[i]) - letters);
	}
	for (; *touched; touched++)
		connection_list_touch(&list, &entries[*touched - '0']);

	for (size_t n = 0; list.n > 0; n++) {
		struct connection_list_entry *victim = connection_list_victim(&list, NULL);

		order.text[n] = (char)('0' + (victim - entries));
		connection_list_remove(&list, victim);
	}
	assert_null(connection_list_victim(&list, NULL));
	return order;
}

static void test_the_least_active_in_the_lowest_state_goes(void **state)
{
	expect_text("oldest first", eviction_order("iii", "").text, "012");
	expect_text("activity", eviction_order("iii", "10").text, "210");
	expect_text("states", eviction_order("sfbi", "").text, "2310");
	expect_text("the newest quarter", eviction_order("sffffffii", "").text, "127345860");
}

static bool is_busy(const struct connection_list_entry *entry)
{
	return entry->state == CONNECTION_BUSY;
}

static void test_a_filter_limits_the_choice(void **state)
{
	struct connection_list_entry idle, busy;
	struct connection_list list = {};

	connection_list_add(&list, &idle);
	connection_list_add(&list, &busy);
	assert_null(connection_list_victim(&list, is_busy));
	busy.state = CONNECTION_BUSY;
	assert_ptr_equal(connection_list_victim(&list, is_busy), &busy);
}

static void test_the_tenant_with_the_most_gives_way(void **state)
{
	static const char *const tenants[] = { NULL, "big", "big", "big", "small" };
	struct tenant_quota_entry entries[ARRAY_SIZE(tenants)] = {};
	struct tenant_quota quota = {};

	for (size_t i = 0; i < ARRAY_SIZE(tenants); i++)
		tenant_quota_add(&quota, &entries[i], tenants[i]);
	assert_int_equal(tenant_quota_held(&quota, "big"), 3);
	assert_int_equal(tenant_quota_held(&quota, NULL), 0);
	assert_ptr_equal(tenant_quota_victim(&quota, NULL), &entries[1]);
	assert_ptr_equal(tenant_quota_victim(&quota, "small"), &entries[1]);
	assert_null(tenant_quota_victim(&quota, "big"));
	assert_ptr_equal(tenant_quota_own_victim(&quota, "small"), &entries[4]);

	tenant_quota_touch(&entries[1]);
	assert_ptr_equal(tenant_quota_victim(&quota, NULL), &entries[2]);
	quota.evicts_newest = true;
	assert_ptr_equal(tenant_quota_victim(&quota, NULL), &entries[1]);

	/* Taking one now would only swap their places. */
	tenant_quota_remove(&quota, &entries[1]);
	assert_null(tenant_quota_victim(&quota, "small"));

	/* The host's own entry is never a victim. */
	for (size_t i = 1; i < ARRAY_SIZE(tenants); i++)
		tenant_quota_remove(&quota, &entries[i]);
	assert_null(tenant_quota_victim(&quota, NULL));
	assert_null(quota.shares);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_least_active_in_the_lowest_state_goes),
		cmocka_unit_test(test_a_filter_limits_the_choice),
		cmocka_unit_test(test_the_tenant_with_the_most_gives_way),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
