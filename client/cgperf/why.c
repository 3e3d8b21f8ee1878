/* SPDX-License-Identifier: MIT */
/*
 * cgperf why: asks the daemon for all that bears on why containers are slow, and prints a report.
 */
#include "client/cgperf/archive/usage_growth.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/common/time_option.h"
#include "client/cgperf/why/past.h"
#include "client/lookup.h"

#define DEFAULT_WINDOW_NS (60 * NS_PER_S)
/* Without --window, stalls are taken over this: five quota periods, and no wait for a person. */
#define SAMPLE_NS (500 * NS_PER_MS)
/* Stalls come in bursts, as writes are flushed. So where there are any, a longer sample follows. */
#define LONG_SAMPLE_NS (5 * NS_PER_S)

/* What the report borrows. */
struct why_state {
	const struct cli *cli;
	uint64_t window_ns;
	bool has_window; /* from --window */
	struct usage_growth_start start;
	struct cgperf *client;
	struct cgperf_query *query;
	struct cgperf_reply *status, *earlier, *latest, *all_earlier, *all;
	struct incident_log incidents;
};

static void why_done(struct why_state *why)
{
	cgperf_close(why->client);
	usage_growth_start_done(&why->start);
	cgperf_query_free(why->query);
	cgperf_reply_free(why->status);
	cgperf_reply_free(why->earlier);
	cgperf_reply_free(why->latest);
	cgperf_reply_free(why->all_earlier);
	cgperf_reply_free(why->all);
	incident_log_done(&why->incidents);
}

static const Cgperf__V1__Snapshot *latest_of(const struct why_state *why)
{
	return why->latest->response->snapshot;
}

/* Takes the next snapshot, and keeps the one before. These functions return a negative errno. */
static int ask_again(struct why_state *why)
{
	cgperf_reply_free(why->earlier);
	why->earlier = TAKE_PTR(why->latest);
	return cgperf_snapshot(why->client, why->query, &why->latest);
}

static int ask_for(struct why_state *why, const char *selector, bool exited)
{
	cgperf_query_free(why->query);
	if (cgperf_query_new(&why->query) < 0 ||
	    (selector && cgperf_query_add_selector(why->query, selector) < 0))
		alloc_fail();
	cgperf_query_set_window_ns(why->query, why->window_ns);
	cgperf_query_set_exited(why->query, exited);
	return ask_again(why);
}

static bool matches_nothing(const struct why_state *why)
{
	return latest_of(why)->n_unmatched > latest_of(why)->n_ambiguous;
}

/* Prefers the living to the exited. */
static int find(struct why_state *why, const char *selector)
{
	int r = ask_for(why, selector, false);

	return r == 0 && matches_nothing(why) ? ask_for(why, selector, true) : r;
}

static int list_incidents(struct why_state *why)
{
	int r = cgperf_incidents(why->client, false);

	while (r == 0) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;

		r = cgperf_next(why->client, CLI_ANSWER_TIMEOUT_S * 1000, &reply) ?:
			    incident_log_add(&why->incidents, reply->response->incident);
	}
	return r == -ENODATA ? 0 : r;
}

static int sample(struct why_state *why, uint64_t ns)
{
	usleep((useconds_t)(ns / NS_PER_US));
	return ask_again(why);
}

static int ask_for_all_io(struct why_state *why, struct cgperf_reply **ret)
{
	struct cgperf_query *query;
	int r;

	if (cgperf_query_new(&query) < 0 || cgperf_query_add_field(query, "io") < 0)
		alloc_fail();
	r = cgperf_snapshot(why->client, query, ret);
	cgperf_query_free(query);
	return r;
}

static int sample_stalls(struct why_state *why, bool has_selector)
{
	CLEANUP(report_done)
	struct report first = {
		.snapshot = latest_of(why),
		.earlier = why->earlier->response->snapshot,
		.incidents = &why->incidents,
		.has_selector = has_selector,
	};

	report_make(&first);
	if (matches_nothing(why) || !report_has_stalls(&first))
		return 0;
	return ask_for_all_io(why, &why->all_earlier) ?:
		       sample(why, LONG_SAMPLE_NS)    ?:
							ask_for_all_io(why, &why->all);
}

/* Takes stalls over the window that was asked for, from a stored snapshot if there is one. */
static int follow_window(struct why_state *why)
{
	uint64_t wait_ns = usage_growth_start_choose(&why->start, why->cli->socket, latest_of(why),
						     why->window_ns, true);
	int r = why->start.is_stored ? 0 : ask_for_all_io(why, &why->all_earlier);

	usage_growth_wait(wait_ns);
	return r ?: ask_again(why) ?: ask_for_all_io(why, &why->all);
}

static int check_matched(const Cgperf__V1__Snapshot *snapshot)
{
	struct problem why;

	return lookup_check(snapshot, &why) < 0 ? cli_fail("%s", why.text) : EXIT_SUCCESS;
}

/* Sets the first fields of the report, and returns an exit status. */
static int fetch(struct why_state *why, const char *selector, struct report *report)
{
	int r = find(why, selector);

	if (r == 0 && check_matched(latest_of(why)))
		return EXIT_FAILURE;
	if (r == 0)
		r = why->has_window	   ? follow_window(why) :
		    sample(why, SAMPLE_NS) ?:
					     sample_stalls(why, selector);
	r = r ?: cgperf_status(why->client, &why->status);
	if (r < 0)
		return cli_fail("the request to %s failed: %s", why->cli->socket,
				cgperf_error(why->client));

	/* If the selected containers have exited meanwhile, the first snapshot has to do. */
	report->earlier = why->earlier->response->snapshot;
	report->snapshot = matches_nothing(why) ? TAKE_PTR(report->earlier) : latest_of(why);
	report->all = why->all ? why->all->response->snapshot : NULL;
	if (why->all_earlier)
		report->all_earlier = why->all_earlier->response->snapshot;
	report->earlier_is_stored = why->start.is_stored;
	if (why->start.is_stored)
		report->earlier = report->all_earlier = why->start.snapshot;
	report->runqueue_reason = why->status->response->status->runqueue_reason;
	report->incidents = &why->incidents;
	r = list_incidents(why);
	if (r < 0)
		report->no_incidents = r == -EOPNOTSUPP ? "the detector is off" : strerror(-r);
	return EXIT_SUCCESS;
}

static void print(const struct report *report, bool json)
{
	CLEANUP(strv_done) struct strv lines = {};

	if (json)
		strv_push(&lines, report_json(report));
	else
		lines = report_text(report, cli_columns());
	for (size_t i = 0; i < lines.n; i++)
		puts(lines.items[i]);
}

static int run(struct cli *cli)
{
	CLEANUP(why_done) struct why_state why = { cli };
	CLEANUP(report_done) struct report report = {};
	CLEANUP(why_past_done) struct why_past past = {};
	const char *selector;
	uint64_t at_ns = 0;
	bool json = false;
	const struct cli_option options[] = {
		{ "json", NULL, "print the whole answer, on one line", .flag = &json },
		{ "window", "TIME", "the recent time to explain, as 10s [1m]",
		  .duration_ns = &why.window_ns },
		{ "at", "TIME", "explain the time up to then, as 03:00, or 10m for so long ago",
		  .parse = time_option_take, &at_ns },
		{},
	};
	int status = cli_parse(cli, options);

	if (status != EXIT_SUCCESS)
		return status;
	if (cli->n_args > 1)
		return cli_misuse(cli, "give one selector; a glob or a label can choose several");
	selector = cli->n_args > 0 ? cli->args[0] : NULL;
	why.has_window = why.window_ns > 0;
	report.asked_ns = why.window_ns = why.window_ns ?: DEFAULT_WINDOW_NS;
	report.has_selector = selector;
	if (at_ns)
		status = why_past_fetch(&past, cli->socket, at_ns, selector, &report) ?:
				 check_matched(report.snapshot);
	else
		status = cli_connect(cli, &why.client) ?: fetch(&why, selector, &report);
	if (status != EXIT_SUCCESS)
		return status;

	report_make(&report);
	if (at_ns && !json)
		puts(human_window(report.snapshot).text);
	print(&report, json);
	return EXIT_SUCCESS;
}

const struct cli_command command_why = {
	.name = "why",
	.summary = "say why a container is slow, or who on the host is worst off",
	.operands = "[SELECTOR]",
	.notes = "For one container it divides the wait for a CPU among its causes. For a pod it\n"
		 "does so for the container that is worst off. For any others, or without a\n"
		 "selector, it ranks them. A selector is as for cgperf stat.\n\n"
		 "Examples:\n"
		 "  cgperf why\n"
		 "  cgperf why shop/redis-0\n"
		 "  cgperf why --at 03:00 redis\n"
		 "  cgperf why --window 10s namespace=shop\n",
	.run = run,
};
