/* SPDX-License-Identifier: MIT */
/* The stored state, which is the norms that a host has learned, and the fleet's norms. */
#include <math.h>
#include <zlib.h>

#include "lib/detector/fleet.h"
#include "lib/detector/job_norms.h"
#include "lib/util/alloc.h"
#include "tests/fuzz/fuzz.h"

#define MEASURE "cycles/instructions"
#define KNOWN "known/job"

void fuzz_set_up(void)
{
}

static char *saved(const struct job_norms *jobs)
{
	return job_norms_save(jobs, MEASURE);
}

/* All of it is taken or nothing, and what is saved then can be loaded. */
static void check_state(struct input input)
{
	const struct baseline norm = { .mean = 1, .deviation = 1, .age_s = 60 };
	CLEANUP(job_norms_done) struct job_norms jobs = {};
	CLEANUP(freep) char *before = NULL;
	CLEANUP(freep) char *after = NULL;
	CLEANUP(freep) char *again = NULL;
	struct problem why = {};
	int r;

	job_norms_learn(&jobs, KNOWN, NULL, HARM_EFFICIENCY, &norm, 1);
	before = saved(&jobs);
	r = job_norms_load(&jobs, MEASURE, input.text, input.size, &why);
	after = saved(&jobs);
	if (r < 0) {
		expect_refusal(r, &why);
		expect_text("after a refusal", after, before);
		return;
	}
	expect(job_norms_load(&jobs, MEASURE, after, strlen(after), &why) == 0, "%s", why.text);
	again = saved(&jobs);
	expect_text("saved twice", again, after);
}

/* A fuzzer would never find the checksum. */
static void check_signed_state(struct input input)
{
	CLEANUP(strv_done) struct strv text = {};
	unsigned long checksum = 0;

	for (const char *line = input.text; line; line = next_line(line))
		checksum = crc32(checksum, (const Bytef *)line, strcspn(line, "\n"));
	strv_addf(&text, "%send %lu\n", input.text, checksum);
	check_state((struct input){ text.items[0], strlen(text.items[0]) });
}

static void check_fleet(struct input input)
{
	CLEANUP(fleet_freep) struct fleet *fleet = NULL;
	CLEANUP(freep) char *unended = xmalloc(input.size ?: 1);
	const struct fleet_norm *norm;
	struct problem why = {};
	int r;

	r = fleet_parse(memcpy(unended, input.text, input.size), input.size, &why, &fleet);
	if (r < 0) {
		expect_refusal(r, &why);
		assert_null(fleet);
		return;
	}
	assert_true(fleet_measure(fleet)[0]);
	norm = fleet_find(fleet, "web", "Xeon");
	assert_true(!norm || (fleet_has_cpu_model(fleet, "Xeon") && norm->mean > 0 &&
			      norm->deviation >= 0 && isfinite(norm->mean + norm->deviation)));
}

const struct parser fuzz_parsers[] = {
	{ 's', check_state },
	{ 'c', check_signed_state },
	{ 'f', check_fleet },
	{},
};
