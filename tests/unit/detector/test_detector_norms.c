/* SPDX-License-Identifier: MIT */
/* Norms that are saved and loaded, and the fleet's, under every spelling of the events. */
#include <math.h>

#include "lib/detector/fleet.h"
#include "tests/unit/detector/fake_host.h"

/* What a host saves after its job "web" has run at a CPI of 1. */
static char *learned(const char *cycles, const char *instructions)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(10);
	char *text = NULL;

	host->events[0] = cycles;
	host->events[1] = instructions;
	host_add(host, "web-1", 1, 2)->job = "web";
	host_run(host, 20 * MINUTE);
	detector_save(host->detector, &text);
	return text;
}

static int load(struct fake_host *host, const char *text, struct problem *why)
{
	return detector_load(host->detector, text, strlen(text), why);
}

static void expect_at_birth(struct fake_host *host, const char *job, double cpi,
			    const char *reported)
{
	struct fake_container *born = host_add(host, "born", 1, 2);

	born->job = job;
	born->cpi = cpi;
	host_run(host, 5 * MINUTE);
	host_expect(host, reported);
}

static void test_norms_hold_after_a_restart_for_their_job_model_and_measure(void **state)
{
	static const struct {
		const char *job, *cpu_model, *cost, *reported;
	} cases[] = {
		{ "web", "Model A", "cycles", "+born:unknown" },
		{ "db", "Model A", "cycles", "" },
		{ "web", "Model B", "cycles", "" },
		{ "web", "Model A", "ref-cycles", "" },
		{ "web", "Model A", "CYCLES", "+born:unknown" },
	};
	CLEANUP(freep) char *text = learned("cycles", "instructions");
	struct problem why;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(host_freep) struct fake_host *host = NULL;

		host = host_new_with_events(10, cases[i].cost, "instructions");
		host->events[0] = cases[i].cost;
		host->cpu_model = cases[i].cpu_model;
		assert_ok(load(host, text, &why));
		expect_at_birth(host, cases[i].job, 1.5, cases[i].reported);
	}
}

static struct fake_host *host_counting(const char *cycles, const char *instructions,
				       const char *cost, const char *work)
{
	struct fake_host *host = host_new_with_events(10, cost, work);

	host->events[0] = cycles;
	host->events[1] = instructions;
	return host;
}

static void test_norms_are_shared_by_spellings_but_not_by_privilege_levels(void **state)
{
	static const struct {
		const char *cycles, *instructions, *cost, *work;
		bool is_plain;
	} cases[] = {
		{ "CYCLES", "Instructions", NULL, NULL, true },
		{ "cpu-cycles", "instructions", NULL, NULL, true },
		{ "perf::PERF_COUNT_HW_CPU_CYCLES", "PERF_COUNT_HW_INSTRUCTIONS", NULL, NULL,
		  true },
		{ "cpu-cycles", "instructions", "cpu-cycles", "instructions", true },
		{ "cpu-cycles", "instructions", "cycles", NULL, true },
		{ "cycles:u", "instructions:u", NULL, NULL, false },
		{ "cpu-cycles:u=1", "instructions.u", "cycles:u", "instructions:u", false },
	};
	CLEANUP(freep) char *plain = learned("cycles", "instructions");
	CLEANUP(freep) char *user = learned("cycles:u", "instructions:u");
	struct problem why;

	expect_contains(user, "\nmeasure cycles:u/instructions:u\n");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		for (int of_plain = 0; of_plain <= 1; of_plain++) {
			CLEANUP(host_freep) struct fake_host *host = NULL;

			host = host_counting(cases[i].cycles, cases[i].instructions, cases[i].cost,
					     cases[i].work);
			assert_ok(load(host, of_plain ? plain : user, &why));
			expect_at_birth(host, "web", 1.5,
					of_plain == cases[i].is_plain ? "+born:unknown" : "");
		}
}

static void test_a_change_of_privilege_levels_is_no_slowdown(void **state)
{
	CLEANUP(host_freep)
	struct fake_host *host = host_counting("cycles:u", "instructions:u", NULL, NULL);
	struct fake_container *web = host_add(host, "web", 1, 2);

	host_run(host, 20 * MINUTE);
	host->events[0] = "cycles";
	host->events[1] = "instructions";
	host_restart(host, web);
	web->cpi = 1.5;
	host_run(host, 20 * MINUTE);
	host_expect(host, "");
}

static void test_fleet_norms_are_used_only_for_the_events_that_are_counted(void **state)
{
	static const struct {
		const char *cycles, *instructions, *measure;
		bool is_used;
	} cases[] = {
		{ "cycles", "instructions", "CPU-CYCLES/instructions", true },
		{ "cpu-cycles", "instructions", "cycles/instructions", true },
		{ "cycles:u", "instructions:u", "cycles/instructions", true },
		{ "cycles:u", "instructions:u", "cpu-cycles:u/instructions:u", true },
		{ "cycles:u", "instructions:u", "cycles:k/instructions:k", false },
		{ "cycles", "instructions", "cycles:u/instructions:u", false },
		{ "cycles:k", "instructions:k", "cycles/instructions", false },
		{ "perf::cycles.K=1", "instructions:k", "cycles/instructions", false },
		{ "cycles:k", "instructions:k", "cycles:k/instructions:k", true },
		{ "cpu-cycles.u", "instructions:U", "cycles/instructions", true },
		{ "cycles", "instructions", "ref-cycles/instructions", false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct text text =
			textf("job,cpu_model,mean,deviation,measure\nweb,Model A,1,0.05,%s\n",
			      cases[i].measure);
		CLEANUP(fleet_freep) struct fleet *fleet = NULL;
		CLEANUP(host_freep) struct fake_host *host = NULL;
		struct problem why;

		host = host_counting(cases[i].cycles, cases[i].instructions, NULL, NULL);
		assert_ok(fleet_parse(text.text, strlen(text.text), &why, &fleet));
		detector_use_fleet(host->detector, fleet);
		expect_at_birth(host, "web", 1.5, cases[i].is_used ? "+born:unknown" : "");
		assert_int_equal(detector_accepts_fleet(host->detector, fleet), cases[i].is_used);
	}
}

static void test_degradation_is_not_saved_as_a_norm(void **state)
{
	CLEANUP(host_freep) struct fake_host *first = host_new(10);
	CLEANUP(host_freep) struct fake_host *second = host_new(10);
	struct fake_container *web = host_add(first, "web", 1, 2);
	CLEANUP(freep) char *text = NULL;
	struct problem why;

	host_run(first, 20 * MINUTE);
	host_add(first, "batch", 4, 20);
	web->cpi = 1.5;
	host_run(first, 10 * HOUR);
	detector_save(first->detector, &text);
	assert_ok(load(second, text, &why));
	expect_at_birth(second, "web", 1.5, "+born:unknown");
	assert_true(fabs(second->last->evidence->norm - 1) < 0.02);
}

/* Never change that file: it is what hosts have in their state folders. */
static void test_version_1_still_loads(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(10);
	const char *folder = getenv("CGPERF_SAMPLES") ?: "tests/recordings";
	FILE *file = fopen(textf("%s/norms-version1.txt", folder).text, "re");
	CLEANUP(freep) char *saved = NULL;
	struct text text = { "" };
	struct problem why;

	expect(file, "the sample is not in %s", folder);
	assert_in_range(fread(text.text, 1, sizeof(text.text) - 1, file), 1, sizeof(text.text) - 2);
	fclose(file);
	assert_ok(load(host, text.text, &why));
	detector_save(host->detector, &saved);
	assert_memory_equal(saved, "cgperfd-norms 2\n", strlen("cgperfd-norms 2\n"));
	*strstr(text.text, "\nend ") = '\0';
	expect_contains(saved, strchr(text.text, '\n'));
	expect_at_birth(host, "shop/web front", 1.5, "+born:unknown");
	assert_true(fabs(host->last->evidence->norm - 0.8) < 0.01);
}

static void test_any_damage_is_refused_and_changes_nothing(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(10);
	CLEANUP(freep) char *text = learned("cycles", "instructions");
	CLEANUP(freep) char *kept = NULL;
	size_t size = strlen(text);
	struct problem why;

	assert_ok(load(host, text, &why));
	for (size_t cut = 0; cut < size - 1; cut++)
		expect_int("cut", detector_load(host->detector, text, cut, &why), -EBADMSG);
	for (size_t bit = 0; bit < 8 * size; bit++) {
		text[bit / 8] ^= 1 << bit % 8;
		expect(detector_load(host->detector, text, size, &why) < 0, "took %s", text);
		text[bit / 8] ^= 1 << bit % 8;
	}
	detector_save(host->detector, &kept);
	assert_string_equal(kept, text);
}

static void test_a_refusal_says_why(void **state)
{
	static const struct {
		const char *text, *why;
		int error;
	} cases[] = {
		{ "", "empty", -EBADMSG },
		{ "job,cpu_model\n", "not a file of learned norms", -EBADMSG },
		{ "cgperfd-norms 3\nanything\n", "version 3", -EPROTONOSUPPORT },
		{ "\xff\xfe"
		  "c",
		  "not a file of learned norms", -EBADMSG },
		{ "\xef\xbb\xbf"
		  "cgperfd-norms 1\r\n \t\r\njob 1\r\n",
		  "line 3", -EBADMSG },
		{ "cgperfd-norms 1\n", "cut short", -EBADMSG },
		{ "cgperfd-norms 1\nend 1\n", "checksum", -EBADMSG },
		{ "cgperfd-norms 2\nphases 0 1 2\n", "line 2", -EBADMSG },
		{ "cgperfd-norms 2\njob 0 0 0 0 0 0 web\nphases 0 128 5\n", "line 3", -EBADMSG },
		{ "cgperfd-norms 1\njob 1 2 web\n", "line 2", -EBADMSG },
		{ "cgperfd-norms 1\njob 0 0 1 0 0 0 no deviation\n", "line 2", -EBADMSG },
	};
	CLEANUP(host_freep) struct fake_host *host = host_new(10);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct problem why;

		expect_int(cases[i].text, load(host, cases[i].text, &why), cases[i].error);
		expect_contains(why.text, cases[i].why);
	}
}

static void test_no_name_spoils_what_is_saved(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(10);
	const char *const jobs[] = { "", "a\nend 0", "a\r", " é ", NULL };
	CLEANUP(freep) char *text = NULL;
	struct problem why;

	host->cpu_model = "two\nlines";
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		host_add(host, textf("c%zu", i).text, 1, 2)->job = jobs[i];
	host_run(host, 5 * MINUTE);
	detector_save(host->detector, &text);
	assert_ok(load(host, text, &why));
	expect_at_birth(host, " é ", 1.5, "+born:unknown");
}

static struct fleet *fleet_of_web(void)
{
	static const char text[] = "job,cpu_model,mean,deviation\n"
				   "web,Model A,1,0.05\nmixed,Model A,1,0.4\n";
	struct fleet *fleet = NULL;
	struct problem why;

	assert_ok(fleet_parse(text, strlen(text), &why, &fleet));
	return fleet;
}

static void test_the_fleet_shows_up_a_container_hurt_from_birth(void **state)
{
	static const struct {
		const char *job, *cpu_model;
		double cpi;
		const char *reported;
	} cases[] = {
		{ "web", "Model A", 1.5, "+born:unknown" },
		{ "web", "Model A", 1.1, "" },
		{ "web", "Model B", 1.5, "" },
		{ "mixed", "Model A", 1.5, "" },
	};
	CLEANUP(fleet_freep) struct fleet *fleet = fleet_of_web();

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(host_freep) struct fake_host *host = host_new(10);

		host->cpu_model = cases[i].cpu_model;
		detector_use_fleet(host->detector, fleet);
		expect_at_birth(host, cases[i].job, cases[i].cpi, cases[i].reported);
	}
}

static void test_who_hurt_it_from_birth_is_named_after_a_pause(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(10);
	CLEANUP(fleet_freep) struct fleet *fleet = fleet_of_web();
	struct fake_container *batch = host_add(host, "batch", 4, 20),
			      *web = host_add(host, "web", 1, 2);

	detector_use_fleet(host->detector, fleet);
	web->cpi = 1.5;
	host_run(host, 30 * HOUR);
	host_expect(host, "+web:unknown");
	assert_int_equal(host->last->evidence->norm_source, CGPERF__V1__EVIDENCE__SOURCE__FLEET);

	batch->cpus = 0;
	web->cpi = 1;
	host_run(host, 5 * MINUTE);
	batch->cpus = 4;
	web->cpi = 1.5;
	host_run(host, MINUTE);
	host_expect(host, "-web +web:neighbour:batch");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_norms_hold_after_a_restart_for_their_job_model_and_measure),
		cmocka_unit_test(test_norms_are_shared_by_spellings_but_not_by_privilege_levels),
		cmocka_unit_test(test_a_change_of_privilege_levels_is_no_slowdown),
		cmocka_unit_test(test_fleet_norms_are_used_only_for_the_events_that_are_counted),
		cmocka_unit_test(test_degradation_is_not_saved_as_a_norm),
		cmocka_unit_test(test_version_1_still_loads),
		cmocka_unit_test(test_any_damage_is_refused_and_changes_nothing),
		cmocka_unit_test(test_a_refusal_says_why),
		cmocka_unit_test(test_no_name_spoils_what_is_saved),
		cmocka_unit_test(test_the_fleet_shows_up_a_container_hurt_from_birth),
		cmocka_unit_test(test_who_hurt_it_from_birth_is_named_after_a_pause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
