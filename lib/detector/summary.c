/* SPDX-License-Identifier: MIT */
/* Puts a summary together from the slowdown, the evidence, the cause and the remedy. */
#include "lib/detector/summary.h"

#include <inttypes.h>
#include <math.h>

#include "lib/detector/incident_log.h"
#include "lib/detector/measure.h"
#include "lib/detector/thresholds.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* The rest are only counted. */
#define MAX_NAMED_SUSPECTS 3
/* Outside these, a slowdown would round to 0% or to 100%, so it is put in other words. */
#define MIN_PERCENT_SLOWDOWN 1.005
#define MAX_PERCENT_SLOWDOWN 1.995

/* The first row that fits an incident is used. A harm of 0 fits all. */
static const struct summary_cause {
	Cgperf__V1__Incident__Harm harm;
	Cgperf__V1__Incident__Cause cause;
	const char *reason, *remedy;
} causes[] = {
	{ HARM(IO_WAIT), CAUSE(OWN_LOAD), "because of its own traffic",
	  "Give it a faster disk, or more memory to cache in" },
	{ HARM(IO_WAIT), CAUSE(OWN_QUOTA), "because of its own I/O limit", "Raise the limit" },
	{ HARM(IO_WAIT), CAUSE(OUTSIDE_LOAD), "because of traffic outside every container",
	  "Look at the host's own processes; on cgroup v1 it may be a container's buffered writes" },
	{ HARM(MEMORY_WAIT), CAUSE(OUTSIDE_LOAD), "because of growth outside every container",
	  "Look at the host's own processes" },
	{ HARM(MEMORY_WAIT), CAUSE(OWN_LOAD), "because of its own growth",
	  "Give it more memory, or look for a leak" },
	{ HARM(MEMORY_WAIT), CAUSE(OWN_QUOTA), "because of its own memory limit",
	  "Raise the limit, or look for a leak" },
	{ HARM(MEMORY_WAIT), CAUSE(ANCESTOR_QUOTA),
	  "because of the memory limit of a cgroup above it",
	  "Raise that limit, such as its pod's" },
	{ 0, CAUSE(NEIGHBOUR), "because of a neighbour", "Move it" },
	{ 0, CAUSE(OWN_LOAD), "because of its own load", "Give it more CPUs or replicas" },
	{ 0, CAUSE(OWN_QUOTA), "because of its own CPU quota",
	  "Raise the quota, or run fewer threads" },
	{ 0, CAUSE(ANCESTOR_QUOTA), "because of the CPU quota of a cgroup above it",
	  "Raise that quota, such as its pod's" },
	{ 0, CAUSE(OUTSIDE_LOAD), "because of load outside every container",
	  "Look at the host's own processes, and at kernel threads, which do containers' I/O" },
	{ 0, CAUSE(UNKNOWN), "for no known reason",
	  "No neighbour explains it so far; look at its own work" },
};

/* A cap lets a suspect run in bursts, which a victim waits out. A low weight makes it give way. */
static const struct summary_harm {
	const char *waiting;	     /* NULL unless its measure is a share of the time */
	const char *limit, *tighten; /* what to do to a suspect; and at a limit, which may be new */
} harms[] = {
	[HARM(EFFICIENCY)] = { NULL, "Cap the CPU",
			       "If its cap does not end this, lower the CPU quota" },
	[HARM(CPU_WAIT)] = { "waiting for a CPU", "Lower the CPU weight or cap the CPU",
			     "If its cap does not end this, lower the CPU weight" },
	[HARM(IO_WAIT)] = { "stalled on a disk", "Limit the I/O",
			    "If its limit does not end this, lower the I/O limit" },
	[HARM(MEMORY_WAIT)] = { "stalled for memory", "Limit the memory",
				"If its limit does not end this, lower the memory limit" },
};

const char *summary_container_name(const char *name, const char *id)
{
	if (name && *name)
		return name;
	return id && *id ? id : "a container";
}

char *summary_escape(const char *name)
{
	char *word = xcalloc(strlen(name) + 1, strlen("%XX")), *end = word;

	for (const uint8_t *byte = (const uint8_t *)name; *byte; byte++)
		end += sprintf(end, *byte > ' ' && *byte <= '~' ? "%c" : "%%%02X", *byte);
	return word;
}

static void put_name(FILE *out, const char *name, const char *id)
{
	const char *text = summary_container_name(name, id);
	CLEANUP(freep) char *word = summary_escape(text);

	fputs(text == name || text == id ? word : text, out);
}

static const struct summary_cause *cause_of(const Cgperf__V1__Incident *incident)
{
	const struct summary_cause *row = causes;

	while (row->cause != CAUSE(UNKNOWN) &&
	       (row->cause != incident->cause || (row->harm && row->harm != incident->harm)))
		row++;
	return row;
}

const char *summary_reason(const Cgperf__V1__Incident *incident)
{
	return cause_of(incident)->reason;
}

static const struct summary_harm *harm_of(const Cgperf__V1__Incident *incident)
{
	size_t i = incident->harm;

	return &harms[i < ARRAY_SIZE(harms) && harms[i].limit ? i : HARM(EFFICIENCY)];
}

static uint64_t milliseconds(uint64_t ns)
{
	return ns / NS_PER_MS + (ns % NS_PER_MS >= NS_PER_MS / 2);
}

/* The slowdown of one that hardly ran is less than its figures would give. */
static bool is_understated(const Cgperf__V1__Evidence *evidence)
{
	return evidence && evidence->has_lost_ns &&
	       (double)evidence->ran_ns < SLOWDOWN_MIN_CPUS * (double)evidence->window_ns;
}

static void put_slowdown(FILE *out, const Cgperf__V1__Incident *incident)
{
	bool is_peak = !incident_is_open(incident) && !incident->interrupted;
	const char *bound = is_understated(incident->evidence) ? "over " : is_peak ? "up to " : "";

	if (!incident->has_slowdown || !(incident->slowdown >= MIN_PERCENT_SLOWDOWN))
		fputs("slower than usual", out);
	else if (incident->slowdown < MAX_PERCENT_SLOWDOWN)
		fprintf(out, "%s%.0f%% slower", bound, 100 * (incident->slowdown - 1));
	else
		fprintf(out, "%s%.1f times slower", bound, incident->slowdown);
}

/* A light server's shares of the time are small, and need a decimal to give its slowdown. */
static void put_percent(FILE *out, const char *before, double share)
{
	fprintf(out, "%s%.*f%%", before, share >= 0.0005 && share < 0.0995, 100 * share);
}

static void put_measure(FILE *out, const char *before, double value)
{
	fprintf(out, value < 999.5 ? "%s%.3g" : "%s%.0f", before, value);
}

static bool is_against_fleet(const Cgperf__V1__Evidence *evidence)
{
	return evidence && evidence->has_norm_source &&
	       evidence->norm_source == CGPERF__V1__EVIDENCE__SOURCE__FLEET;
}

static void put_evidence(FILE *out, const Cgperf__V1__Incident *incident)
{
	const Cgperf__V1__Evidence *evidence = incident->evidence;
	const char *waiting = harm_of(incident)->waiting;

	if (!evidence || !evidence->measure || !evidence->has_observed) {
		if (waiting)
			fprintf(out, " (%s)", waiting);
		return;
	}

	if (evidence->has_lost_ns) {
		put_measure(out, " (in ", round((double)evidence->window_ns / NS_PER_S * 10) / 10);
		fprintf(out,
			" s it ran %" PRIu64 " ms, and lost %" PRIu64 " ms of the %" PRIu64
			" ms that it waited for a CPU",
			milliseconds(evidence->ran_ns), milliseconds(evidence->lost_ns),
			milliseconds(evidence->wait_ns));
	} else if (waiting) {
		bool is_refault = streq(evidence->measure, REFAULT_MEASURE);

		fprintf(out, " (%s",
			is_refault ? "reading evicted pages back from a disk" : waiting);
		put_percent(out, " ", evidence->observed);
		fputs(" of the time", out);
		if (evidence->has_norm && !is_refault)
			put_percent(out, ", usually ", evidence->norm);
		if (evidence->has_running)
			put_percent(out, ", and running ", evidence->running);
	} else {
		fputs(" (", out);
		put_name(out, streq(evidence->measure, MEASURE_CPI) ? "CPI" : evidence->measure,
			 NULL);
		put_measure(out, " ", evidence->observed);
		if (evidence->has_norm)
			put_measure(out, ", usually ", evidence->norm);
		if (evidence->has_norm && is_against_fleet(evidence))
			fputs(" across the fleet", out);
	}
	fputc(')', out);
}

static bool is_whole_job(const Cgperf__V1__Suspect *suspect)
{
	return suspect->whole_job && suspect->job;
}

static void put_suspects(FILE *out, const Cgperf__V1__Incident *incident)
{
	size_t n = min_u64(incident->n_suspects, MAX_NAMED_SUSPECTS);

	for (size_t i = 0; i < n; i++) {
		const Cgperf__V1__Suspect *suspect = incident->suspects[i];
		const char *separator = i == 1 ? "; also suspected: " : ", ";

		fputs(i == 0 ? "because of " : separator, out);
		if (is_whole_job(suspect)) {
			fputs("containers of ", out);
			put_name(out, suspect->job, NULL);
		} else {
			put_name(out, suspect->name, suspect->id);
		}
		if (suspect->has_wait_ns)
			fprintf(out, " (%" PRIu64 " ms)", milliseconds(suspect->wait_ns));
		else if (suspect->has_score && !incident->eased)
			fprintf(out, " (score %.2f)", suspect->score);
	}
	if (n < incident->n_suspects)
		fprintf(out, " and %zu more", incident->n_suspects - n);
}

static void put_remedy(FILE *out, const Cgperf__V1__Incident *incident)
{
	const Cgperf__V1__Suspect *first = incident->n_suspects ? incident->suspects[0] : NULL;
	const char *limit =
		first && first->at_limit ? harm_of(incident)->tighten : harm_of(incident)->limit;

	/* Names need not be unique, and it is the cgroup that takes a cap. */
	if (first && is_whole_job(first)) {
		fprintf(out, " %s of that job, or move one of the two.", limit);
	} else if (first) {
		fprintf(out, " %s of ", limit);
		put_name(out, first->cgroup, first->id);
		fputs(", or move one of the two.", out);
	} else if (incident->victim_was_suspect) {
		fputs(" It has been named for slowing others, so give it more only on another host.",
		      out);
	} else if (cause_of(incident)->cause == CAUSE(UNKNOWN) &&
		   is_against_fleet(incident->evidence)) {
		fputs(" Its job does better elsewhere; try it on another host.", out);
	} else {
		fprintf(out, " %s.", cause_of(incident)->remedy);
	}
}

void summary_write_harm(const Cgperf__V1__Incident *incident, FILE *out)
{
	if (incident->eased) {
		fputs(" was slowed", out);
		return;
	}
	fputs(incident_is_open(incident) ? " is " : " was ", out);
	put_slowdown(out, incident);
	put_evidence(out, incident);
}

char *summary_format(const Cgperf__V1__Incident *incident)
{
	bool closed = !incident_is_open(incident);
	char *text;
	size_t size;
	FILE *out = ALLOC_CHECK(open_memstream(&text, &size));

	put_name(out, incident->victim_name, incident->victim);
	summary_write_harm(incident, out);
	fputc(' ', out);
	if (incident->n_suspects > 0)
		put_suspects(out, incident);
	else
		fputs(cause_of(incident)->reason, out);
	fputc('.', out);

	if (closed && incident->interrupted) {
		fputs(" The daemon stopped, so it may still be.", out);
	} else if (closed) {
		fputs(" That is over.", out);
	} else if (incident->eased) {
		fputs(" That has eased, and the incident closes if it stays so.", out);
	} else {
		put_remedy(out, incident);
	}

	if (ferror(out) || fclose(out) != 0)
		alloc_fail();
	return text;
}
