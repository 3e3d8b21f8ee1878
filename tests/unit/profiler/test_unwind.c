/* SPDX-License-Identifier: MIT */
/* From the bytes in a ring to a trace. */
#include <fcntl.h>
#include <sys/sysmacros.h>

#include "lib/profiler/report.h"
#include "lib/profiler/ring.h"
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
	struct record record;

	record_decode(headed(words, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, sizeof(words)),
		      SAMPLE_BASICS | PERF_SAMPLE_CGROUP, &record);
	assert_true(record.pid == 7 && record.tid == 8 && !record.sample.in_user_mode);
	assert_true(record.sample.event_id == 3 && record.sample.period == 500);
	assert_true(record.sample.kernel.n == 2 && record.sample.kernel.addresses[0] == 2);
	assert_true(record.sample.user.n == 3 && record.sample.user.addresses[0] == 4);
	assert_int_equal(record.sample.cgroup_id, 77);
}

static void test_a_sample_has_as_much_stack_as_was_copied(void **state)
{
	const uint64_t type = SAMPLE_BASICS | SAMPLE_STACK | PERF_SAMPLE_CGROUP;
	uint64_t of_kernel_thread[] = { 0, 0, 0, 0, 0, 0, PERF_SAMPLE_REGS_ABI_NONE, 0, 77 };
	uint64_t words[7 + N_REGISTERS + 5] = { [6] = PERF_SAMPLE_REGS_ABI_64 };
	struct record record;
	const struct sample *sample = &record.sample;

	for (unsigned i = 0; i < N_REGISTERS; i++)
		words[7 + i] = dwarf_register(i) == REG_STACK ? STACK : 1;
	for (uint64_t copied = 8; copied <= 16; copied += 8) {
		memcpy(words + 7 + N_REGISTERS, (uint64_t[]){ 16, 11, 12, copied, 77 }, 40);
		record_decode(headed(words, PERF_RECORD_SAMPLE, 0, sizeof(words)), type, &record);
		assert_int_equal(sample->machine.stack_address, STACK);
		assert_int_equal(sample->machine.stack_bytes, copied);
		assert_int_equal(sample->copy_is_full, copied == 16);
		assert_int_equal(sample->cgroup_id, 77);
	}

	record_decode(headed(of_kernel_thread, PERF_RECORD_SAMPLE, 0, 72), type, &record);
	assert_true(sample->machine.stack_bytes == 0 && sample->cgroup_id == 77);
}

static void test_a_record_that_wraps_around_is_put_together(void **state)
{
	uint64_t words[] = { 0, pair(7, 8), CODE, 0x2000, 0x1000, pair(8, 1), 99,
			     0, 0,	    0,	  0,	  1234,	  0 };
	static uint64_t data[16], spare[MAX_RECORD_BYTES / 8];
	struct perf_event_mmap_page control = {};
	struct ring ring = { .control = &control, .data = (uint8_t *)data, .size = sizeof(data) };
	struct record record;

	headed(words, PERF_RECORD_MMAP2, 0, sizeof(words));
	memcpy(&words[9], "/app", 5);

	/* 13 words at a time reach each of the 16 places. */
	for (size_t round = 0; round < ARRAY_SIZE(data); round++) {
		assert_int_equal(ring_next_time(&ring), UINT64_MAX);
		for (size_t i = 0; i < ARRAY_SIZE(words); i++, control.data_head += 8)
			data[control.data_head / 8 % ARRAY_SIZE(data)] = words[i];

		assert_int_equal(ring_next_time(&ring), 1234);
		record_decode(ring_peek(&ring, spare), SAMPLE_BASICS, &record);
		assert_true(record.region.end == CODE + 0x2000 && record.region.offset == 0x1000);
		assert_true(record.region.device == makedev(8, 1) && record.region.inode == 99);
		assert_string_equal(record.region.path, "/app");
		ring_advance(&ring);
	}
}

static void test_mappings_replace_each_other_as_pages_do(void **state)
{
	CLEANUP(space_done) struct space space = {};
	uint64_t offsets[64] = {};

	for (uint64_t round = 1; round < 500; round++) {
		uint64_t start = random() % 50, end = start + 1 + random() % 13;

		assert_ok(space_map(&space, &(struct mapping){ start, end, 100 * round }));
		for (uint64_t at = start; at < end; at++)
			offsets[at] = 100 * round + at - start;
		for (uint64_t at = 0; at < ARRAY_SIZE(offsets); at++) {
			const struct mapping *found = space_find(&space, at);

			assert_int_equal(found ? found->offset + at - found->start : 0,
					 offsets[at]);
		}
	}
}

/* One process, with a page of code that has no rules. No real one has its id, 0. */
struct stage {
	struct binaries binaries;
	struct tasks tasks;
	struct trace trace;
};

static int set_stage(void **state)
{
	static struct stage stage;

	stage.tasks = (struct tasks){ &stage.binaries };
	*state = &stage;
	return binaries_init(&stage.binaries, true) ?:
						      tasks_map(&stage.tasks, 0, 0,
								&(struct region){ CODE, CODE + 0x1000, .path = "" });
}

static int clear_stage(void **state)
{
	struct stage *stage = *state;

	tasks_done(&stage->tasks);
	binaries_done(&stage->binaries);
	return 0;
}

#define staged_test(test) cmocka_unit_test_setup_teardown(test, set_stage, clear_stage)

static int unwind_on(struct stage *stage, const struct sample *sample, unsigned max_chain)
{
	return unwind(&stage->tasks, stage->tasks.processes, sample, max_chain, &stage->trace);
}

static struct machine machine_with(const uint64_t *stack, size_t bytes)
{
	return (struct machine){
		.registers = { [REG_PC] = CODE, [REG_STACK] = STACK, [REG_FRAME] = STACK },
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
		enum ending ending;
	} cases[] = {
		{ "whole", { STACK + 16, CODE + 1, 0, CODE + 2 }, true, 3, ENDING_WHOLE },
		{ "cut", { STACK + 16, CODE + 1, STACK + 32, CODE + 2 }, true, 3, ENDING_COPY },
		{ "astray", { STACK + 99, CODE + 1 }, false, 2, ENDING_NO_RULES },
		{ "loop", { STACK, CODE + 1 }, true, 2, ENDING_NO_RULES },
		{ "data", { STACK + 16, 0x5ec2e7, 0, CODE + 2 }, true, 1, ENDING_NO_RULES },
		{ "just past the code", { 0, CODE + 0x1000 }, true, 2, ENDING_WHOLE },
	};
	struct stage *stage = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct sample sample = {
			.abi = PERF_SAMPLE_REGS_ABI_64,
			.machine = machine_with(cases[i].stack, sizeof(cases[i].stack)),
			.copy_is_full = cases[i].full,
		};

		expect_int(cases[i].what, unwind_on(stage, &sample, 127), cases[i].n);
		expect_int(cases[i].what, (int)stage->trace.ending, cases[i].ending);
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
		enum ending ending;
	} cases[] = {
		{ "above",
		  2 * STACK,
		  { CODE, CODE + 1, CODE + 2, CODE + 3 },
		  4,
		  9,
		  4,
		  ENDING_WHOLE },
		{ "below", STACK / 2, { CODE, CODE + 1, CODE + 2, 0 }, 4, 9, 3, ENDING_WHOLE },
		{ "unread", 2 * STACK, { CODE, CODE + 1 }, 2, 9, 2, ENDING_NO_RULES },
		{ "data", 2 * STACK, { CODE, CODE + 1, 0x5ec2e7 }, 3, 9, 2, ENDING_NO_RULES },
		{ "deep", 2 * STACK, { CODE, CODE + 1, CODE + 2 }, 3, 3, 3, ENDING_NO_RULES },
	};
	struct stage *stage = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const uint64_t stack[] = { cases[i].other_stack, CODE + 1 };
		const struct sample sample = {
			.user = { cases[i].chain, cases[i].n_chain },
			.abi = PERF_SAMPLE_REGS_ABI_64,
			.machine = machine_with(stack, sizeof(stack)),
		};
		int n = unwind_on(stage, &sample, cases[i].max_chain);

		expect_int(cases[i].what, n, cases[i].n);
		expect_int(cases[i].what, (int)stage->trace.ending, cases[i].ending);
		expect_int(cases[i].what, (int)stage->trace.sites[n - 1]->address, CODE + n - 2);
	}
}

/* Only an interrupt that cannot be masked catches a neighbour, so no test with a clock sees one. */
static void test_a_neighbour_caught_in_a_switch_is_not_the_targets(void **state)
{
	CLEANUP(target_done) struct target target = { .children = true };

	make_folder("own/below");
	make_folder("neighbour");
	target.cgroup_fd = open("own", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	assert_false(target_owns(&target, 7, inode_of("neighbour"), false));
	assert_false(target_owns(&target, 7, inode_of("."), false));
	assert_true(target_owns(&target, 7, inode_of("own"), false));
	assert_true(target_owns(&target, 7, inode_of("own/below"), false));

	make_folder("own/later");
	assert_true(target_owns(&target, 7, inode_of("own/later"), false));
	assert_false(target_owns(&target, 7, inode_of("neighbour"), false));
}

static void test_a_sample_in_exec_has_no_stack_to_miss(void **state)
{
	struct stage *stage = *state;

	assert_ok(tasks_rename(&stage->tasks, 0, 0, "new", true));
	for (int i = 0; i < 3; i++) {
		const struct sample sample = { .in_user_mode = i == 1,
					       .abi = PERF_SAMPLE_REGS_ABI_64 };

		assert_int_equal(unwind_on(stage, &sample, 127), 0);
		assert_int_equal(stage->trace.ending, i == 0 ? ENDING_WHOLE : ENDING_NO_RULES);
	}
}

static void test_the_closing_line_has_room_for_every_remedy(void **state)
{
	const struct sampler_facts facts = { "cycles", .wanted_ring_bytes = 1 };
	const struct sampling sampling = { .stack_kib = MAX_STACK_KIB };
	const struct engine_totals good = { 5, .endings = { 5 } };
	const struct engine_totals bad = { 15000000, 7, .throttled = true,
					   .endings = { 1000000, 2000000, 3000000, 4000000,
							5000000 } };
	CLEANUP(strv_done) struct strv lines = {};

	assert_ok(report_lines(&sampling, &facts, &good, 2 * SECOND, &lines));
	assert_ok(report_lines(&sampling, &facts, &bad, 2 * SECOND, &lines));
	assert_int_equal(lines.n, 3);
	expect_text("good", lines.items[0], "5 samples of cycles in 2s, 0 lost, 0 truncated");
	expect_contains(lines.items[1], "held sampling back");
	expect_contains(lines.items[2], "7 lost, 14000000 truncated; to lose none, raise ulimit");
	expect_contains(lines.items[2], "2000000 are larger");
	expect_contains(lines.items[2], "-fasynchronous-unwind-tables or frame pointers");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_sample_has_its_chains_apart),
		cmocka_unit_test(test_a_sample_has_as_much_stack_as_was_copied),
		cmocka_unit_test(test_a_record_that_wraps_around_is_put_together),
		cmocka_unit_test(test_mappings_replace_each_other_as_pages_do),
		staged_test(test_why_a_stack_ends),
		staged_test(test_the_kernels_chain_goes_on_where_the_copy_ends),
		scratch_test(test_a_neighbour_caught_in_a_switch_is_not_the_targets),
		staged_test(test_a_sample_in_exec_has_no_stack_to_miss),
		cmocka_unit_test(test_the_closing_line_has_room_for_every_remedy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
