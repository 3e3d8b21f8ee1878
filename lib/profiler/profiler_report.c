/* SPDX-License-Identifier: MIT */
/* Holds the warnings and remedies that are printed after a profile. */
#include "lib/profiler/profiler.h"

#include <inttypes.h>

#include "lib/util/parse.h"

/* Warn if under this share of the expected samples came, unless so few may be chance. */
#define MIN_SAMPLED_PERCENT 75
#define MIN_EXPECTED_SAMPLES 10

#define MAX_KIB_TEXT STRINGIFY(PERF_SAMPLER_MAX_STACK_KIB)

static const char *remedy_for_loss(const struct perf_sampler_info *info)
{
	if (info->ring_bytes < info->wanted_ring_bytes)
		return "; to lose none, raise ulimit -l, which kept the buffers small, or lower "
		       "--frequency";
	return info->stack_kib ? "; to lose none, lower --frequency or --stack-kib" :
				 "; to lose none, lower --frequency";
}

static const char *remedy_for_truncation(const struct perf_sampler_info *info,
					 enum unwind_result result)
{
	if (!info->stack_kib && result == UNWIND_TOO_DEEP)
		return "have more frames than the kernel follows: use --unwind dwarf";
	if (!info->stack_kib)
		return "end in code without frame pointers: use --unwind dwarf";
	if (result == UNWIND_TOO_DEEP)
		return "have more than " STRINGIFY(UNWIND_MAX_FRAMES) " frames, which is the limit";
	if (result == UNWIND_MISSING_PAGE)
		return "cross a page that was not in memory: unless they are few, build with -fstack-clash-protection, or with frame pointers for --unwind fp";
	if (result == UNWIND_NO_RULES)
		return "could not be unwound: unless they are few, build the code above " PROFILER_TRUNCATED_FRAME
		       " with -fasynchronous-unwind-tables or frame pointers";
	if (info->stack_kib < PERF_SAMPLER_MAX_STACK_KIB)
		return "are larger than the copy: raise --stack-kib, up to " MAX_KIB_TEXT;
	return "are larger than the " MAX_KIB_TEXT " KiB that can be copied: build with "
	       "-fno-omit-frame-pointer and use --unwind fp";
}

bool profiler_report_misses_brief_threads(const struct profiler_stats *stats)
{
	return !stats->throttled && stats->expected >= MIN_EXPECTED_SAMPLES &&
	       stats->taken + stats->lost < stats->expected * MIN_SAMPLED_PERCENT / 100;
}

void profiler_report_lines(const struct profiler_stats *stats, struct strv *lines)
{
	const struct perf_sampler_info *info = &stats->sampler;
	const struct {
		bool applies;
		const char *text;
	} notes[] = {
		{ info->kernel_refused,
		  "time in the kernel is left out; to see it, run as root or with CAP_PERFMON" },
		{ stats->kernel_hidden,
		  "kernel frames have no names; that takes CAP_SYSLOG, and kernel.kptr_restrict "
		  "below 2" },
		{ stats->out_of_descriptors,
		  "some binaries could not be kept open; raise ulimit -n" },
		{ stats->foreign > 0,
		  "processes outside this pid namespace are left out; run in the host's" },
		{ stats->throttled,
		  "the kernel held sampling back at times; if that matters, lower --frequency" },
	};
	struct problem remedies = {};

	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		if (notes[i].applies)
			strv_add(lines, notes[i].text);

	if (profiler_report_misses_brief_threads(stats))
		strv_addf(lines,
			  "about %" PRIu64
			  " samples were due, but --pid misses threads and processes "
			  "that run only briefly; profile the cgroup, or raise --frequency",
			  stats->expected);

	if (stats->lost > 0)
		problem_format(&remedies, "%s", remedy_for_loss(info));
	for (enum unwind_result result = UNWIND_COMPLETE + 1; result < UNWIND_N_RESULTS; result++)
		if (stats->results[result] > 0)
			problem_format(&remedies, "%s; %" PRIu64 " %s", remedies.text,
				       stats->results[result], remedy_for_truncation(info, result));

	strv_addf(lines,
		  "%" PRIu64 " samples of %s in %s, %" PRIu64 " lost, %" PRIu64 " truncated%s",
		  stats->taken, info->event, format_duration(stats->duration_ns).text, stats->lost,
		  stats->taken - stats->results[UNWIND_COMPLETE], remedies.text);
}
