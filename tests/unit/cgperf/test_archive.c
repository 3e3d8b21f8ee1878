/* SPDX-License-Identifier: MIT */
/* What is stored of a made-up busy host, how large that is, and what comes back. */
#include <math.h>

#include "client/cgperf/archive/moment.h"
#include "lib/archive/encoder.h"
#include "tests/unit/support.h"

#define N_CONTAINERS 200
#define N_EVENTS 6
#define N_NEIGHBOURS 32
#define RECORDS_PER_SEGMENT 60
#define MAX_SEGMENTS 4
#define EPOCH_NS (1800000000 * SECOND)

/* Each window's rates differ by a third from the last, and every number's low digits are noise. */
struct fake_container {
	Cgperf__V1__Usage usage;
	uint64_t counts[N_EVENTS], wait_ns, window_wait_ns, first_share_ns;
	char id[65], cgroup[160], name[48], job[32];
};

struct fake_store {
	struct catalog catalog;
	Cgperf__V1__Segment segments[MAX_SEGMENTS];
	const Cgperf__V1__Segment *list[MAX_SEGMENTS];
	struct packer bytes[MAX_SEGMENTS];
	struct fake_container containers[N_CONTAINERS];
	uint64_t monotonic_ns, time_ns;
	unsigned short seed[3];
};

static uint64_t about(struct fake_store *store, double mean)
{
	return (uint64_t)(mean * (0.67 + 0.67 * erand48(store->seed)));
}

#define GROW(usage, field, by) PROTO_SET(usage, field, (usage)->field + (by))

static void run_usage(struct fake_store *store, Cgperf__V1__Usage *usage)
{
	uint64_t user_ns = about(store, 1e6) * 1000, system_ns = about(store, 2e5) * 1000;
	uint64_t pages = about(store, 300) - 300;

	GROW(usage, cpu_ns, user_ns + system_ns + about(store, 999));
	GROW(usage, cpu_user_ns, user_ns);
	GROW(usage, cpu_system_ns, system_ns);
	GROW(usage, cpu_periods, 100);
	GROW(usage, memory_bytes, 4096 * pages);
	GROW(usage, memory_anon_bytes, 4096 * pages);
	GROW(usage, cpu_wait_ns, about(store, 1e5) * 1000);
	GROW(usage, cpu_stall_ns, about(store, 5e4) * 1000);
	GROW(usage, io_write_bytes, about(store, 20) * 4096);
	GROW(usage, io_write_ops, about(store, 10));
	GROW(usage, io_wait_ns, about(store, 500) * 1000);
	PROTO_SET(usage, tasks, 12);
}

/* It waits for 1% of the time, behind each of 32 neighbours for two thirds as long as the last. */
static void add_row(struct fake_store *store, struct encoder *encoder, size_t index)
{
	static const double rates[N_EVENTS] = { 3e9, 4e9, 5e7, 1e7, 2e4, 500 };
	static char *const names[N_EVENTS] = { "cycles", "instructions", "c", "d", "e", "f" };
	struct fake_container *fake = &store->containers[index];
	Cgperf__V1__Container row = CGPERF__V1__CONTAINER__INIT;
	Cgperf__V1__Runqueue runqueue = CGPERF__V1__RUNQUEUE__INIT;
	Cgperf__V1__Counter counters[N_EVENTS], *counter_list[N_EVENTS];
	Cgperf__V1__Share shares[N_NEIGHBOURS], *share_list[N_NEIGHBOURS];
	Cgperf__V1__Usage usage;

	for (size_t i = 0; i < N_EVENTS; i++) {
		cgperf__v1__counter__init(counter_list[i] = &counters[i]);
		counters[i].event = names[i];
		PROTO_SET(&counters[i], role, i + 1);
		PROTO_SET(&counters[i], delta, about(store, rates[i]));
		PROTO_SET(&counters[i], total, fake->counts[i] += counters[i].delta);
		PROTO_SET(&counters[i], coverage, 1);
	}
	for (size_t i = 0; i < N_NEIGHBOURS; i++) {
		struct fake_container *other = &store->containers[(index + 1 + i) % N_CONTAINERS];

		cgperf__v1__share__init(share_list[i] = &shares[i]);
		PROTO_SET(&shares[i], cause, CAUSE(NEIGHBOUR));
		PROTO_SET(&shares[i], delta_ns, about(store, 33e6 * pow(2. / 3, (double)i)));
		shares[i].id = other->id;
		shares[i].name = other->name;
		shares[i].job = other->job;
		runqueue.delta_ns += shares[i].delta_ns;
	}
	fake->window_wait_ns = runqueue.delta_ns;
	fake->first_share_ns = shares[0].delta_ns;
	PROTO_SET(&runqueue, total_ns, fake->wait_ns += runqueue.delta_ns);
	PROTO_SET(&runqueue, waits, about(store, 2e4));
	PROTO_SET(&runqueue, preempted_waits, about(store, 500));
	PROTO_SET(&runqueue, p50_ns, about(store, 5e3));
	PROTO_SET(&runqueue, p99_ns, about(store, 2e6));
	runqueue.shares = share_list;
	runqueue.n_shares = N_NEIGHBOURS;

	run_usage(store, &fake->usage);
	usage = fake->usage;
	row = (Cgperf__V1__Container){
		row.base,
		.id = fake->id,
		.cgroup = fake->cgroup,
		.name = fake->name,
		.job = fake->job,
		.counters = counter_list,
		.n_counters = N_EVENTS,
		.usage = &usage,
		.runqueue = &runqueue,
	};
	PROTO_SET(&row, since_ns, EPOCH_NS);
	PROTO_SET(&row, window_ns, SEGMENT_PERIOD_NS);
	encoder_add(encoder, &row);
}

static void add_segment(struct fake_store *store, size_t n_records)
{
	size_t n = store->catalog.lists[SEGMENT_KIND(SNAPSHOTS)].n++;
	CLEANUP(encoder_done) struct encoder encoder = {};
	ZSTD_CCtx *compressor = segment_compressor_new();

	store->segments[n].time_ns = store->time_ns + SEGMENT_PERIOD_NS;
	store->list[n] = &store->segments[n];
	while (n_records-- > 0) {
		Cgperf__V1__ArchiveRecord record = CGPERF__V1__ARCHIVE_RECORD__INIT;
		Cgperf__V1__Snapshot head = CGPERF__V1__SNAPSHOT__INIT;
		CLEANUP(packer_done) struct packer framed = {};

		for (size_t i = 0; i < N_CONTAINERS; i++)
			add_row(store, &encoder, i);
		PROTO_SET(&head, monotonic_ns, store->monotonic_ns += SEGMENT_PERIOD_NS);
		PROTO_SET(&head, time_ns, store->time_ns += SEGMENT_PERIOD_NS);
		record.head = &head;
		encoder_finish(&encoder, record, &framed);
		segment_compress(compressor, &framed, &store->bytes[n]);
	}
	ZSTD_freeCCtx(compressor);
}

static int fetch(struct catalog *catalog, const Cgperf__V1__Segment *segment,
		 struct segment_reader *ret)
{
	const struct fake_store *store = CONTAINER_OF(catalog, struct fake_store, catalog);
	const struct packer *bytes = &store->bytes[segment - store->segments];

	segment_reader_init(ret, bytes->bytes, bytes->size);
	return 0;
}

static int set_up(void **state)
{
	struct fake_store *store = *state = xcalloc(1, sizeof(*store));

	store->catalog.fetch = fetch;
	store->catalog.lists[SEGMENT_KIND(SNAPSHOTS)].items = store->list;
	store->time_ns = EPOCH_NS;
	for (size_t i = 0; i < N_CONTAINERS; i++) {
		struct fake_container *fake = &store->containers[i];

		cgperf__v1__usage__init(&fake->usage);
		fake->usage.memory_bytes = fake->usage.memory_anon_bytes = 500 << 20;
		for (size_t digit = 0; digit < 64; digit++)
			fake->id[digit] = "0123456789abcdef"[nrand48(store->seed) >> 8 & 15];
		snprintf(fake->cgroup, sizeof(fake->cgroup),
			 "/kubepods/pod%08lx%08lx%08lx%08lx/%.64s", nrand48(store->seed),
			 nrand48(store->seed), nrand48(store->seed), nrand48(store->seed),
			 textf("%s", fake->id).text);
		snprintf(fake->job, sizeof(fake->job), "shop/web%zu/server", i / 2);
		snprintf(fake->name, sizeof(fake->name), "shop/web%zu-%05lx/server", i / 2,
			 nrand48(store->seed) >> 11);
	}
	return 0;
}

static int tear_down(void **state)
{
	struct fake_store *store = *state;

	for (size_t i = 0; i < MAX_SEGMENTS; i++)
		packer_done(&store->bytes[i]);
	free(store);
	return 0;
}

static void test_a_day_of_200_busy_containers_takes_under_100_mib(void **state)
{
	struct fake_store *store = *state;
	size_t day_bytes;

	add_segment(store, RECORDS_PER_SEGMENT);
	add_segment(store, RECORDS_PER_SEGMENT);
	day_bytes = store->bytes[1].size * (86400 * SECOND / SEGMENT_MAX_SPAN_NS);
	print_message("a day takes %.1f MiB\n", (double)day_bytes / (1 << 20));
	assert_in_range(day_bytes, 1, 100 << 20);
}

static void expect_near(const char *what, uint64_t got, uint64_t want, double error)
{
	expect(fabs((double)got - (double)want) <= error, "%s: %ju for %ju", what, (uintmax_t)got,
	       (uintmax_t)want);
}

static void test_counts_come_back_exactly_and_the_rest_nearly(void **state)
{
	struct fake_store *store = *state;
	CLEANUP(playback_done) struct playback playback = { &store->catalog };
	CLEANUP(arena_done) struct arena arena = {};
	const Cgperf__V1__Snapshot *snapshot;

	add_segment(store, 5);
	add_segment(store, 20);
	assert_ok(moment_find(&playback, store->time_ns - SECOND, 0));
	snapshot = playback_snapshot(&playback, &arena);
	assert_int_equal(snapshot->n_containers, N_CONTAINERS);
	for (size_t i = 0; i < N_CONTAINERS; i++) {
		const Cgperf__V1__Container *got = snapshot->containers[i];
		const struct fake_container *want = &store->containers[i];
		const char *neighbour = store->containers[(i + 1) % N_CONTAINERS].id;
		uint64_t sum_ns = 0, first_ns = 0;

		assert_string_equal(got->name, want->name);
		assert_int_equal(got->window_ns, SEGMENT_PERIOD_NS);
		for (size_t e = 0; e < N_EVENTS; e++)
			assert_int_equal(got->counters[e]->total, want->counts[e]);
		assert_true(got->cpi ==
			    (double)got->counters[0]->delta / (double)got->counters[1]->delta);
		assert_true(got->counters[0]->coverage == 1);
		assert_int_equal(got->usage->cpu_ns, want->usage.cpu_ns);
		assert_int_equal(got->runqueue->delta_ns, want->window_wait_ns);

		/* Rounding errors are of one window's change, and do not add up. */
		expect_near("user", got->usage->cpu_user_ns, want->usage.cpu_user_ns, 1.4e9 / 64);
		expect_near("memory", got->usage->memory_bytes, want->usage.memory_bytes,
			    4096 * 102 / 64.);
		for (size_t s = 0; s < got->runqueue->n_shares; s++) {
			sum_ns += got->runqueue->shares[s]->delta_ns;
			if (streq(got->runqueue->shares[s]->id ?: "", neighbour))
				first_ns = got->runqueue->shares[s]->delta_ns;
		}
		assert_int_equal(sum_ns, want->window_wait_ns);
		expect_near("share", first_ns, want->first_share_ns, (double)sum_ns / 100);
	}
}

static uint64_t monotonic_at(struct fake_store *store, uint64_t after_s)
{
	CLEANUP(playback_done) struct playback playback = { &store->catalog };

	return moment_find(&playback, EPOCH_NS + after_s * SECOND, 0) == 0 ?
		       playback.window.monotonic_ns / SECOND :
		       0;
}

static void test_a_clock_that_was_set_hides_no_moment(void **state)
{
	struct fake_store *store = *state;

	add_segment(store, 12);
	store->time_ns -= 90 * SECOND;
	add_segment(store, 4);
	store->time_ns += 3600 * SECOND;
	add_segment(store, 2);

	assert_int_equal(monotonic_at(store, 15), 20);
	assert_int_equal(monotonic_at(store, 55), 150);
	assert_int_equal(monotonic_at(store, 105), 110);
	assert_int_equal(monotonic_at(store, 1000), 0);
	expect_contains(store->catalog.failure.text, "; the first snapshot after is of ");
	assert_int_equal(monotonic_at(store, 3685), 180);
}

static void test_a_window_is_as_long_as_was_asked(void **state)
{
	struct fake_store *store = *state;

	add_segment(store, 12);
	for (uint64_t asked_s = 10; asked_s <= 30; asked_s += 5) {
		CLEANUP(playback_done) struct playback playback = { &store->catalog };

		assert_ok(moment_find(&playback, EPOCH_NS + 95 * SECOND, asked_s * SECOND));
		assert_int_equal(playback.window.time_ns - playback.window_start_ns,
				 (asked_s + 5) / 10 * 10 * SECOND);
	}
}

static size_t count_steps(struct fake_store *store)
{
	CLEANUP(playback_done) struct playback playback = { &store->catalog };

	store->catalog.damage.text[0] = '\0';
	while (playback_step(&playback) > 0)
		continue;
	return playback.n_steps;
}

static void test_a_cut_or_a_flipped_bit_costs_only_the_rest_of_its_segment(void **state)
{
	struct fake_store *store = *state;
	struct packer *bytes = &store->bytes[0];
	size_t whole, last = 0;

	add_segment(store, 4);
	add_segment(store, 1);
	whole = bytes->size;
	for (size_t at = 0; at < whole; at += whole / 23) {
		size_t n;

		bytes->size = at;
		n = count_steps(store);
		assert_in_range(n, max_u64(last, 1), 4);
		last = n;
		assert_string_equal(store->catalog.damage.text, "");

		bytes->size = whole;
		bytes->bytes[at] ^= 4;
		assert_int_equal(count_steps(store), n);
		expect_contains(store->catalog.damage.text, "is damaged");
		bytes->bytes[at] ^= 4;
	}
	assert_int_equal(last, 4);
}

int main(void)
{
#define on_store(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		on_store(test_a_day_of_200_busy_containers_takes_under_100_mib),
		on_store(test_counts_come_back_exactly_and_the_rest_nearly),
		on_store(test_a_clock_that_was_set_hides_no_moment),
		on_store(test_a_window_is_as_long_as_was_asked),
		on_store(test_a_cut_or_a_flipped_bit_costs_only_the_rest_of_its_segment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
