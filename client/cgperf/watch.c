/* SPDX-License-Identifier: MIT */
/* cgperf watch: prints or records each snapshot of a subscription, the history or a recording. */
#include <signal.h>

#include "client/cgperf/archive/selectors.h"
#include "client/cgperf/archive/span.h"
#include "client/cgperf/common/cli_table.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/common/shutdown.h"
#include "client/cgperf/common/time_option.h"
#include "client/cgperf/overwrite.h"
#include "client/cgperf/recording/anonymize.h"
#include "client/cgperf/recording/reader.h"
#include "client/cgperf/recording/writer.h"
#include "lib/util/escape.h"

struct watch_selector {
	char *text; /* as the daemon echoes it */
	char *name; /* for messages, in which --anonymize must not give it away */
	bool matched, reported;
};

struct watch_state {
	const struct cli *cli;
	uint64_t interval_ns;
	uint64_t count;		     /* 0 for no end */
	uint64_t since_ns, until_ns; /* both are 0, unless it reads the history */
	const char *input, *output;
	bool json, force, anonymize;

	struct watch_selector *selectors;
	size_t n_selectors;
	bool any_matched;

	struct anonymizer anonymizer;
	struct recording_writer *writer;
	uint64_t n_snapshots;

	struct cgperf *client;
	uint64_t host_since_ns; /* in the last snapshot */
	uint64_t tick_ns;	/* the daemon's interval, or 0 until it matters */
	bool lost, silent;	/* what the user has been told of the daemon */
};

static void watch_done(struct watch_state *watch)
{
	for (size_t i = 0; i < watch->n_selectors; i++) {
		free(watch->selectors[i].text);
		free(watch->selectors[i].name);
	}
	free(watch->selectors);
	recording_finish(watch->writer);
	cgperf_close(watch->client);
}

static void note_unmatched(struct watch_state *watch, const Cgperf__V1__Snapshot *snapshot)
{
	const struct strv unmatched = { snapshot->unmatched, snapshot->n_unmatched };
	const struct strv ambiguities = { snapshot->ambiguous, snapshot->n_ambiguous };

	for (size_t i = 0; i < watch->n_selectors; i++) {
		struct watch_selector *selector = &watch->selectors[i];
		bool ambiguous = strv_contains(&ambiguities, selector->text);

		selector->matched = selector->matched || !strv_contains(&unmatched, selector->text);
		watch->any_matched |= selector->matched;
		if ((selector->matched && !ambiguous) || TAKE(selector->reported, true))
			continue;
		if (ambiguous)
			cli_notice("%s begins more than one id; give more digits", selector->name);
		else if (!watch->until_ns && !watch->input)
			cli_notice("no container matches %s yet; waiting for one", selector->name);
	}
}

static int report_never_matched(const struct watch_state *watch)
{
	int status = EXIT_SUCCESS;

	for (size_t i = 0; watch->n_snapshots > 0 && i < watch->n_selectors; i++)
		if (!watch->selectors[i].matched)
			status = cli_fail("no container matched %s", watch->selectors[i].name);
	return status;
}

static void note_dropped(const struct watch_state *watch, const Cgperf__V1__Snapshot *snapshot)
{
	const char *who = watch->input ? "the recording " : "";

	if (snapshot->dropped > 0)
		cli_notice("%sfell behind and missed %ju snapshot%s; the next covers that time",
			   who, (uintmax_t)snapshot->dropped, human_plural(snapshot->dropped));
	if (snapshot->dropped_exits > 0)
		cli_notice("%sfell behind and missed %ju container%s that came and went", who,
			   (uintmax_t)snapshot->dropped_exits,
			   human_plural(snapshot->dropped_exits));
}

static int write_failed(const struct watch_state *watch, int error)
{
	if (error == -EEXIST)
		return cli_fail("%s exists; choose another name, or replace it with --force",
				watch->output);
	return cli_fail("cannot write %s: %s",
			streq(watch->output, "-") ? "the output" : watch->output, strerror(-error));
}

static int print(const struct watch_state *watch, const Cgperf__V1__Snapshot *snapshot,
		 bool is_average)
{
	if (watch->json) {
		cli_print_json(&snapshot->base);
	} else {
		printf("%s%s.%03d%s\n", watch->n_snapshots == 0 ? "" : "\n",
		       human_time(snapshot->time_ns, localtime_r).text,
		       (int)(snapshot->time_ns % NS_PER_S / NS_PER_MS),
		       is_average ? "  averages over each container's whole life" : "");
		cli_table_print(snapshot, &(struct cli_table_style){});
	}
	return cli_flush();
}

/* A run that fails, or whose selectors are all mistyped, replaces nothing. */
static int record(struct watch_state *watch, const Cgperf__V1__Snapshot *snapshot)
{
	bool replace = watch->force && (watch->n_selectors == 0 || watch->any_matched);
	unsigned flags =
		(replace ? RECORDING_REPLACE : 0) | (watch->anonymize ? RECORDING_ANONYMIZED : 0);
	int r = watch->writer ? 0 : recording_create(watch->output, flags, &watch->writer);

	if (r == -EEXIST && watch->force && !replace)
		return EXIT_SUCCESS;
	if (r == 0)
		r = recording_write(watch->writer, snapshot);
	return r < 0 ? write_failed(watch, r) : EXIT_SUCCESS;
}

/* Prints or records a snapshot, whose rates may be averages over each container's whole life. */
static int deliver(struct watch_state *watch, const Cgperf__V1__Snapshot *snapshot, bool is_average)
{
	CLEANUP(arena_done) struct arena arena = {};
	int status;

	if (TAKE(watch->lost, false))
		cli_notice("reconnected%s",
			   is_average ? "; totals have started over from since_ns" : "");
	if (TAKE(watch->silent, false))
		cli_notice("cgperfd answers again");
	note_dropped(watch, snapshot);
	note_unmatched(watch, snapshot);

	if (watch->anonymize)
		snapshot = anonymizer_copy(&watch->anonymizer, &arena, &snapshot->base);
	status = watch->output ? record(watch, snapshot) : print(watch, snapshot, is_average);
	watch->n_snapshots++;
	return status;
}

static bool is_over(const struct watch_state *watch)
{
	return shutdown_requested() || (watch->count > 0 && watch->n_snapshots == watch->count);
}

/* Returns the daemon's interval, or 0. This connects anew, since a subscriber cannot ask. */
static uint64_t ask_tick_ns(const char *socket)
{
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;

	if (cgperf_connect(socket, &client) < 0)
		return 0;
	cgperf_set_timeout_ms(client, CLI_RECONNECT_TIMEOUT_MS);
	return cgperf_status(client, &reply) < 0 ? 0 : reply->response->status->interval_ns;
}

static void await_daemon(struct watch_state *watch)
{
	uint64_t limit_ns = CLI_SILENCE_NS + 2 * max_u64(watch->interval_ns, watch->tick_ns);

	if (watch->n_snapshots == 0)
		limit_ns = CLI_ANSWER_TIMEOUT_S * NS_PER_S;
	if (!shutdown_wait(cgperf_fd(watch->client), limit_ns) || watch->n_snapshots == 0 ||
	    watch->silent)
		return;

	/* A daemon whose interval is long is quiet with good reason. */
	if (watch->tick_ns == 0 && (watch->tick_ns = ask_tick_ns(watch->cli->socket)) > 0)
		return;
	watch->silent = true;
	cli_notice("cgperfd has gone silent; waiting for it");
}

/* Waits a moment after a subscription has ended, unless a new one would fare no better. */
static int await_restart(struct watch_state *watch, int error)
{
	if (watch->n_snapshots == 0 || !cli_is_worth_retrying(error))
		return cli_fail("cannot subscribe: %s", cgperf_error(watch->client));
	if (!TAKE(watch->lost, true))
		cli_notice("lost cgperfd at %s (%s); waiting for it to come back",
			   watch->cli->socket, cgperf_error(watch->client));
	watch->silent = false;
	watch->tick_ns = 0;
	shutdown_wait(-1, CLI_RECONNECT_PAUSE_NS);
	return EXIT_SUCCESS;
}

/* Whether a snapshot is the first since the daemon's totals began. */
static bool starts_over(struct watch_state *watch, const Cgperf__V1__Snapshot *snapshot)
{
	uint64_t since_ns = snapshot_host(snapshot)->since_ns;

	return TAKE(watch->host_since_ns, since_ns) != since_ns;
}

/* Runs one subscription, until it breaks or the watch is over. */
static int follow(struct watch_state *watch)
{
	uint64_t deadline_ns = monotonic_ns() + CLI_ANSWER_TIMEOUT_S * NS_PER_S;
	int r = cgperf_resume(watch->client, watch->cli->query, watch->interval_ns);

	while (r == 0 && !is_over(watch)) {
		CLEANUP(snapshot_freep) Cgperf__V1__Snapshot *snapshot = NULL;
		struct cgperf_reply *reply;

		r = cgperf_next(watch->client, 0, &reply);
		if (r == 0) {
			snapshot = cli_take_snapshot(reply);
			if (deliver(watch, snapshot, starts_over(watch, snapshot)))
				return EXIT_FAILURE;
		} else if (r == -EAGAIN || r == -EINTR) {
			r = 0;
			if (watch->n_snapshots == 0 && monotonic_ns() >= deadline_ns)
				return cli_fail("cgperfd did not answer within %d s",
						CLI_ANSWER_TIMEOUT_S);
			await_daemon(watch);
		}
	}
	return r < 0 ? await_restart(watch, r) : EXIT_SUCCESS;
}

/* Delivers all that can be read. Damage is a failure, but a cut is how recordings often end. */
static int replay(struct watch_state *watch)
{
	CLEANUP(recording_closep) struct recording_reader *reader = NULL;
	int status = EXIT_SUCCESS;
	struct problem why;

	/* The writer refuses any other file that exists, unless --force is given. */
	if (overwrite_check(watch->output ?: "-", OVERWRITE_ANY, &watch->input, 1, &why) < 0 ||
	    recording_open(watch->input, &why, &reader) < 0)
		return cli_fail("%s", why.text);

	while (!is_over(watch)) {
		CLEANUP(arena_done) struct arena arena = {};
		Cgperf__V1__Snapshot *snapshot;
		int r = recording_next_snapshot(reader, &why, &snapshot);

		if (r == 0)
			break;
		if (why.text[0])
			cli_notice("%s", why.text);
		if (r < 0 && r != -ENODATA)
			status = EXIT_FAILURE;
		if (r > 0 && watch->n_selectors > 0)
			snapshot = selectors_apply(&watch->cli->query->request, snapshot, &arena);
		if (r > 0 && deliver(watch, snapshot, snapshot_is_whole_life(snapshot)))
			return EXIT_FAILURE;
	}
	return watch->n_snapshots > 0 ? status : cli_fail("%s has no snapshot", watch->input);
}

static int export_history(struct watch_state *watch)
{
	CLEANUP(span_done)
	struct span span = { watch->since_ns, watch->until_ns, watch->interval_ns };
	Cgperf__V1__Snapshot *snapshot;
	int r = span_open(&span, watch->cli->socket);

	while (r >= 0 && !is_over(watch) && (r = span_next(&span, &snapshot)) > 0)
		if (deliver(watch,
			    selectors_apply(&watch->cli->query->request, snapshot, &span.arena),
			    snapshot_is_whole_life(snapshot)))
			return EXIT_FAILURE;
	return catalog_report(&span.catalog, r);
}

static int watch_run(struct watch_state *watch)
{
	int status = EXIT_SUCCESS, r;

	if (watch->anonymize)
		anonymizer_init(&watch->anonymizer);

	/* Past a limit on file size, a write should fail with its reason. */
	signal(SIGXFSZ, SIG_IGN);
	shutdown_catch_signals();

	if (watch->input)
		status = replay(watch);
	else if (watch->until_ns)
		status = export_history(watch);
	while (!watch->input && !watch->until_ns && status == EXIT_SUCCESS && !is_over(watch))
		status = follow(watch);
	if (status != EXIT_SUCCESS)
		return status;
	r = recording_finish(TAKE_PTR(watch->writer));
	return r < 0 ? write_failed(watch, r) : report_never_matched(watch);
}

static int run(struct cli *cli)
{
	CLEANUP(watch_done) struct watch_state watch = { cli };
	const struct cli_option options[] = {
		{ "json", NULL, "print each whole snapshot, on one line", .flag = &watch.json },
		{ "interval", "TIME", "time between snapshots, as 10s [the daemon's interval]",
		  .duration_ns = &watch.interval_ns },
		{ "count", "N", "stop after N snapshots", .number = &watch.count, UINT64_MAX },
		cli_fields_option,
		{ "output", "FILE", "record, as gzip if it ends in .gz; - is standard output",
		  .text = &watch.output },
		{ "force", NULL, "replace FILE if it exists", .flag = &watch.force },
		{ "anonymize", NULL, "replace ids, names, paths and labels, for a bug report",
		  .flag = &watch.anonymize },
		{ "replay", "FILE", "read a recording instead of asking the daemon",
		  .text = &watch.input },
		{ "since", "TIME",
		  "read the stored history from then, as 03:00, or 10m for so long ago",
		  .parse = time_option_take, &watch.since_ns },
		{ "until", "TIME", "and up to then [its end]", .parse = time_option_take,
		  &watch.until_ns },
		{},
	};
	int status = cli_parse(cli, options);

	if (status != EXIT_SUCCESS)
		return status;
	if (watch.force && !watch.output)
		return cli_misuse(cli, "--force needs -o");
	if (watch.input && (cli->query->request.n_fields || watch.interval_ns))
		return cli_misuse(cli, "--replay takes neither --fields nor --interval");
	status = time_option_check_span(cli, &watch.since_ns, &watch.until_ns);
	if (status == EXIT_SUCCESS && watch.input && watch.until_ns)
		return cli_misuse(cli, "--since and --until read the history, and no recording");
	if (status != EXIT_SUCCESS)
		return status;

	watch.selectors = xcalloc(cli->n_args + 1, sizeof(*watch.selectors));
	for (int i = 0; i < cli->n_args; i++) {
		char *text = escape_leniently(cli->args[i]);
		char *name = watch.anonymize ? xasprintf("selector %d", i + 1) :
					       xasprintf("\"%s\"", text);

		watch.selectors[watch.n_selectors++] = (struct watch_selector){ text, name };
	}
	cli_add_selectors(cli);
	if (watch.input)
		return watch_run(&watch);
	if (cli_connect(cli, &watch.client) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	cgperf_set_timeout_ms(watch.client, CLI_RECONNECT_TIMEOUT_MS);
	return watch_run(&watch);
}

const struct cli_command command_watch = {
	.name = "watch",
	.summary = "print or record a snapshot at each interval",
	.operands = "[SELECTOR...]",
	.notes = "Selectors are as for cgperf stat. cgperf top --replay shows a recording.\n\n"
		 "Examples:\n"
		 "  cgperf watch --interval 10s -o night.jsonl.gz\n"
		 "  cgperf watch --since 02:50 --until 03:10 -o page.jsonl.gz\n"
		 "  cgperf watch --replay night.jsonl.gz --anonymize -o report.jsonl.gz\n",
	.run = run,
};
