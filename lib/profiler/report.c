/* SPDX-License-Identifier: MIT */
#include "lib/profiler/report.h"

#include <inttypes.h>

#include "lib/util/parse.h"

/* Of fewer, a share says little. */
#define ENOUGH_SAMPLES 10

static const char *remedy_for_loss(const struct sampling *sampling,
				   const struct sampler_facts *facts)
{
	if (facts->ring_bytes < facts->wanted_ring_bytes)
		return "; to lose none, raise ulimit -l, which kept the buffers small, or lower "
		       "--frequency";
	return sampling->stack_kib ? "; to lose none, lower --frequency or --stack-kib" :
				     "; to lose none, lower --frequency";
}

static const char *remedy_for_ending(const struct sampling *sampling, enum ending ending)
{
	if (!sampling->stack_kib && ending == ENDING_DEPTH)
		return "have more frames than the kernel follows: use --unwind dwarf";
	if (!sampling->stack_kib)
		return "end in code without frame pointers: use --unwind dwarf";
	if (ending == ENDING_DEPTH)
		return "have more than " STRINGIFY(MAX_FRAMES) " frames, which is the limit";
	if (ending == ENDING_HOLE)
		return "cross a page that was not in memory: unless they are few, build with -fstack-clash-protection, or with frame pointers for --unwind fp";
	if (ending == ENDING_NO_RULES)
		return "could not be unwound: unless they are few, build the code above " TRUNCATED_FRAME
		       " with -fasynchronous-unwind-tables or frame pointers";
	if (sampling->stack_kib < MAX_STACK_KIB)
		return "are larger than the copy: raise --stack-kib, up to " STRINGIFY(
			MAX_STACK_KIB);
	return "are larger than the " STRINGIFY(
		MAX_STACK_KIB) " KiB that can be copied: build with "
			       "-fno-omit-frame-pointer and use --unwind fp";
}

bool report_misses_brief_threads(const struct engine_totals *totals)
{
	return !totals->throttled && totals->due >= ENOUGH_SAMPLES &&
	       totals->taken + totals->lost < totals->due * 3 / 4;
}

int report_lines(const struct sampling *sampling, const struct sampler_facts *facts,
		 const struct engine_totals *totals, uint64_t duration_ns, struct strv *lines)
{
	const struct {
		bool applies;
		const char *text;
	} notes[] = {
		{ facts->kernel_refused,
		  "time in the kernel is left out; to see it, run as root or with CAP_PERFMON" },
		{ totals->kernel_hidden,
		  "kernel frames have no names; that takes CAP_SYSLOG, and kernel.kptr_restrict "
		  "below 2" },
		{ totals->out_of_descriptors,
		  "some binaries could not be kept open; raise ulimit -n" },
		{ totals->foreign > 0,
		  "processes outside this pid namespace are left out; run in the host's" },
		{ totals->throttled,
		  "the kernel held sampling back at times; if that matters, lower --frequency" },
	};
	struct problem remedies = {};

	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		if (notes[i].applies && strv_add(lines, notes[i].text) < 0)
			return -ENOMEM;

	if (report_misses_brief_threads(totals) &&
	    strv_addf(lines,
		      "about %" PRIu64 " samples were due, but --pid misses threads and processes "
		      "that run only briefly; profile the cgroup, or raise --frequency",
		      totals->due) < 0)
		return -ENOMEM;

	if (totals->lost > 0)
		problem_format(&remedies, "%s", remedy_for_loss(sampling, facts));
	for (enum ending ending = ENDING_WHOLE + 1; ending < N_ENDINGS; ending++)
		if (totals->endings[ending] > 0)
			problem_format(&remedies, "%s; %" PRIu64 " %s", remedies.text,
				       totals->endings[ending],
				       remedy_for_ending(sampling, ending));

	return strv_addf(
		lines, "%" PRIu64 " samples of %s in %s, %" PRIu64 " lost, %" PRIu64 " truncated%s",
		totals->taken, facts->event, format_duration(duration_ns).text, totals->lost,
		totals->taken - totals->endings[ENDING_WHOLE], remedies.text);
}
