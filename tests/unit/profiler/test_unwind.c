/* SPDX-License-Identifier: MIT */
/* Tests the way from the bytes in a ring buffer to an unwound stack. */
#include <fcntl.h>
#include <sys/sysmacros.h>

#include "lib/profiler/perf_ring.h"
#include "lib/profiler/profiler.h"
#include "tests/unit/support.h"

#define CODE 0x10000
#define STACK 0x7000

/* Two 32-bit fields, as one word of a record. */
static uint64_t pair(uint32_t first, uint32_t second)
{
	uint64_t word;

	memcpy(&word, (uint32_t[]){ first, second }, sizeof(word));
	return word;
}

static const struct perf_event_header *headed(uint64_t *words, uint32_t type, uint16_t misc,
					      size_t size)
{
	return memcpy(words, &(struct perf_event_header){ type, misc, size }, sizeof(*words));
}

static void test_a_sample_has_its_chains_apart(void **state)
{
	uint64_t words[] = { 0, pair(7, 8), 1000, 3, 500, 9,
			     /* The last marker is only something that was on the stack. */
			     PERF_CONTEXT_GUEST, 1, PERF_CONTEXT_KERNEL, 2, 3, PERF_CONTEXT_USER, 4,
			     PERF_CONTEXT_KERNEL, 5, 77 };
	struct perf_record record;

	perf_record_decode(
		headed(words, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, sizeof(words)),
		PERF_RECORD_BASIC_FIELDS | PERF_SAMPLE_CGROUP, &record);
	assert_true(record.pid == 7 && record.tid == 8 && !record.sample.in_user_mode);
	assert_true(record.sample.event_id == 3 && record.sample.period == 500);
	assert_true(record.sample.kernel.n == 2 && record.sample.kernel.addresses[0] == 2);
	assert_true(record.sample.user.n == 3 && record.sample.user.addresses[0] == 4);
	assert_int_equal(record.sample.cgroup_id, 77);
}

static void test_a_sample_has_as_much_stack_as_was_copied(void **state)
{
	const uint64_t type =
		PERF_RECORD_BASIC_FIELDS | PERF_RECORD_STACK_FIELDS | PERF_SAMPLE_CGROUP;
	uint64_t of_kernel_thread[] = { 0, 0, 0, 0, 0, 0, PERF_SAMPLE_REGS_ABI_NONE, 0, 77 };
	uint64_t words[7 + ARCH_N_REGISTERS + 5] = { [6] = PERF_SAMPLE_REGS_ABI_64 };
	struct perf_record record;
	const struct perf_record_sample *sample = &record.sample;

	for (unsigned i = 0; i < ARCH_N_REGISTERS; i++)
		words[7 + i] = arch_dwarf_register(i) == ARCH_REG_SP ? STACK : 1;
	for (uint64_t copied = 8; copied <= 16; copied += 8) {
		memcpy(words + 7 + ARCH_N_REGISTERS, (uint64_t[]){ 16, 11, 12, copied, 77 }, 40);
		perf_record_decode(headed(words, PERF_RECORD_SAMPLE, 0, sizeof(words)), type,
				   &record);
		assert_int_equal(sample->state.stack_address, STACK);
		assert_int_equal(sample->state.stack_bytes, copied);
		assert_int_equal(sample->copy_is_full, copied == 16);
		assert_int_equal(sample->cgroup_id, 77);
	}

	perf_record_decode(headed(of_kernel_thread, PERF_RECORD_SAMPLE, 0, 72), type, &record);
	assert_true(sample->state.stack_bytes == 0 && sample->cgroup_id == 77);
}

static void test_a_record_that_wraps_around_is_put_together(void **state)
{
	uint64_t words[] = { 0, pair(7, 8), CODE, 0x2000, 0x1000, pair(8, 1), 99,
			     0, 0,	    0,	  0,	  1234,	  0 };
	static uint64_t data[16], spare[PERF_RING_MAX_RECORD_BYTES / 8];
	struct perf_event_mmap_page control = {};
	struct perf_ring ring = { .control = &control,
				  .data = (uint8_t *)data,
				  .size = sizeof(data) };
	struct perf_record record;

	headed(words, PERF_RECORD_MMAP2, 0, sizeof(words));
	memcpy(&words[9], "/app", 5);

	/* 13 words at a time reach each of the 16 places. */
	for (size_t round = 0; round < ARRAY_SIZE(data); round++) {
		assert_int_equal(perf_ring_next_time(&ring), UINT64_MAX);
		for (size_t i = 0; i < ARRAY_SIZE(words); i++, control.data_head += 8)
			data[control.data_head / 8 % ARRAY_SIZE(data)] = words[i];

		assert_int_equal(perf_ring_next_time(&ring), 1234);
		perf_record_decode(perf_ring_peek(&ring, spare), PERF_RECORD_BASIC_FIELDS, &record);
		assert_true(record.region.end == CODE + 0x2000 && record.region.offset == 0x1000);
		assert_true(record.region.device == makedev(8, 1) && record.region.inode == 99);
		assert_string_equal(record.region.path, "/app");
		perf_ring_advance(&ring);
	}
}

static void test_mappings_replace_each_other_as_pages_do(void **state)
{
	CLEANUP(address_space_done) struct address_space space = {};
	uint64_t offsets[64] = {};

	for (uint64_t round = 1; round < 500; round++) {
		uint64_t start = random() % 50, end = start + 1 + random() % 13;

		address_space_map(&space,
				  &(struct address_space_mapping){ start, end, 100 * round });
		for (uint64_t at = start; at < end; at++)
			offsets[at] = 100 * round + at - start;
		for (uint64_t at = 0; at < ARRAY_SIZE(offsets); at++) {
			const struct address_space_mapping *found = address_space_find(&space, at);

			assert_int_equal(found ? found->offset + at - found->start : 0,
					 offsets[at]);
		}
	}
}

/* One process, with a page of code that has no rules. No real one has its id, 0. */
struct unwind_fixture {
	struct binaries binaries;
	struct task_table tasks;
	struct unwind_trace trace;
};

static int set_up_fixture(void **state)
{
	static struct unwind_fixture fixture;

	fixture.tasks = (struct task_table){ &fixture.binaries };
	*state = &fixture;
	binaries_init(&fixture.binaries, true);
	task_table_apply(&fixture.tasks,
			 &(struct perf_record){ PERF_RECORD_MMAP2,
						.region = { CODE, CODE + 0x1000, .path = "" } });
	return 0;
}

static int tear_down_fixture(void **state)
{
	struct unwind_fixture *fixture = *state;

	task_table_done(&fixture->tasks);
	binaries_done(&fixture->binaries);
	return 0;
}

#define fixture_test(test) cmocka_unit_test_setup_teardown(test, set_up_fixture, tear_down_fixture)

static int unwind_on(struct unwind_fixture *fixture, const struct perf_record_sample *sample,
		     unsigned max_chain)
{
	unwind_sample(&fixture->tasks, fixture->tasks.processes, sample, max_chain,
		      &fixture->trace);
	return (int)fixture->trace.n;
}

static struct cfi_state state_with(const uint64_t *stack, size_t bytes)
{
	return (struct cfi_state){
		.registers = { [ARCH_REG_PC] = CODE, [ARCH_REG_SP] = STACK, [ARCH_REG_FP] = STACK },
		.stack = (const uint8_t *)stack,
		.stack_address = STACK,
		.stack_bytes = bytes,
		.interrupted = true,
	};
}

/* In code with no rules, by frame records: the caller's frame pointer, and a return address. */
static void test_why_a_stack_ends(void **state)
{
	static const struct {
		const char *what;
		uint64_t stack[4];
		bool full;
		int n;
		enum unwind_result result;
	} cases[] = {
		{ "whole", { STACK + 16, CODE + 1, 0, CODE + 2 }, true, 3, UNWIND_COMPLETE },
		{ "cut",
		  { STACK + 16, CODE + 1, STACK + 32, CODE + 2 },
		  true,
		  3,
		  UNWIND_COPY_TOO_SMALL },
		{ "astray", { STACK + 99, CODE + 1 }, false, 2, UNWIND_NO_RULES },
		{ "loop", { STACK, CODE + 1 }, true, 2, UNWIND_NO_RULES },
		{ "data", { STACK + 16, 0x5ec2e7, 0, CODE + 2 }, true, 1, UNWIND_NO_RULES },
		{ "zeros", { 0, 0 }, true, 1, UNWIND_NO_RULES },
		{ "just past the code", { 0, CODE + 0x1000 }, true, 2, UNWIND_COMPLETE },
	};
	struct unwind_fixture *fixture = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct perf_record_sample sample = {
			.abi = PERF_SAMPLE_REGS_ABI_64,
			.state = state_with(cases[i].stack, sizeof(cases[i].stack)),
			.copy_is_full = cases[i].full,
		};

		expect_int(cases[i].what, unwind_on(fixture, &sample, 127), cases[i].n);
		expect_int(cases[i].what, (int)fixture->trace.result, cases[i].result);
	}
}

/* The copy has one frame record, which leads to another stack. */
static void test_the_kernels_chain_goes_on_where_the_copy_ends(void **state)
{
	static const struct {
		const char *what;
		uint64_t other_stack, chain[4];
		size_t n_chain;
		unsigned max_chain;
		int n;
		enum unwind_result result;
	} cases[] = {
		{ "above",
		  2 * STACK,
		  { CODE, CODE + 1, CODE + 2, CODE + 3 },
		  4,
		  9,
		  4,
		  UNWIND_COMPLETE },
		{ "below", STACK / 2, { CODE, CODE + 1, CODE + 2, 0 }, 4, 9, 3, UNWIND_COMPLETE },
		{ "unread", 2 * STACK, { CODE, CODE + 1 }, 2, 9, 2, UNWIND_NO_RULES },
		{ "data", 2 * STACK, { CODE, CODE + 1, 0x5ec2e7 }, 3, 9, 2, UNWIND_NO_RULES },
		{ "deep", 2 * STACK, { CODE, CODE + 1, CODE + 2 }, 3, 3, 3, UNWIND_CHAIN_LIMIT },
	};
	struct unwind_fixture *fixture = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const uint64_t stack[] = { cases[i].other_stack, CODE + 1 };
		const struct perf_record_sample sample = {
			.user = { cases[i].chain, cases[i].n_chain },
			.abi = PERF_SAMPLE_REGS_ABI_64,
			.state = state_with(stack, sizeof(stack)),
		};
		int n = unwind_on(fixture, &sample, cases[i].max_chain);

		expect_int(cases[i].what, n, cases[i].n);
		expect_int(cases[i].what, (int)fixture->trace.result, cases[i].result);
		expect_int(cases[i].what, (int)fixture->trace.sites[n - 1]->address, CODE + n - 2);
	}
}

static void test_a_32_bit_process_is_unwound_by_the_kernels_chain(void **state)
{
	const uint64_t chain[] = { CODE, CODE + 1, CODE + 2 };
	const struct perf_record_sample sample = { .user = { chain, ARRAY_SIZE(chain) },
						   .abi = PERF_SAMPLE_REGS_ABI_32 };
	struct unwind_fixture *fixture = *state;

	assert_int_equal(unwind_on(fixture, &sample, 127), 3);
	assert_int_equal(fixture->trace.result, UNWIND_COMPLETE);
}

/* Only an interrupt that cannot be masked catches a neighbour, so no test with a clock sees one. */
static void test_a_neighbour_caught_in_a_switch_is_not_the_targets(void **state)
{
	CLEANUP(profile_target_done) struct profile_target target = { .children = true };

	make_folder("own/below");
	make_folder("neighbour");
	target.cgroup_fd = open("own", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	assert_false(profile_target_owns(&target, 7, inode_of("neighbour"), false));
	assert_false(profile_target_owns(&target, 7, inode_of("."), false));
	assert_true(profile_target_owns(&target, 7, inode_of("own"), false));
	assert_true(profile_target_owns(&target, 7, inode_of("own/below"), false));

	make_folder("own/later");
	assert_true(profile_target_owns(&target, 7, inode_of("own/later"), false));
	assert_false(profile_target_owns(&target, 7, inode_of("neighbour"), false));
}

static void test_a_sample_in_exec_has_no_stack_to_miss(void **state)
{
	struct unwind_fixture *fixture = *state;

	task_table_apply(&fixture->tasks,
			 &(struct perf_record){ PERF_RECORD_COMM, .comm = { "new", true } });
	for (int i = 0; i < 3; i++) {
		const struct perf_record_sample sample = { .in_user_mode = i == 1,
							   .abi = PERF_SAMPLE_REGS_ABI_64 };

		assert_int_equal(unwind_on(fixture, &sample, 127), 0);
		assert_int_equal(fixture->trace.result, i == 0 ? UNWIND_COMPLETE : UNWIND_NO_RULES);
	}
}

static void test_the_closing_line_has_room_for_every_remedy(void **state)
{
	const struct perf_sampler_info info = { "cycles", .stack_kib = PERF_SAMPLER_MAX_STACK_KIB,
						.wanted_ring_bytes = 1 };
	const struct profiler_stats good = { info, 5, .duration_ns = 2 * SECOND,
					     .diagnosis.ends = { 5 } };
	struct profiler_stats bad = { info, N_ENDS * 1000000, 7, .throttled = true,
				      .duration_ns = 2 * SECOND };
	CLEANUP(strv_done) struct strv lines = {};

	for (size_t i = 0; i < N_ENDS; i++)
		bad.diagnosis.ends[i] = 1000000;
	profiler_report_lines(&good, &lines);
	profiler_report_lines(&bad, &lines);
	assert_int_equal(lines.n, 3);
	expect_text("good", lines.items[0], "5 samples of cycles in 2s, 0 lost, 0 truncated");
	expect_contains(lines.items[1], "held sampling back");
	expect_contains(lines.items[2], "7 lost, 12000000 truncated; to lose none, raise ulimit");
	expect_contains(lines.items[2], "1000000 are larger");
	expect_contains(lines.items[2], "-fasynchronous-unwind-tables or frame pointers");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_sample_has_its_chains_apart),
		cmocka_unit_test(test_a_sample_has_as_much_stack_as_was_copied),
		cmocka_unit_test(test_a_record_that_wraps_around_is_put_together),
		cmocka_unit_test(test_mappings_replace_each_other_as_pages_do),
		fixture_test(test_why_a_stack_ends),
		fixture_test(test_the_kernels_chain_goes_on_where_the_copy_ends),
		fixture_test(test_a_32_bit_process_is_unwound_by_the_kernels_chain),
		scratch_test(test_a_neighbour_caught_in_a_switch_is_not_the_targets),
		fixture_test(test_a_sample_in_exec_has_no_stack_to_miss),
		cmocka_unit_test(test_the_closing_line_has_room_for_every_remedy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
