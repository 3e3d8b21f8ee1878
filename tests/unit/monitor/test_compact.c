/* SPDX-License-Identifier: MIT */
/* A snapshot in compact form stands for the very one that a plain client of the same batch gets. */
#include <linux/perf_event.h>

#include "client/libcgperf/internal.h"
#include "proto/compact_decoder.h"
#include "proto/json.h"
#include "tests/unit/monitor/fake_monitor.h"

#define N_CGROUPS 12
#define N_STEPS 400

/* Two clients that ask for the same. The second gets the compact form. */
static struct client_pair {
	Cgperf__V1__SnapshotRequest request;
	struct scheduler_query *queries[2];
	struct snapshot_message *snapshots[2];
	struct compact_encoder encoder;
	struct compact_decoder decoder;
	Cgperf__V1__Compact *last;
	size_t n_compared;
} pairs[2];

static struct compact_identities identities;
static unsigned short seed[3];

static unsigned random_below(unsigned bound)
{
	return nrand48(seed) % bound;
}

static void on_snapshot(void *slot, struct snapshot_message *made)
{
	*(struct snapshot_message **)slot = snapshot_message_ref(made);
}

static void on_process_tree(void *context, const Cgperf__V1__Container *container)
{
	fail_msg("a cgroup was not given to the encoder");
}

static void ask(struct client_pair *pair, bool subscribes)
{
	struct problem why;

	for (int i = 0; i < 2; i++) {
		struct scheduler_query_options options = {
			.request = &pair->request,
			.subscribes = subscribes,
			.on_container = i ? on_process_tree : NULL,
			.compact = i ? &pair->encoder : NULL,
			.on_snapshot = on_snapshot,
			.context = &pair->snapshots[i],
		};

		scheduler_query_free(pair->queries[i]);
		assert_ok(scheduler_query_new(monitor_scheduler(f.monitor), &options, &why,
					      &pair->queries[i]));
	}
}

static Cgperf__V1__Response response_of(const struct client_pair *pair)
{
	static Cgperf__V1__Snapshot empty = CGPERF__V1__SNAPSHOT__INIT;
	Cgperf__V1__Response response = CGPERF__V1__RESPONSE__INIT;

	response.body_case = CGPERF__V1__RESPONSE__BODY_SNAPSHOT;
	response.snapshot =
		pair->snapshots[1] ? (void *)snapshot_message_get(pair->snapshots[1]) : &empty;
	response.compact = pair->last;
	return response;
}

static void compare(struct client_pair *pair)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	CLEANUP(freep) char *plain = NULL;
	CLEANUP(freep) char *expanded = NULL;
	Cgperf__V1__Response response;
	uint8_t *frame;
	size_t size;

	run_until_idle();
	compact_encoder_end(&pair->encoder);
	cgperf__v1__compact__free_unpacked(pair->last, NULL);
	size = TAKE(pair->encoder.out.size, 0);
	pair->last = cgperf__v1__compact__unpack(NULL, size, pair->encoder.out.bytes);
	assert_non_null(pair->last);
	response = response_of(pair);
	assert_ok(compact_decoder_expand(&pair->decoder, &response, RESPONSE_MAX_BYTES, &frame,
					 &size));
	assert_ok(reply_new(frame, size, &reply));

	assert_ok(json_from_message(&snapshot_message_get(pair->snapshots[0])->base, &plain));
	assert_ok(json_from_message(&reply->response->snapshot->base, &expanded));
	expect_text(textf("snapshot %zu", pair->n_compared++).text, expanded, plain);
	for (int i = 0; i < 2; i++)
		snapshot_message_unref(TAKE_PTR(pair->snapshots[i]));
}

static int set_up(void **state)
{
	for (int i = 0; i < 2; i++)
		pairs[i] = (struct client_pair){ CGPERF__V1__SNAPSHOT_REQUEST__INIT,
						 .encoder.identities = &identities };
	return monitor_set_up(state);
}

static int tear_down(void **state)
{
	for (struct client_pair *pair = pairs; pair < pairs + 2; pair++) {
		scheduler_query_free(pair->queries[0]);
		scheduler_query_free(pair->queries[1]);
		compact_encoder_done(&pair->encoder);
		compact_decoder_done(&pair->decoder);
		cgperf__v1__compact__free_unpacked(pair->last, NULL);
	}
	compact_identities_done(&identities);
	return monitor_tear_down(state);
}

static struct text folder_of(unsigned i)
{
	return textf("v2/docker/%064u", i);
}

static void start_with_cgroups(void)
{
	for (unsigned i = 0; i < N_CGROUPS; i++)
		make_cgroup(folder_of(i).text);
	start();
}

static void change_something(bool *is_gone, int step)
{
	unsigned i = random_below(N_CGROUPS), action = random_below(20);
	struct text folder = folder_of(i);

	if (action == 0 || is_gone[i]) {
		(is_gone[i] ? make_cgroup : remove_tree)(folder.text);
		is_gone[i] = !is_gone[i];
	} else if (action == 1) {
		kernel.starved_events = random_below(3) ? 0 : BIT(PERF_COUNT_HW_CACHE_MISSES);
	} else if (action == 2) {
		kernel.unreadable_cpus = random_below(4) == 0;
	} else if (action < 6) {
		write_file(textf("%s/cpu.stat", folder.text).text,
			   textf("usage_usec %d\nuser_usec 0\n", 1000 * step).text);
	} else {
		kernel_run(folder.text, (int)random_below(2), (uint64_t)random_below(4) * 1001,
			   (uint64_t)random_below(4) * 333);
	}
}

static void test_it_expands_to_the_plain_snapshot_whatever_happens(void **state)
{
	static Cgperf__V1__SnapshotRequest__Field fields[] = { FIELD(COUNTERS), FIELD(CPU),
							       FIELD(TASKS) };
	bool is_gone[N_CGROUPS] = {};

	strv_add(&f.events, "cache-references");
	strv_add(&f.events, "cache-misses");
	start_with_cgroups();
	ask(&pairs[0], true);
	compare(&pairs[0]);

	for (int step = 0; step < N_STEPS; step++) {
		for (unsigned n = random_below(6); n > 0; n--)
			change_something(is_gone, step);
		if (random_below(2)) {
			tick();
			compare(&pairs[0]);
			continue;
		}

		/* One connection may ask for something else each time. */
		pairs[1].request.fields = fields + (random_below(4) == 0);
		pairs[1].request.n_fields = 1 + random_below(2);
		pairs[1].request.window_ns = random_below(3) * SECOND;
		pairs[1].request.exited = random_below(2);
		ask(&pairs[1], false);
		compare(&pairs[1]);
	}
}

static void test_only_those_that_changed_have_rows(void **state)
{
	static Cgperf__V1__SnapshotRequest__Field fields[] = { FIELD(COUNTERS), FIELD(TASKS) };
	const uint64_t row[] = { 5 << COMPACT_FLAG_BITS | COMPACT_DELTAS, 700, 300, 300 };
	struct client_pair *pair = &pairs[0];

	start_with_cgroups();
	pair->request.fields = fields;
	pair->request.n_fields = ARRAY_SIZE(fields);
	ask(pair, true);
	compare(pair);
	assert_true(pair->last->first);
	assert_int_equal(pair->last->n_identities, N_CGROUPS);

	tick();
	compare(pair);
	assert_true(pair->last->same_members && !pair->last->first);
	assert_int_equal(pair->last->n_identities + pair->last->n_strings + pair->last->n_rows, 0);

	kernel_run(textf("v2%s", snapshot()->containers[5]->cgroup).text, 0, 700, 300);
	tick();
	compare(pair);
	assert_int_equal(pair->last->n_rows, ARRAY_SIZE(row));
	assert_memory_equal(pair->last->rows, row, sizeof(row));
}

static void test_wrong_numbers_are_refused_or_harmless(void **state)
{
	struct client_pair *pair = &pairs[0];
	size_t n_refused = 0;

	start_with_cgroups();
	ask(pair, true);
	compare(pair);
	for (int round = 0; round < 3000; round++) {
		uint64_t *number = &pair->last->rows[random_below(pair->last->n_rows)];
		uint64_t kept = TAKE(*number, round % 3 ? random_below(200) :
							  UINT64_MAX >> random_below(64));
		Cgperf__V1__Response response = response_of(pair);
		CLEANUP(freep) uint8_t *frame = NULL;
		size_t size;
		int r = compact_decoder_expand(&pair->decoder, &response, 1 << 20, &frame, &size);

		assert_int_equal(r, frame ? 0 : -EPROTO);
		n_refused += r < 0;
		*number = kept;
	}
	assert_in_range(n_refused, 300, 2700);
}

#define compact_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		compact_test(test_it_expands_to_the_plain_snapshot_whatever_happens),
		compact_test(test_only_those_that_changed_have_rows),
		compact_test(test_wrong_numbers_are_refused_or_harmless),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
