/* SPDX-License-Identifier: MIT */
#include <math.h>

#include "lib/detector/fleet.h"
#include "tests/unit/detector/fake_host.h"

/* What a host saves after its job "web" has run at a CPI of 1. */
static char *learned(void)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(10);
	char *text = NULL;

	host_add(host, "web-1", 1, 2)->job = "web";
	host_run(host, 20 * MINUTE);
	assert_ok(detector_save(host->detector, &text));
	return text;
}

static int load(struct fake_host *host, const char *text, struct problem *why)
{
	return detector_load(host->detector, text, strlen(text), why);
}

static void expect_at_birth(struct fake_host *host, const char *job, double cpi, const char *said)
{
	struct actor *born = host_add(host, "born", 1, 2);

	born->job = job;
	born->cpi = cpi;
	host_run(host, 5 * MINUTE);
	host_expect(host, said);
}

static void test_norms_hold_after_a_restart_for_their_job_model_and_measure(void **state)
{
	static const struct {
		const char *job, *cpu_model, *cost, *said;
	} cases[] = {
		{ "web", "Model A", "cycles", "+born:unknown" },
		{ "db", "Model A", "cycles", "" },
		{ "web", "Model B", "cycles", "" },
		{ "web", "Model A", "ref-cycles", "" },
		{ "web", "Model A", "CYCLES", "+born:unknown" },
	};
	CLEANUP(freep) char *text = learned();
	struct problem why;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(host_freep) struct fake_host *host = NULL;

		host = host_new_judging(10, cases[i].cost, "instructions");
		host->events[0] = cases[i].cost;
		host->cpu_model = cases[i].cpu_model;
		assert_ok(load(host, text, &why));
		expect_at_birth(host, cases[i].job, 1.5, cases[i].said);
	}
}

static void test_events_are_found_in_any_letter_case(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(10);
	CLEANUP(freep) char *text = learned();
	struct problem why;

	host->events[0] = "CYCLES";
	host->events[1] = "Instructions";
	assert_ok(load(host, text, &why));
	expect_at_birth(host, "web", 1.5, "+born:unknown");
}

static void test_harm_is_not_saved_as_a_norm(void **state)
{
	CLEANUP(host_freep) struct fake_host *first = host_new(10);
	CLEANUP(host_freep) struct fake_host *second = host_new(10);
	struct actor *web = host_add(first, "web", 1, 2);
	CLEANUP(freep) char *text = NULL;
	struct problem why;

	host_run(first, 20 * MINUTE);
	host_add(first, "batch", 4, 20);
	web->cpi = 1.5;
	host_run(first, 10 * HOUR);
	assert_ok(detector_save(first->detector, &text));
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
	struct text text = { "" };
	struct problem why;

	expect(file, "the sample is not in %s", folder);
	assert_in_range(fread(text.text, 1, sizeof(text.text) - 1, file), 1, sizeof(text.text) - 2);
	fclose(file);
	assert_ok(load(host, text.text, &why));
	expect_at_birth(host, "shop/web front", 1.5, "+born:unknown");
	assert_true(fabs(host->last->evidence->norm - 0.8) < 0.01);
}

static void test_any_damage_is_refused_and_changes_nothing(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(10);
	CLEANUP(freep) char *text = learned();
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
	assert_ok(detector_save(host->detector, &kept));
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
		{ "cgperfd-norms 2\nanything\n", "version 2", -EPROTONOSUPPORT },
		{ "\xff\xfe"
		  "c",
		  "line 1 is not UTF-8", -EBADMSG },
		{ "\xef\xbb\xbf"
		  "cgperfd-norms 1\r \t\r\njob 1\r",
		  "line 3", -EBADMSG },
		{ "cgperfd-norms 1\n", "cut short", -EBADMSG },
		{ "cgperfd-norms 1\nend 1\n", "checksum", -EBADMSG },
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
	assert_ok(detector_save(host->detector, &text));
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
		const char *said;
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
		expect_at_birth(host, cases[i].job, cases[i].cpi, cases[i].said);
	}
}

static void test_who_hurt_it_from_birth_is_named_after_a_pause(void **state)
{
	CLEANUP(host_freep) struct fake_host *host = host_new(10);
	CLEANUP(fleet_freep) struct fleet *fleet = fleet_of_web();
	struct actor *batch = host_add(host, "batch", 4, 20), *web = host_add(host, "web", 1, 2);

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
		cmocka_unit_test(test_events_are_found_in_any_letter_case),
		cmocka_unit_test(test_harm_is_not_saved_as_a_norm),
		cmocka_unit_test(test_version_1_still_loads),
		cmocka_unit_test(test_any_damage_is_refused_and_changes_nothing),
		cmocka_unit_test(test_a_refusal_says_why),
		cmocka_unit_test(test_no_name_spoils_what_is_saved),
		cmocka_unit_test(test_the_fleet_shows_up_a_container_hurt_from_birth),
		cmocka_unit_test(test_who_hurt_it_from_birth_is_named_after_a_pause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
