/* SPDX-License-Identifier: MIT */
/* Rendering messages as JSON. */
#include <float.h>
#include <math.h>

#include "proto/schema.h"
#include "tests/unit/support.h"

static void test_absent_is_left_out_and_zero_is_not(void **state)
{
	Cgperf__V1__Counter counter = CGPERF__V1__COUNTER__INIT;

	counter.total = 5;
	expect_json("absent", &counter.base, "{}");

	counter.event = "";
	PROTO_SET(&counter, delta, 0);
	PROTO_SET(&counter, partial, false);
	expect_json("zero", &counter.base, "{'event':'','delta':0,'partial':false}");
}

static void test_numbers_are_exact(void **state)
{
	Cgperf__V1__Counter counter = CGPERF__V1__COUNTER__INIT;

	PROTO_SET(&counter, total, UINT64_MAX);
	PROTO_SET(&counter, delta, BIT(53) + 1);
	PROTO_SET(&counter, coverage, 0.1);
	expect_json("numbers", &counter.base,
		    "{'total':18446744073709551615,'delta':9007199254740993,'coverage':0.1}");
}

static void test_every_number_that_is_written_is_finite(void **state)
{
	Cgperf__V1__Counter counter = CGPERF__V1__COUNTER__INIT;

	PROTO_SET(&counter, coverage, NAN);
	expect_json("NaN", &counter.base, "{}");
	counter.coverage = -INFINITY;
	expect_json("infinity", &counter.base, "{}");
	counter.coverage = DBL_MAX;
	expect_json("the largest", &counter.base, "{'coverage':1.7976931348623157e+308}");
}

static void test_enums_go_by_name_where_they_have_one(void **state)
{
	Cgperf__V1__Counter counter = CGPERF__V1__COUNTER__INIT;

	PROTO_SET(&counter, missing, MISSING(NOT_SUPPORTED));
	expect_json("known", &counter.base, "{'missing':'NOT_SUPPORTED'}");
	PROTO_SET(&counter, missing, 999);
	expect_json("from a newer schema", &counter.base, "{'missing':999}");
}

static void test_keys_and_values_make_an_object(void **state)
{
	Cgperf__V1__Label qos = CGPERF__V1__LABEL__INIT, keyless = CGPERF__V1__LABEL__INIT;
	Cgperf__V1__MissingUsage reason = CGPERF__V1__MISSING_USAGE__INIT;
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Usage usage = CGPERF__V1__USAGE__INIT;

	qos.key = "qos";
	qos.value = keyless.value = "burstable";
	container.labels = (Cgperf__V1__Label *[]){ &keyless, &qos };
	container.n_labels = 2;
	reason.key = "io";
	PROTO_SET(&reason, value, MISSING(NO_CONTROLLER));
	usage.missing = (Cgperf__V1__MissingUsage *[]){ &reason };
	usage.n_missing = 1;
	container.usage = &usage;

	expect_json("maps", &container.base,
		    "{'labels':{'qos':'burstable'},'usage':{'missing':{'io':'NO_CONTROLLER'}}}");
}

static void test_lists_and_oneofs_stay_on_one_line(void **state)
{
	Cgperf__V1__Container container = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
	Cgperf__V1__Response response = CGPERF__V1__RESPONSE__INIT;

	container.cgroup = "/a\\x2d\"é";
	snapshot.containers = (Cgperf__V1__Container *[]){ &container };
	snapshot.n_containers = 1;
	snapshot.unmatched = (char *[]){ "a", "b\n" };
	snapshot.n_unmatched = 2;
	response.body_case = CGPERF__V1__RESPONSE__BODY_SNAPSHOT;
	response.snapshot = &snapshot;

	expect_json("nested", &response.base,
		    "{'snapshot':{'containers':[{'cgroup':'/a\\\\x2d\\'é'}],"
		    "'unmatched':['a','b\\n']}}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_absent_is_left_out_and_zero_is_not),
		cmocka_unit_test(test_numbers_are_exact),
		cmocka_unit_test(test_every_number_that_is_written_is_finite),
		cmocka_unit_test(test_enums_go_by_name_where_they_have_one),
		cmocka_unit_test(test_keys_and_values_make_an_object),
		cmocka_unit_test(test_lists_and_oneofs_stay_on_one_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
