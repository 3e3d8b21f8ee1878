/* SPDX-License-Identifier: MIT */
/* Puts a report on one screen: a heading, the shares or the ranking, and notes below them. */
#include "client/cgperf/why/report.h"

#include "client/cgperf/common/columns.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/common/shares.h"
#include "lib/detector/measure.h"
#include "lib/detector/summary.h"
#include "lib/util/problem.h"
#include "lib/util/selector.h"

/* This leaves a terminal of 80 by 24 a line for the command, and one for the next prompt. */
#define SCREEN_LINES 22
#define SCREEN_WIDTH 80
/* The list keeps this many lines, however long the notes are. */
#define MIN_LIST_LINES 4
/* A pod's containers take this many lines from the list, at most. */
#define MAX_POD_ROWS 4
/* Incidents are added while the notes fit so many lines. */
#define MAX_NOTE_LINES 11

/* A smaller share is not worth a line. */
#define MIN_SHARE_PERCENT 1
/* A sandbox that uses fewer CPUs is left out of its pod. */
#define MIN_SANDBOX_CPUS 0.001
/* Light servers that share a few CPUs lose up to a quarter to each other. */
#define MAX_USUAL_LOSS 0.25
/* A window is shorter than asked if it is so by more than the jitter of ticks. */
#define SHORT_WINDOW_RATIO 0.95

/* These are the widths of "  999.9 ms 100%  ", and of the two times in a row of the ranking. */
#define SHARE_NUMBERS_WIDTH 17
#define RANKING_NUMBERS_WIDTH 18
/* However little room there is, a cause keeps enough to be recognized. */
#define MIN_CAUSE_WIDTH 24

struct report_page {
	const struct report *report;
	size_t width; /* SIZE_MAX if there is no limit */
	struct text_layout top, notes;
};

static void page_done(struct report_page *page)
{
	text_layout_done(&page->top);
	text_layout_done(&page->notes);
}

#define say(layout, ...) text_layout_paragraph(layout, "", __VA_ARGS__)

/* Formats a time in the unit that suits another, so that the lines of a list can be compared. */
static struct short_text time_like(uint64_t ns, uint64_t like_ns)
{
	bool in_s = like_ns >= NS_PER_S || like_ns == 0, in_ms = like_ns >= NS_PER_MS;
	double value = (double)ns / (double)(in_s ? NS_PER_S : in_ms ? NS_PER_MS : NS_PER_US);
	bool is_tiny = ns > 0 && value < 0.05;
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%s%.*f %s", is_tiny ? "<" : "",
		 like_ns > 0 && value < 99.95, is_tiny ? 0.1 : value,
		 in_s  ? "s" :
		 in_ms ? "ms" :
			 "us");
	return out;
}

static struct short_text time_of(uint64_t ns)
{
	return time_like(ns, ns);
}

static struct short_text span_of(uint64_t ns)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), ns < 10 * NS_PER_S ? "%.2g s" : "%.0f s",
		 (double)ns / NS_PER_S);
	return out;
}

/* Returns "-" if it is not known. */
static struct short_text time_run(const Cgperf__V1__Container *container)
{
	if (container->runqueue && container->runqueue->has_ran_ns)
		return time_of(container->runqueue->ran_ns);
	return container->has_cpus ?
		       time_of((uint64_t)(container->cpus * (double)container->window_ns)) :
		       (struct short_text){ "-" };
}

static char *title_of(const Cgperf__V1__Container *container, size_t width)
{
	CLEANUP(freep) char *title = column_container_title(container);

	free(TAKE(title, xasprintf("%s%s", title, container->exited ? " (exited)" : "")));
	return text_shorten(title, width);
}

static void write_heading(struct report_page *page, const Cgperf__V1__Container *container)
{
	const Cgperf__V1__Runqueue *runqueue = container->runqueue;
	CLEANUP(freep)
	char *title = container->id ? title_of(container, saturating_sub(page->width, 1)) :
				      xstrdup("The host");
	struct short_text ran = time_run(container);
	struct problem facts = {};

	if (!streq(ran.text, "-"))
		problem_format(&facts, " ran %s%s", ran.text, runqueue ? "," : "");
	if (runqueue)
		problem_format(&facts, "%s waited %s for a CPU", facts.text,
			       time_of(runqueue->delta_ns).text);
	if (runqueue && runqueue->has_p99_ns)
		problem_format(&facts, "%s (p99 %s a wait)", facts.text,
			       time_of(runqueue->p99_ns).text);
	say(&page->top, "%s, %s %s:%s", title, container->exited ? "its last" : "last",
	    span_of(container->window_ns).text,
	    facts.text[0] ? facts.text : " no CPU time is known");

	if ((double)container->window_ns < SHORT_WINDOW_RATIO * (double)page->report->asked_ns)
		say(&page->top, "That is less than the %s asked for: %s.",
		    span_of(page->report->asked_ns).text,
		    container->exited ? "it was not counted for longer" :
		    container->since_ns + container->window_ns + SNAPSHOT_CLOCK_SLACK_NS >=
				    page->report->snapshot->time_ns ?
					"counting began only then" :
					"the daemon keeps no more history");
}

/* Returns how many lines the list may have, between blank lines. */
static size_t list_lines(const struct report_page *page)
{
	return max_u64(saturating_sub(SCREEN_LINES, page->top.lines.n + page->notes.lines.n + 2),
		       MIN_LIST_LINES);
}

static void write_share(struct report_page *page, const struct shares *shares, uint64_t ns,
			char *words)
{
	strv_addf(&page->top.lines, "%*s %4s  %s", shares->sum_ns < NS_PER_S ? 10 : 8,
		  time_like(ns, shares->sum_ns).text, shares_percent(shares, ns).text, words);
	free(words);
}

static void write_shares(struct report_page *page, const Cgperf__V1__Runqueue *runqueue)
{
	CLEANUP(shares_done) struct shares shares = {};
	size_t n = 0, room = list_lines(page);
	uint64_t rest_ns;

	shares_add(&shares, runqueue);
	shares_sort(&shares);
	if (shares.n > 0)
		strv_add(&page->top.lines, "");

	/* A single share that is left over takes the line that would have stood for it. */
	for (rest_ns = shares.sum_ns; n < shares.n; rest_ns -= shares.items[n++].delta_ns) {
		const Cgperf__V1__Share *share = &shares.items[n];

		if (n + 1 < shares.n &&
		    (n + 1 == room ||
		     (n > 0 && share->delta_ns < shares.sum_ns / 100 * MIN_SHARE_PERCENT)))
			break;
		write_share(page, &shares, share->delta_ns,
			    shares_describe(&shares, n,
					    saturating_sub(page->width, SHARE_NUMBERS_WIDTH)));
	}
	if (n < shares.n)
		write_share(page, &shares, rest_ns,
			    xasprintf("in %zu smaller shares", shares.n - n));
}

static double sample_percent(const struct report *report, uint64_t ns)
{
	/* The files are read a little after the snapshot's instant, so a share can exceed 1. */
	return fmin(100 * (double)ns / (double)report->sample_ns, 100);
}

static char *cpu_cause(const struct report *report, const struct report_subject *subject,
		       size_t width)
{
	const Cgperf__V1__Growth *sample = &subject->sample;
	CLEANUP(shares_done) struct shares shares = {};
	CLEANUP(freep) char *words = NULL;
	bool is_throttled = sample->cpu_throttled_ns > 0 || sample->cpu_throttled_above_ns > 0;

	if (!subject->container->runqueue && sample->has_cpu_wait_ns)
		return xasprintf("%3.0f%% CPU pressure%s",
				 sample_percent(report, sample->cpu_wait_ns),
				 is_throttled ? ", throttled" : "");
	if (!subject->container->runqueue)
		return xstrdup(is_throttled ? "throttled" : "-");

	shares_add(&shares, subject->container->runqueue);
	shares_sort(&shares);
	if (shares.n == 0)
		return xstrdup("-");
	words = shares_describe(&shares, 0, saturating_sub(width, strlen("100% ")));
	return xasprintf("%4s %s", shares_percent(&shares, shares.items->delta_ns).text, words);
}

static char *incident_cause(const Cgperf__V1__Incident *incident, const char *harm, size_t width)
{
	const Cgperf__V1__Suspect *suspect = incident->n_suspects ? incident->suspects[0] : NULL;
	CLEANUP(freep) char *lead = NULL;

	if (!suspect)
		return xasprintf("%s %s", harm, summary_reason(incident));
	lead = xasprintf("%s because of %s", harm, suspect->whole_job ? "containers of " : "");
	return shares_name(lead, suspect->whole_job ? suspect->job : suspect->name, suspect->id,
			   width);
}

/* Words what gives a subject its rank. Shares of waiting explain no other harm. */
static char *main_cause(const struct report *report, const struct report_subject *subject,
			size_t width)
{
	static const char *const harms[] = {
		[HARM(EFFICIENCY)] = "slowed",
		[HARM(CPU_WAIT)] = "waiting",
		[HARM(IO_WAIT)] = "disk stalls",
		[HARM(MEMORY_WAIT)] = "memory stalls",
	};
	const Cgperf__V1__Incident *incident = subject->incident;
	size_t harm = incident ? incident->harm : subject->harm;
	const char *words = (harm < ARRAY_SIZE(harms) ? harms[harm] : NULL) ?: "slowed";

	if (harm == HARM(CPU_WAIT) && (!incident || subject->container->runqueue))
		return cpu_cause(report, subject, width);
	if (incident)
		return incident_cause(incident, words, width);
	return xasprintf("%3.0f%% of the time in %s", 100 * subject->loss, words);
}

/* Cuts off the end of what does not fit, since a cause begins with what matters most. */
static char *marked_cause(const struct report *report, const struct report_subject *subject,
			  size_t width)
{
	const char *mark = subject->is_suspect ? "suspect; " : "";
	size_t room = max_u64(saturating_sub(width, strlen(mark)), MIN_CAUSE_WIDTH);
	CLEANUP(freep) char *cause = main_cause(report, subject, room);

	if (strlen(cause) > room)
		return xasprintf("%s%.*s...", mark, (int)(room - strlen("...")), cause);
	return xasprintf("%s%s", mark, cause);
}

static void write_titles(struct report_page *page, size_t name_width)
{
	strv_addf(&page->top.lines, "%-*s%9s%9s  MAIN CAUSE", (int)name_width, "CONTAINER", "RAN",
		  "WAITED");
}

/* Within a pod, a container's own name is enough. */
static char *row_title(const struct report_page *page, const struct report_subject *subject)
{
	Cgperf__V1__Container container = *subject->container;

	if (page->report->is_pod)
		container.name = basename(container.name);
	return title_of(&container, page->width / 10 * 3);
}

static void write_row(struct report_page *page, const struct report_subject *subject,
		      size_t name_width)
{
	const Cgperf__V1__Runqueue *runqueue = subject->container->runqueue;
	size_t cause_width =
		saturating_sub(page->width, name_width + RANKING_NUMBERS_WIDTH + TEXT_GAP);
	CLEANUP(freep) char *title = row_title(page, subject);
	CLEANUP(freep) char *cause = marked_cause(page->report, subject, cause_width);

	strv_addf(&page->top.lines, "%s%*s%9s%9s  %s", title,
		  (int)saturating_sub(name_width, text_width(title)), "",
		  time_run(subject->container).text,
		  runqueue ? time_of(runqueue->delta_ns).text : "-", cause);
}

static double cpus_of(const struct report_subject *subject)
{
	return subject->container->cpus;
}

/* One that takes the most often loses the least, and so would go unmentioned. */
static void write_rest(struct report_page *page, size_t n_listed)
{
	const struct report *report = page->report;
	const struct report_subject *busiest = report->subjects;
	CLEANUP(freep) char *name = NULL;

	for (size_t i = 1; i < report->n_subjects; i++)
		if (cpus_of(&report->subjects[i]) > cpus_of(busiest))
			busiest = &report->subjects[i];
	if (busiest < report->subjects + n_listed) {
		say(&page->top, "and %zu more, which --json lists", report->n_subjects - n_listed);
		return;
	}
	name = shares_name("", busiest->container->name, busiest->container->id,
			   page->width / 10 * 3);
	say(&page->top, "and %zu more, which --json lists; the busiest is %s, at %.2f CPUs",
	    report->n_subjects - n_listed, name, cpus_of(busiest));
}

static void write_ranking(struct report_page *page)
{
	const struct report *report = page->report;
	size_t n = 0, room = list_lines(page) - 2, name_width = strlen("CONTAINER");

	for (; n < min_u64(report->n_subjects, room); n++) {
		const struct report_subject *subject = &report->subjects[n];
		CLEANUP(freep) char *title = row_title(page, subject);

		if (!report->has_selector && !subject->incident &&
		    !(subject->loss >= REPORT_MIN_LOSS))
			break;
		name_width = max_u64(name_width, text_width(title));
	}

	strv_add(&page->top.lines, "");
	if (n == 0) {
		say(&page->top, "%s",
		    report->n_subjects == 0 ?
			    "No containers were found." :
		    report->host.container->runqueue ?
			    "No container waited for a CPU long enough to matter." :
			    "Neither pressure nor throttling shows that a container loses much.");
		return;
	}
	write_titles(page, name_width);
	for (size_t i = 0; i < n; i++)
		write_row(page, &report->subjects[i], name_width);
	if (n < report->n_subjects)
		write_rest(page, n);
}

/* A sandbox only sleeps, unless it holds the pod's virtual machine or kernel. */
static bool is_worth_a_row(const struct report_subject *subject)
{
	return !selector_is_sandbox(subject->container->name) || subject->incident ||
	       subject->is_suspect || cpus_of(subject) >= MIN_SANDBOX_CPUS;
}

/* Lists a pod's containers, above the answer for the first. */
static void write_pod(struct report_page *page)
{
	const struct report_subject *rows[MAX_POD_ROWS];
	size_t n = 0, n_rows, name_width = strlen("CONTAINER");

	for (const struct report_subject *it = page->report->subjects; it->container; it++) {
		CLEANUP(freep) char *title = row_title(page, it);

		if (is_worth_a_row(it) && n++ < MAX_POD_ROWS) {
			rows[n - 1] = it;
			name_width = max_u64(name_width, text_width(title));
		}
	}
	if (n < 2)
		return;

	n_rows = n > MAX_POD_ROWS ? MAX_POD_ROWS - 1 : n;
	write_titles(page, name_width);
	for (size_t i = 0; i < n_rows; i++)
		write_row(page, rows[i], name_width);
	if (n_rows < n)
		say(&page->top, "and %zu more, which --json lists", n - n_rows);
	strv_add(&page->top.lines, "");
}

/* Says why there are no shares, and what pressure and throttling tell instead. */
static void note_unmeasured(struct report_page *page, const struct report_subject *subject)
{
	const struct report *report = page->report;
	const Cgperf__V1__Container *container = subject->container;
	const Cgperf__V1__Growth *sample = &subject->sample;
	struct problem facts = {};

	say(&page->notes, "Waiting for a CPU is not measured: %s.",
	    report->runqueue_reason		    ?:
		    container->has_runqueue_missing ? human_missing(container->runqueue_missing) :
						      "the daemon is too old for it");
	if (sample->has_cpu_wait_ns)
		problem_format(&facts, "; some task waited or was throttled %.0f%% of the time",
			       sample_percent(report, sample->cpu_wait_ns));
	if (sample->has_cpu_throttled_ns)
		problem_format(&facts, "%s; its own quota throttled it for %s", facts.text,
			       time_of(sample->cpu_throttled_ns).text);
	if (sample->cpu_throttled_above_ns > 0)
		problem_format(&facts, "%s; a quota above it throttled it for %s", facts.text,
			       time_of(sample->cpu_throttled_above_ns).text);
	if (facts.text[0])
		say(&page->notes, "CPU, over %s: %s.", span_of(report->sample_ns).text,
		    facts.text + strlen("; "));
}

static struct short_text stalls_of(const struct report *report, bool is_known, uint64_t ns)
{
	struct short_text out = { "not measured" };

	if (is_known && ns == 0)
		strcpy(out.text, "no stalls");
	else if (is_known && sample_percent(report, ns) < 1)
		strcpy(out.text, "stalled under 1% of the time");
	else if (is_known)
		snprintf(out.text, sizeof(out.text), "stalled %.0f%% of the time",
			 sample_percent(report, ns));
	return out;
}

static void note_stalls(struct report_page *page, const struct report_subject *subject)
{
	static const struct column column = { "", COLUMN_DURATION, COLUMN_TOTAL(io_wait_ns) };
	Cgperf__V1__Missing missing = column_cell_of(subject->container, &column).missing;
	const Cgperf__V1__Growth *sample = &subject->sample;
	const struct report *report = page->report;
	struct short_text disk = stalls_of(report, sample->has_io_wait_ns, sample->io_wait_ns),
			  memory = stalls_of(report, sample->has_memory_wait_ns,
					     sample->memory_wait_ns),
			  span = span_of(report->sample_ns);

	if (!sample->has_io_wait_ns && !sample->has_memory_wait_ns)
		say(&page->notes, "Disk and memory: stalls are not known: %s.",
		    subject->container->exited ? "it has exited" :
		    missing		       ? human_missing(missing) :
						 "there is only one reading");
	else if (streq(disk.text, memory.text))
		say(&page->notes, "Disk and memory, over %s: %s.", span.text, disk.text);
	else
		say(&page->notes, "Disk, over %s: %s. Memory: %s.", span.text, disk.text,
		    memory.text);
}

static void note_traffic(struct report_page *page)
{
	const struct disk_traffic *traffic = &page->report->traffic;
	CLEANUP(freep) char *text = xstrdup("");

	for (size_t i = 0; i < traffic->n_users; i++) {
		const struct disk_traffic_user *user = &traffic->users[i];
		CLEANUP(freep)
		char *name = user->container ? shares_name("", user->container->name,
							   user->container->id, page->width / 2) :
					       xstrdup("outside containers");

		free(TAKE(text, xasprintf("%s%s %s %sB in %s operations", text, i ? ";" : "", name,
					  human_bytes((uint64_t)user->bytes_per_s).text,
					  human_count(round(user->ops_per_s)).text)));
	}
	if (traffic->n_users > 0)
		say(&page->notes, "Each second on disk %ju:%ju:%s.", (uintmax_t)traffic->major,
		    (uintmax_t)traffic->minor, text);
}

/* The norm is known only while an incident has it as evidence. */
static void note_cpi(struct report_page *page, const struct report_subject *subject)
{
	const Cgperf__V1__Container *container = subject->container;
	struct problem norm = {};

	for (const struct incident_log_entry *p = page->report->incidents->entries; p;
	     p = p->next) {
		const Cgperf__V1__Evidence *evidence = p->incident->evidence;

		if (report_is_about(p->incident, subject) && evidence && evidence->has_norm &&
		    streq(evidence->measure ?: "", MEASURE_CPI))
			problem_format(&norm, ", usually %s", human_decimal(evidence->norm).text);
	}
	if (container->has_cpi)
		say(&page->notes, "CPI %s%s.", human_decimal(container->cpi).text, norm.text);
	else if (container->has_cpi_missing)
		say(&page->notes, "CPI: %s.", human_missing(container->cpi_missing));
}

/* Returns false if there is no room for it. */
static bool note_incident(struct report_page *page, const Cgperf__V1__Incident *incident)
{
	struct strv *lines = &page->notes.lines;
	size_t n_before = lines->n;

	text_layout_push_paragraph(&page->notes, "*", summary_format(incident));
	if (lines->n <= MAX_NOTE_LINES)
		return true;
	while (lines->n > n_before)
		free(lines->items[--lines->n]);
	return false;
}

/* Without this, the causes of everyday waiting would read as accusations. */
static void note_calm(struct report_page *page)
{
	const struct report_subject *worst = page->report->subjects;
	bool is_suspect = false;

	if (!worst->container || worst->container->exited || worst->incident || isnan(worst->loss))
		return;
	for (size_t i = 0; i < page->report->n_subjects; i++)
		is_suspect |= worst[i].is_suspect;
	if (is_suspect)
		say(&page->notes,
		    "A suspect here is slowing another container: see cgperf incidents.");
	else if (worst->loss <= MAX_USUAL_LOSS)
		say(&page->notes,
		    "All is well: there is no incident, and any shared CPU brings some waiting.");
	else
		say(&page->notes, "There is no incident: that takes lasting harm from one cause.");
}

static void note_incidents(struct report_page *page)
{
	const struct report *report = page->report;
	size_t n_left_out = 0;

	if (report->no_incidents)
		say(&page->notes, "Incidents are not known: %s.", report->no_incidents);
	else
		note_calm(page);

	page->notes.margin = strlen("* ");
	for (const struct report_subject *subject = report->subjects; subject->incident; subject++)
		for (const struct incident_log_entry *p = report->incidents->entries; p;
		     p = p->next) {
			if (report_is_about(p->incident, subject))
				n_left_out += n_left_out > 0 || !note_incident(page, p->incident);
		}
	if (n_left_out > 0)
		text_layout_paragraph(&page->notes, "*",
				      "%zu more open incident%s: see cgperf incidents.", n_left_out,
				      human_plural(n_left_out));
}

struct strv report_text(const struct report *report, size_t width)
{
	const struct text_layout empty = { width ?: SCREEN_WIDTH, .keeps_words = width == 0 };
	CLEANUP(page_done) struct report_page page = { report, width ?: SIZE_MAX, empty, empty };
	const struct report_subject *subject = report_main_subject(report);
	bool is_single = subject != &report->host;

	/* The notes are written before the list, which gets the lines that they leave. */
	if (report->is_pod)
		write_pod(&page);
	write_heading(&page, subject->container);
	if (!subject->container->runqueue)
		note_unmeasured(&page, subject);
	note_stalls(&page, subject);
	note_traffic(&page);
	if (is_single)
		note_cpi(&page, subject);
	note_incidents(&page);

	if (is_single)
		write_shares(&page, subject->container->runqueue);
	else
		write_ranking(&page);
	strv_add(&page.top.lines, "");
	for (size_t i = 0; i < page.notes.lines.n; i++)
		strv_add(&page.top.lines, page.notes.lines.items[i]);
	return TAKE(page.top.lines, (struct strv){});
}
