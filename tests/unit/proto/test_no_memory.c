/* SPDX-License-Identifier: MIT */
/* libcgperf returns -ENOMEM, or the whole result, whichever of its own allocations fails. */
#include "client/libcgperf/internal.h"
#include "proto/frame.h"
#include "tests/unit/support.h"

#define N_CONTAINERS 20

/* The allocation that brings this to 0 fails. It is negative while none should. */
static int countdown = -1;

#define MAY_FAIL(type, name, parameters, arguments)    \
	type real_##name parameters REAL(name);        \
	type fake_##name parameters WRAPS(name);       \
	type fake_##name parameters                    \
	{                                              \
		if (countdown > 0 && --countdown == 0) \
			return NULL;                   \
		return real_##name arguments;          \
	}

MAY_FAIL(void *, malloc, (size_t size), (size))
MAY_FAIL(void *, realloc, (void *memory, size_t size), (memory, size))
MAY_FAIL(void *, reallocarray, (void *memory, size_t n, size_t size), (memory, n, size))
MAY_FAIL(char *, strdup, (const char *text), (text))

/* Fails each allocation of a call in turn, and then lets it succeed. */
#define fail_each_allocation(call)                                    \
	do {                                                          \
		int nth = 0, r;                                       \
		do {                                                  \
			countdown = ++nth;                            \
			r = (call);                                   \
			assert_int_equal(r, countdown ? 0 : -ENOMEM); \
		} while (r < 0);                                      \
		countdown = -1;                                       \
		assert_true(nth > 1);                                 \
	} while (0)

static void test_a_selector_is_added_once_or_not_at_all(void **state)
{
	struct cgperf_query *query;

	assert_ok(cgperf_query_new(&query));
	fail_each_allocation(cgperf_query_add_selector(query, "web"));
	fail_each_allocation(cgperf_query_add_selector(query, "db"));
	expect_json("query", &query->request.base, "{'selectors':['web','db']}");
	cgperf_query_free(query);
}

static void test_mesos_output_is_never_cut_short(void **state)
{
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT, *containers[N_CONTAINERS];
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	const struct cgperf_record *record = record_of(&snapshot.base);
	CLEANUP(freep) char *text = NULL;
	CLEANUP(freep) void *data = NULL;
	size_t size;

	container.id = "c";
	for (size_t i = 0; i < N_CONTAINERS; i++)
		containers[i] = &container;
	snapshot.containers = containers;
	snapshot.n_containers = N_CONTAINERS;

	fail_each_allocation(cgperf_to_mesos_json(record, &text));
	assert_int_equal(
		strlen(text),
		1 + N_CONTAINERS * strlen("{'container_id':'c','statistics':{'timestamp':0.0}},"));
	assert_int_equal(text[strlen(text) - 1], ']');

	/* Each has its length, 5 bytes for the id and 11 for the statistics. */
	fail_each_allocation(cgperf_to_mesos_protobuf(record, &data, &size));
	assert_int_equal(size, N_CONTAINERS * (1 + 5 + 11));
}

static void test_a_reply_from_a_frame(void **state)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	static const uint8_t empty_snapshot[] = { 2, FRAME_TAG(3, 2), 0 };

	fail_each_allocation(
		cgperf_reply_from_frame(empty_snapshot, sizeof(empty_snapshot), &reply));
	assert_non_null(cgperf_reply_record(reply));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_selector_is_added_once_or_not_at_all),
		cmocka_unit_test(test_mesos_output_is_never_cut_short),
		cmocka_unit_test(test_a_reply_from_a_frame),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
