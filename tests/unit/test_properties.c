/* SPDX-License-Identifier: MIT */
/* What must hold for any input, tried on random ones. CGPERF_SEED chooses others. */
#include <inttypes.h>

#include "daemon/monitor/history.h"
#include "daemon/server/http/prometheus.h"
#include "lib/profiler/output/name_escape.h"
#include "lib/util/escape.h"
#include "lib/util/json.h"
#include "proto/json.h"
#include "tests/unit/printable.h"

#define DEFAULT_SEED 20261225

static struct {
	uint64_t seed;
	unsigned short state[3];
	unsigned round;
} dice;

#define holds(condition)                                                                  \
	expect(condition, "CGPERF_SEED=%" PRIu64 ", round %u: %s", dice.seed, dice.round, \
	       #condition)

static int seed(void **state)
{
	const char *chosen = getenv("CGPERF_SEED");

	dice.seed = chosen ? strtoull(chosen, NULL, 10) : DEFAULT_SEED;
	memcpy(dice.state, (unsigned short[]){ dice.seed >> 32, dice.seed, dice.seed >> 16 },
	       sizeof(dice.state));
	return 0;
}

static uint64_t random_word(void)
{
	uint64_t high = (uint32_t)jrand48(dice.state);

	return high << 32 | (uint32_t)jrand48(dice.state);
}

static uint64_t below(uint64_t bound)
{
	return (random_word() >> 8) % bound;
}

/* Each length in bits is as likely as any other. */
static uint64_t of_up_to(unsigned bits)
{
	unsigned dropped = 64 - bits + below(bits);

	return random_word() >> dropped;
}

static void test_a_total_never_falls_nor_lies_below_what_was_counted(void **state)
{
	for (dice.round = 0; dice.round < 2000; dice.round++) {
		struct counter_total count = {};
		struct counter_reading raw = {};

		for (int i = 0; i < 20; i++) {
			struct counter_reading advance = { of_up_to(64), of_up_to(50) };
			uint64_t before = count.total.value;

			advance.running_ns = below(4) ? of_up_to(50) : 0;
			counter_total_add(&count, advance);
			counter_reading_add(&raw, advance);
			holds(count.total.value >= before);
			holds(count.total.value - before >= advance.value ||
			      count.total.value == UINT64_MAX);
			holds(count.total.enabled_ns == raw.enabled_ns &&
			      count.total.running_ns == raw.running_ns);
		}
	}
}

/* The products reach 2^95. */
static void test_a_steady_rate_scales_exactly_however_it_was_shared(void **state)
{
	for (dice.round = 0; dice.round < 2000; dice.round++) {
		uint64_t per_ns = of_up_to(15);
		struct counter_total count = {};

		for (int i = 0; i < 20; i++) {
			uint64_t running_ns = 1 + of_up_to(40), enabled_ns = running_ns;

			/* Reads that fall between its turns. */
			for (uint64_t misses = below(4); misses > 0; misses--)
				counter_total_add(&count,
						  (struct counter_reading){ 0, below(20 * MS), 0 });
			enabled_ns += below(2) ? of_up_to(40) : 0;
			counter_total_add(&count,
					  (struct counter_reading){ per_ns * running_ns, enabled_ns,
								    running_ns });
			holds(count.total.value == per_ns * count.total.enabled_ns);
		}
	}
}

#define N_TICKS 3000

/* Every tick and the total at it, beside what the daemon keeps of them. */
struct past {
	uint64_t ticks_ns[N_TICKS], totals[N_TICKS];
	size_t n;
	struct timeline timeline;
	struct history_store store;
	struct history history;
};

static const struct history_sample *sample_of(union history_sample_buffer *buffer, uint64_t at_ns,
					      uint64_t total)
{
	buffer->sample = (struct history_sample){ at_ns };
	buffer->sample.counts[0] = (struct counter_reading){ total };
	return &buffer->sample;
}

/* The newest tick that is no later than the time, or else the first. */
static size_t tick_at(const struct past *past, uint64_t at_ns)
{
	size_t low = 0, high = past->n;

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		*(past->ticks_ns[middle] <= at_ns ? &low : &high) = middle;
	}
	return low;
}

static void check_window(const struct past *past, uint64_t now_ns, uint64_t wanted_ns)
{
	uint64_t start_ns = timeline_find(&past->timeline, now_ns, wanted_ns);
	size_t best = tick_at(past, now_ns - wanted_ns), found = tick_at(past, start_ns);
	union history_sample_buffer got;

	if (now_ns - past->ticks_ns[0] < wanted_ns) {
		holds(start_ns == 0);
	} else {
		holds(start_ns == past->ticks_ns[found] && now_ns - start_ns >= wanted_ns);
		holds(found == best || now_ns - start_ns <= wanted_ns + wanted_ns / 10);
	}
	history_at(&past->history, start_ns, &got.sample);
	holds(got.sample.at_ns == past->ticks_ns[found]);
	holds(got.sample.counts[0].value == past->totals[found]);
}

/* Ticks come late, the daemon is stopped, the interval is reloaded, and the load comes and goes. */
static void test_windows_fit_and_are_exact_however_ticks_fall(void **state)
{
	for (dice.round = 0; dice.round < 20; dice.round++) {
		static struct past past;
		uint64_t now_ns = 1000 * SECOND, total = 0, interval_ns = SECOND, busy_percent = 50;
		union history_sample_buffer buffer, room;
		size_t before = heap_bytes();

		past = (struct past){ .store = { history_sample_bytes(1) } };
		history_init(&past.history, &past.store, &room);
		history_restart(&past.history, sample_of(&buffer, now_ns, 0), now_ns);
		while (past.n < N_TICKS) {
			uint64_t gap_ns;

			if (past.n > 0 && below(100) < busy_percent) {
				total += 1 + of_up_to(32);
				history_add(&past.history, sample_of(&buffer, now_ns, total));
			}
			timeline_add(&past.timeline, now_ns);
			history_store_trim(&past.store, &past.timeline);
			past.ticks_ns[past.n] = now_ns;
			past.totals[past.n++] = total;

			if (below(300) == 0) {
				interval_ns = 10 * MS + of_up_to(35);
				busy_percent = of_up_to(7);
			}
			gap_ns = interval_ns + of_up_to(below(200) ? 22 : 40);
			check_window(&past, now_ns + below(gap_ns), below(TIMELINE_SPAN_NS));
			check_window(&past, now_ns + below(gap_ns), of_up_to(39));
			holds(heap_bytes() <= before + 300 * 5 * past.store.sample_bytes);
			now_ns += gap_ns;
		}
		history_store_done(&past.store);
	}
}

/* Any bytes, mixed with what some output treats specially. */
static struct text random_name(void)
{
	static const char *const pieces[] = {
		"%",	"%25", "%FF",	   "%2e",      "\\",	 "\\n",
		"\"",	"\n",  " ",	   ";",	       "}",	 "é",
		"€",	"😀",   "\xf0\x9f", "\xed\xa0", "\xc2",	 "\xe2\x80",
		"\xa8", "->",  "operator", "+",	       "{plus}", "(anonymous namespace)",
	};
	struct text name = {};
	char *end = name.text;

	for (uint64_t n = 1 + below(12); n > 0; n--)
		if (below(2))
			end = stpcpy(end, pieces[below(ARRAY_SIZE(pieces))]);
		else
			*end++ = (char)(1 + below(255));
	return name;
}

static void test_escaping_is_printable_and_can_be_undone(void **state)
{
	for (dice.round = 0; dice.round < 20000; dice.round++) {
		struct text name = random_name();
		CLEANUP(freep) char *escaped = escape(name.text);
		CLEANUP(freep) char *lenient = escape_leniently(name.text);
		CLEANUP(freep) char *twice = escape_leniently(escaped);

		holds(is_printable(escaped) && is_printable(lenient));
		holds(streq(twice, escaped));
		holds(strchr(name.text, '%') || streq(lenient, escaped));
		holds(streq(escape_undo(escaped), name.text));
	}
}

static void test_escaping_can_be_undone(void **state)
{
	for (dice.round = 0; dice.round < 20000; dice.round++) {
		CLEANUP(arena_done) struct arena arena = {};
		struct text name = random_name();
		const char *spelled = name_escape(&arena, name.text,
						  below(2) ? NAME_ESCAPE_STACKS_FUNCTION :
							     NAME_ESCAPE_STACKS_WORD);
		CLEANUP(freep) char *back = name_unescape(spelled, strlen(spelled));

		holds(is_printable(spelled) && !strchr(spelled, ';'));
		holds(streq(back, name.text));
	}
}

/* Prometheus quotes a label as JSON does a string that has no control character. */
static bool is_quoted_at(const char *text, const char *before, const char *want)
{
	const char *at = strstr(text, before);
	CLEANUP(json_object_putp)
	json_object *got = at ? json_tokener_parse(at + strlen(before)) : NULL;

	return got && streq(json_object_get_string(got), want);
}

static void test_an_escaped_name_reads_back_from_json_and_prometheus(void **state)
{
	for (dice.round = 0; dice.round < 2000; dice.round++) {
		Cgperf__V1__Container one = CGPERF__V1__CONTAINER__INIT, *containers = &one;
		Cgperf__V1__Snapshot snapshot = CGPERF__V1__SNAPSHOT__INIT;
		CLEANUP(freep) char *id = escape(random_name().text);
		CLEANUP(freep) char *json = NULL;
		CLEANUP(freep) char *metrics = NULL;
		struct prometheus_cursor cursor = {};
		size_t size;
		FILE *out = open_memstream(&metrics, &size);

		one.id = id;
		snapshot.containers = &containers;
		snapshot.n_containers = 1;
		assert_ok(json_from_message(&snapshot.base, &json));
		while (!prometheus_write_snapshot(&snapshot, &cursor, out))
			continue;
		assert_ok(fclose(out));
		holds(is_quoted_at(json, "{\"id\":", id));
		holds(is_quoted_at(metrics, "{id=", id));
	}
}

int main(void)
{
#define property(test) cmocka_unit_test_setup(test, seed)
	const struct CMUnitTest tests[] = {
		property(test_a_total_never_falls_nor_lies_below_what_was_counted),
		property(test_a_steady_rate_scales_exactly_however_it_was_shared),
		property(test_windows_fit_and_are_exact_however_ticks_fall),
		property(test_escaping_is_printable_and_can_be_undone),
		property(test_escaping_can_be_undone),
		property(test_an_escaped_name_reads_back_from_json_and_prometheus),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
