/* SPDX-License-Identifier: MIT */
/* Tests how libcgperf joins the windows of a resumed subscription to those that came before. */
#include "client/libcgperf/ledger.h"
#include "lib/util/clock.h"
#include "proto/json_parse.h"
#include "tests/unit/support.h"

#define LEDGER CLEANUP(ledger_done) struct ledger ledger = {}
#define FAULTS(total, delta) \
	"\"counters\":[{\"event\":\"page-faults\",\"total\":" #total ",\"delta\":" #delta "}]"
#define SHARE(cause, ns) "{\"cause\":\"" #cause "\",\"delta_ns\":" #ns "}"
#define WAITED(total, delta, shares) \
	"\"runqueue\":{\"total_ns\":" #total ",\"delta_ns\":" #delta ",\"shares\":[" shares "]}"

static struct text describe(const Cgperf__V1__Container *container)
{
	struct text text = textf("window %ju", (uintmax_t)container->window_ns);

	if (container->n_counters > 0)
		text_add(&text, textf("faults %ju", (uintmax_t)container->counters[0]->delta).text);
	if (container->has_cpus)
		text_add(&text, textf("cpus %g", container->cpus).text);
	for (size_t i = 0; container->runqueue && i < container->runqueue->n_shares; i++) {
		const Cgperf__V1__Share *share = container->runqueue->shares[i];

		text_add(&text,
			 textf("%s %ju", share->cause == CAUSE(UNKNOWN) ? "unknown" : "known",
			       (uintmax_t)share->delta_ns)
				 .text);
	}
	return text;
}

/* Delivers a snapshot with one container that has these fields, and describes what becomes of it.
 */
static struct text deliver(struct ledger *ledger, uintmax_t at_ns, uintmax_t host_window_ns,
			   const char *id, const char *fields)
{
	struct text json = textf("{\"time_ns\":%ju,\"monotonic_ns\":%ju,\"host\":{\"since_ns\":1,"
				 "\"window_ns\":%ju},\"containers\":[{\"id\":\"%s\",%s}]}",
				 at_ns, at_ns, host_window_ns, id, fields);
	CLEANUP(arena_done) struct arena arena = {};
	Cgperf__V1__Snapshot *snapshot;
	ProtobufCMessage *parsed;
	struct problem why;
	struct text result;
	uint8_t packed[1024];

	assert_ok(json_to_message(json.text, &cgperf__v1__snapshot__descriptor, &arena, &why,
				  &parsed));
	snapshot =
		cgperf__v1__snapshot__unpack(NULL, protobuf_c_message_pack(parsed, packed), packed);
	expect(snapshot, "out of memory");
	assert_true(ledger_adjust(ledger, snapshot) >= 0);
	ledger_commit(ledger, snapshot);
	result = describe(snapshot->containers[0]);
	cgperf__v1__snapshot__free_unpacked(snapshot, NULL);
	return result;
}

static void test_a_first_window_starts_where_the_last_ended(void **state)
{
	static const struct {
		const char *fields, *want;
	} cases[] = {
		/* The daemon's window is too short, or is the whole life if it cannot resume. */
		{ "\"since_ns\":1,\"window_ns\":40," FAULTS(80, 5) "," WAITED(50, 8,
									      SHARE(OWN_LOAD, 8)),
		  "window 100 faults 50 unknown 32 known 8" },
		{ "\"since_ns\":1,\"window_ns\":199," FAULTS(80, 80) "," WAITED(
			  50, 50, SHARE(OWN_LOAD, 50)),
		  "window 100 faults 50 unknown 40" },
		{ "\"since_ns\":1,\"window_ns\":40," WAITED(
			  20, 8, SHARE(OWN_LOAD, 5) "," SHARE(UNKNOWN, 3)),
		  "window 100 known 5 unknown 5" },
		{ "\"since_ns\":1,\"window_ns\":40,\"cpus\":1,\"usage\":{\"cpu_ns\":70}",
		  "window 100 cpus 0.5" },
		{ "\"since_ns\":1,\"window_ns\":10,\"exited\":true," FAULTS(80, 5),
		  "window 70 faults 50" },
		{ "\"since_ns\":170,\"window_ns\":30," FAULTS(80, 80), "window 30 faults 80" },
		/* It was born before the break, but was never sent. */
		{ "\"since_ns\":90,\"window_ns\":40," FAULTS(80, 5), "window 110 faults 80" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		LEDGER;

		assert_null(ledger_resume(&ledger));
		deliver(&ledger, 100, 99, "a",
			"\"since_ns\":1,\"usage\":{\"cpu_ns\":20}," FAULTS(30, 30) "," WAITED(
				10, 10, ));
		assert_int_equal(ledger_resume(&ledger)->monotonic_ns, 100);
		expect_text(cases[i].fields, deliver(&ledger, 200, 40, "a", cases[i].fields).text,
			    cases[i].want);
	}
}

static void test_a_container_may_be_missing_on_either_side_of_a_break(void **state)
{
	LEDGER;

	deliver(&ledger, 100, 99, "a", "\"since_ns\":1," FAULTS(30, 30));
	deliver(&ledger, 200, 100, "b", "\"since_ns\":1");
	assert_non_null(ledger_resume(&ledger));
	deliver(&ledger, 300, 100, "b", "\"since_ns\":1");
	expect_text(
		"back",
		deliver(&ledger, 400, 100, "a", "\"since_ns\":1,\"window_ns\":399," FAULTS(80, 80))
			.text,
		"window 300 faults 50");
}

static void test_containers_that_are_long_gone_take_no_memory(void **state)
{
	LEDGER;

	for (uintmax_t i = 1; i <= 5000; i++)
		deliver(&ledger, i * NS_PER_S, NS_PER_S, textf("%ju", i).text, FAULTS(1, 1));
	assert_in_range(ledger.capacity, 1, 300);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_first_window_starts_where_the_last_ended),
		cmocka_unit_test(test_a_container_may_be_missing_on_either_side_of_a_break),
		cmocka_unit_test(test_containers_that_are_long_gone_take_no_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
