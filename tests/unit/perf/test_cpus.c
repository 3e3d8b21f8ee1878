/* SPDX-License-Identifier: MIT */
/* Lists of CPUs, and the CPU's model. */
#include <sys/socket.h>

#include "lib/perf/hotplug.h"
#include "tests/unit/support.h"

static void test_lists_come_back_tidied(void **state)
{
	static const struct {
		const char *text, *formatted;
		int n;
	} cases[] = {
		{ "\n", "", 0 },
		{ "0\n", "0", 1 },
		{ "0-1,4,6-7\n", "0-1,4,6-7", 5 },
		{ "3, 1,2,2-2", "1-3", 3 },
		{ "63-64,128", "63-64,128", 3 },
		{ "8191", "8191", 1 },
		{ "0-8191", "0-8191", 8192 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(freep) char *text = NULL;
		struct cpu_mask mask;
		int n = 0;

		assert_ok(cpu_mask_parse(cases[i].text, &mask));
		CPU_MASK_FOREACH (cpu, &mask)
			n += cpu_mask_has(&mask, cpu);
		expect_int(cases[i].text, n, cases[i].n);
		text = cpu_mask_format(&mask);
		expect_text(cases[i].text, text, cases[i].formatted);
	}
}

static void test_bad_lists_leave_the_mask_untouched(void **state)
{
	static const struct {
		const char *text;
		int error;
	} cases[] = {
		{ "0,x", -EINVAL },  { "-1", -EINVAL },	    { "1-", -EINVAL },
		{ "3-1", -EINVAL },  { "1-2-3", -EINVAL },  { "0x3", -EINVAL },
		{ "8192", -ERANGE }, { "0-8192", -ERANGE }, { "4294967296", -ERANGE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct cpu_mask mask = { { 42 } };

		expect_int(cases[i].text, cpu_mask_parse(cases[i].text, &mask), cases[i].error);
		assert_int_equal(mask.bits[0], 42);
	}
}

static void test_models(void **state)
{
	static const struct {
		const char *cpuinfo, *model;
	} cases[] = {
		{ "processor\t: 0\ncpu family\t: 6\nmodel\t\t: 85\nmodel name\t: Xeon @ 2.50GHz\n"
		  "\nprocessor\t: 1\nmodel name\t: Another\n",
		  "Xeon @ 2.50GHz" },
		{ "model name\t: ARMv8 Processor rev 1 (v8l)\nCPU implementer\t: 0x41\n"
		  "CPU variant\t: 0x3\nCPU part\t: 0xd0c\n",
		  "arm 0x41:0xd0c" },
		{ "processor\t: 0\ncpu\t\t: POWER9, altivec supported",
		  "POWER9, altivec supported" },
		{ "processor\t: 0\ncpu MHz\t\t: 2500.0\n", NULL },
		{ "", NULL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(freep) char *model = NULL;

		expect_int(cases[i].cpuinfo, cpu_model_parse(cases[i].cpuinfo, &model),
			   cases[i].model ? 0 : -ENODATA);
		expect_text(cases[i].cpuinfo, model, cases[i].model);
	}
}

static void test_busy_time_is_that_of_the_chosen_cpus_without_guests(void **state)
{
	uint64_t tick_ns = SECOND / sysconf(_SC_CLK_TCK);
	struct cpu_busy busy;

	write_file("stat", "cpu  900 900 900 900 900 900 900 900 0 0\n"
			   "cpu0 100 20 3 7000 7000 40 500 7000 10 1\n"
			   "cpu1 800 800 800 800 800 800 800 800 0 0\n"
			   "cpu2 1000 0 2000 7000\n"
			   "intr 1 2 3\n");
	busy = cpu_busy_read("stat", &(struct cpu_mask){ { 0x5 } });
	assert_int_equal(busy.user_ns, 1109 * tick_ns);
	assert_int_equal(busy.kernel_ns, 2543 * tick_ns);
}

static void test_kvm_mediates_the_pmu_if_its_parameter_says_so(void **state)
{
	static const char *const cases[][2] = { { "kvm_intel", "N\n" }, { "kvm_amd", "Y\n" } };
	struct cpu_pmus pmus;

	make_folder("." CPU_PMUS_FOLDER);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_file(textf("sys/module/%s/parameters/enable_mediated_pmu", cases[i][0]).text,
			   cases[i][1]);
		cpu_pmus_read("." CPU_PMUS_FOLDER, &pmus);
		assert_int_equal(pmus.mediated, i);
	}
}

static void test_uevents_of_cpus_and_of_kvm_are_noticed(void **state)
{
	static const char *const uevents[] = { "add@/module/ext4", "add@/module/kvm_intel",
					       "online@/devices/system/cpu/cpu1" };
	int fds[2];

	assert_ok(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds));
	for (size_t i = 0; i < ARRAY_SIZE(uevents); i++) {
		assert_true(send(fds[1], uevents[i], strlen(uevents[i]), 0) > 0);
		expect_int(uevents[i], hotplug_read_cpu_events(fds[0]), i > 0);
	}
	close(fds[0]);
	close(fds[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_lists_come_back_tidied),
		cmocka_unit_test(test_bad_lists_leave_the_mask_untouched),
		cmocka_unit_test(test_models),
		cmocka_unit_test(test_uevents_of_cpus_and_of_kvm_are_noticed),
		scratch_test(test_busy_time_is_that_of_the_chosen_cpus_without_guests),
		scratch_test(test_kvm_mediates_the_pmu_if_its_parameter_says_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
