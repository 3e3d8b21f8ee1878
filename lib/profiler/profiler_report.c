/* SPDX-License-Identifier: MIT */
/* Holds the warnings and remedies that are printed after a profile. */
#include "lib/profiler/profiler.h"

#include <fcntl.h>
#include <inttypes.h>

#include "lib/profiler/capabilities.h"
#include "lib/util/file.h"
#include "lib/util/parse.h"

/* Warn if under this share of the expected samples came, unless so few may be chance. */
#define MIN_SAMPLED_PERCENT 75
#define MIN_EXPECTED_SAMPLES 10

/* A runtime that is set up well still has some stacks that are cut short, or lack a name. */
#define USUAL_FLAWED_PERCENT 5

#define MAX_KIB_TEXT STRINGIFY(PERF_SAMPLER_MAX_STACK_KIB)
#define MAX_FRAMES_TEXT STRINGIFY(UNWIND_MAX_FRAMES)
#define LARGER_THAN_ANY_COPY "are larger than the " MAX_KIB_TEXT " KiB that can be copied"
#define BUILD_LAST_CODE "build the code above " PROFILER_TRUNCATED_FRAME " with "

/* Nothing here sends a user from DWARF to frame pointers, since DWARF follows those too. */
static const char *const remedies_for_ends[N_ENDS] = {
	[END_UNOPENED] = "end in binaries that could not be opened",
	[END_IN_JAVA] = "end in Java code: start java with " JAVA_FRAME_POINTER_FLAG,
	[END_SMALL_COPY] = "are larger than the copy: raise --stack-kib, up to " MAX_KIB_TEXT,
	[END_LARGE_STACK] = LARGER_THAN_ANY_COPY ": " BUILD_LAST_CODE "-fno-omit-frame-pointer",
	[END_LARGE_STACK_OF_RUNTIME] = LARGER_THAN_ANY_COPY,
	[END_MISSING_PAGE] = "cross a page that was not in memory: unless they are few, build with "
			     "-fstack-clash-protection or -fno-omit-frame-pointer",
	[END_CHAIN_LIMIT] = "have more frames than the kernel follows: run sysctl "
			    "kernel.perf_event_max_stack=" MAX_FRAMES_TEXT,
	[END_FRAME_LIMIT] = "have more than " MAX_FRAMES_TEXT " frames, which is the limit",
	[END_NEEDS_DWARF] = "end in code without frame pointers: use --unwind dwarf",
	[END_NO_FRAME_POINTER] =
		"end in code without frame pointers: unless they are few, " BUILD_LAST_CODE
		"-fno-omit-frame-pointer",
	[END_NO_RULES] = "could not be unwound: unless they are few, " BUILD_LAST_CODE
			 "-fasynchronous-unwind-tables or frame pointers",
	[END_UNEXPLAINED] = "could not be unwound",
};

/* Node also writes a log, and to standard output if its working directory is read-only. */
static const struct {
	const char *code, *remedy;
} remedies_for_names[N_LANGUAGES] = {
	[LANGUAGE_OTHER] = { "generated code", "have its runtime write /tmp/perf-PID.map" },
	[LANGUAGE_PYTHON] = { "Python functions", "start Python 3.12 or later with -X perf" },
	[LANGUAGE_NODE] = { "JavaScript functions",
			    "start node with --perf-basic-prof --interpreted-frames-native-stack --logfile=/tmp/v8.log" },
	[LANGUAGE_JAVA] = { "Java methods",
			    "once the program is warm, run jcmd PID Compiler.perfmap where it runs, and record again" },
};

static const char *remedy_for_loss(const struct perf_sampler_info *info)
{
	if (info->ring_bytes < info->wanted_ring_bytes)
		return "; to lose none, raise ulimit -l, which kept the buffers small, or lower "
		       "--frequency";
	return info->stack_kib ? "; to lose none, lower --frequency or --stack-kib" :
				 "; to lose none, lower --frequency";
}

static bool is_unusual(uint64_t flawed, const struct diagnosis_language *language)
{
	return flawed * 100 > language->samples * USUAL_FLAWED_PERCENT;
}

static bool kernel_hides_all_names(void)
{
	long level;

	return file_read_long(AT_FDCWD, "/proc/sys/kernel/kptr_restrict", &level) == 0 && level > 1;
}

/* One line has everything that privileges would mend, so that one more try is enough. */
static void add_privileges(const struct profiler_stats *stats, struct strv *lines)
{
	const struct diagnosis *diagnosis = &stats->diagnosis;
	const struct {
		bool applies;
		uint64_t capabilities;
		const char *text;
	} lacks[] = {
		{ stats->sampler.kernel_refused,
		  CAPABILITIES_TO_SAMPLE | CAPABILITIES_TO_NAME_KERNEL,
		  "time in the kernel is left out" },
		{ stats->kernel_hidden, CAPABILITIES_TO_NAME_KERNEL,
		  "kernel frames have no names" },
		{ diagnosis->unopened > 0, diagnosis->capabilities,
		  "some binaries or perf maps could not be opened" },
	};
	struct problem line = {};
	uint64_t wanted = 0, missing;

	for (size_t i = 0; i < ARRAY_SIZE(lacks); i++) {
		if (!lacks[i].applies)
			continue;
		problem_format(&line, "%s%s%s", line.text, *line.text ? ", and " : "",
			       lacks[i].text);
		wanted |= lacks[i].capabilities;
	}
	if (!*line.text)
		return;
	if ((missing = capabilities_missing(wanted)))
		problem_format(&line, "%s; %s", line.text, capabilities_remedy(missing).text);
	if ((wanted & CAPABILITIES_TO_NAME_KERNEL) && kernel_hides_all_names())
		problem_format(&line, "%s; run sysctl kernel.kptr_restrict=1", line.text);
	strv_add(lines, line.text);
}

static void add_closing_line(const struct profiler_stats *stats, struct strv *lines)
{
	struct diagnosis diagnosis = stats->diagnosis;
	uint64_t *ends = diagnosis.ends;
	char *line = xasprintf(
		"%" PRIu64 " samples of %s in %s, %" PRIu64 " lost, %" PRIu64 " truncated%s",
		stats->taken, stats->sampler.event, format_duration(stats->duration_ns).text,
		stats->lost, stats->taken - ends[END_COMPLETE],
		stats->lost > 0 ? remedy_for_loss(&stats->sampler) : "");

	if (!is_unusual(ends[END_IN_JAVA], &diagnosis.languages[LANGUAGE_JAVA]))
		ends[END_UNEXPLAINED] += TAKE(ends[END_IN_JAVA], 0);
	for (enum diagnosis_end end = END_COMPLETE + 1; end < N_ENDS; end++) {
		CLEANUP(freep) char *former = ends[end] > 0 ? line : NULL;

		if (former)
			line = xasprintf("%s; %" PRIu64 " %s", former, ends[end],
					 remedies_for_ends[end]);
	}
	strv_push(lines, line);
}

bool profiler_report_misses_brief_threads(const struct profiler_stats *stats)
{
	return !stats->throttled && stats->expected >= MIN_EXPECTED_SAMPLES &&
	       stats->taken + stats->lost < stats->expected * MIN_SAMPLED_PERCENT / 100;
}

void profiler_report_lines(const struct profiler_stats *stats, struct strv *lines)
{
	const struct {
		bool applies;
		const char *text;
	} notes[] = {
		{ stats->out_of_descriptors,
		  "some binaries could not be kept open; raise ulimit -n" },
		{ stats->foreign > 0,
		  "processes outside this pid namespace are left out; run in the host's" },
		{ stats->throttled,
		  "the kernel held sampling back at times; if that matters, lower --frequency" },
	};

	add_privileges(stats, lines);
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		if (notes[i].applies)
			strv_add(lines, notes[i].text);

	if (profiler_report_misses_brief_threads(stats))
		strv_addf(lines,
			  "about %" PRIu64
			  " samples were due, but --pid misses threads and processes "
			  "that run only briefly; profile the cgroup, or raise --frequency",
			  stats->expected);

	for (enum language i = 0; i < N_LANGUAGES; i++) {
		const struct diagnosis_language *language = &stats->diagnosis.languages[i];

		if (is_unusual(language->unnamed, language))
			strv_addf(lines, "%" PRIu64 " samples lack the names of %s; %s%s",
				  language->unnamed, remedies_for_names[i].code,
				  language->lacks_tmp ? "give it a writable /tmp, and " : "",
				  remedies_for_names[i].remedy);
	}
	add_closing_line(stats, lines);
}
