/* SPDX-License-Identifier: MIT */
#include <inttypes.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/stat.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/columns.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/common/shutdown.h"
#include "client/cgperf/recording/anonymize.h"
#include "client/cgperf/recording/reader.h"
#include "client/cgperf/recording/writer.h"
#include "client/cgperf/stat_table.h"
#include "lib/util/clock.h"
#include "lib/util/escape.h"
#include "lib/util/problem.h"

#define FIRST_SNAPSHOT_S 30
#define RECONNECT_NS (250 * NS_PER_MS)
#define SUBSCRIBE_TIMEOUT_MS 2000

struct watch_selector {
	char *text; /* as the daemon echoes it */
	bool matched;
	bool reported;
};

struct watch {
	struct cgperf_query *query;
	uint64_t interval_ns;
	uint64_t count; /* 0 for no end */
	const char *socket, *input, *output;
	bool json, force, anonymize;

	struct watch_selector *selectors;
	size_t n_selectors;
	struct cgperf *client;
	struct anonymizer anonymizer;
	struct recording_writer *writer;
	uint64_t n_snapshots;
	uint64_t tick_ns;  /* the daemon's interval, or 0 until it matters */
	bool awaits_first; /* of a subscription */
	bool any_matched;
	bool lost, silent; /* what the user has been told of the daemon */
};

static void watch_done(struct watch *watch)
{
	for (size_t i = 0; i < watch->n_selectors; i++)
		free(watch->selectors[i].text);
	free(watch->selectors);
	recording_finish(watch->writer);
	cgperf_close(watch->client);
	cgperf_query_free(watch->query);
}

/* Unless said otherwise, functions here that return int give an exit status. */
static int list_selectors(struct watch *watch, const struct cli *cli)
{
	watch->selectors = calloc(cli->argc, sizeof(*watch->selectors));
	if (!watch->selectors)
		return cli_fail("out of memory");

	for (int i = optind; i < cli->argc; i++) {
		char *text = escape_leniently(cli->argv[i]);

		if (!text)
			return cli_fail("out of memory");
		watch->selectors[watch->n_selectors++].text = text;
	}
	return cli_add_selectors(cli, watch->query);
}

static struct problem selector_name(const struct watch *watch, size_t i)
{
	struct problem name;

	if (watch->anonymize)
		problem_format(&name, "selector %zu", i + 1);
	else
		problem_format(&name, "\"%s\"", watch->selectors[i].text);
	return name;
}

/* Steps through a list that is in the order of the request, if the selector is next in it. */
static bool take_listed(const struct cgperf_record *snapshot, const char *list, size_t *position,
			const struct watch_selector *selector)
{
	const char *listed = cgperf_item_string(snapshot, list, *position);
	bool is_next = listed && streq(listed, selector->text);

	*position += is_next;
	return is_next;
}

static void note_unmatched(struct watch *watch, const struct cgperf_record *snapshot)
{
	size_t n_unmatched = 0, n_ambiguous = 0;

	for (size_t i = 0; i < watch->n_selectors; i++) {
		struct watch_selector *selector = &watch->selectors[i];
		bool ambiguous = take_listed(snapshot, "ambiguous", &n_ambiguous, selector);

		selector->matched |= !take_listed(snapshot, "unmatched", &n_unmatched, selector);
		watch->any_matched |= selector->matched;
		if ((selector->matched && !ambiguous) || TAKE(selector->reported, true))
			continue;
		if (ambiguous)
			cli_notice("%s begins more than one id; give more digits",
				   selector_name(watch, i).text);
		else
			cli_notice("no container matches %s yet; waiting for one",
				   selector_name(watch, i).text);
	}
}

static int report_never_matched(const struct watch *watch)
{
	int status = EXIT_SUCCESS;

	for (size_t i = 0; watch->n_snapshots > 0 && i < watch->n_selectors; i++)
		if (!watch->selectors[i].matched)
			status = cli_fail("no container matched %s", selector_name(watch, i).text);
	return status;
}

static void note_dropped(const struct watch *watch, const struct cgperf_record *snapshot)
{
	const char *who = watch->input ? "the recording " : "";
	uint64_t n;

	if (cgperf_get_u64(snapshot, "dropped", &n) == 0 && n > 0)
		cli_notice("%sfell behind and missed %" PRIu64
			   " snapshot%s; the next covers that time",
			   who, n, n == 1 ? "" : "s");
	if (cgperf_get_u64(snapshot, "dropped_exits", &n) == 0 && n > 0)
		cli_notice("%sfell behind and missed %" PRIu64 " container%s that came and went",
			   who, n, n == 1 ? "" : "s");
}

static int print_table(const struct watch *watch, const struct cgperf_record *snapshot)
{
	bool is_average = watch->input ? snapshot_is_whole_life(snapshot) : watch->awaits_first;
	uint64_t time_ns = 0;
	int r;

	cgperf_get_u64(snapshot, "time_ns", &time_ns);
	printf("%s%s.%03" PRIu64 "%s\n", watch->n_snapshots == 0 ? "" : "\n",
	       human_time(time_ns, HUMAN_LOCAL).text, time_ns % NS_PER_S / NS_PER_MS,
	       is_average ? "  averages over each container's whole life" : "");

	r = stat_table_print(snapshot);
	return r < 0 ? cli_fail("cannot make the table: %s", strerror(-r)) : EXIT_SUCCESS;
}

static int write_failed(const struct watch *watch, int error)
{
	if (error == -EEXIST)
		return cli_fail("%s exists; choose another name, or replace it with --force",
				watch->output);
	return cli_fail("cannot write %s: %s",
			watch->output && !streq(watch->output, "-") ? watch->output : "the output",
			strerror(-error));
}

static int print(const struct watch *watch, const struct cgperf_record *snapshot)
{
	int status = watch->json ? cli_print_json(snapshot) : print_table(watch, snapshot);
	int r;

	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;

	/* Said here, while errno holds the cause, and not again on the way out. */
	r = last_error();
	__fpurge(stdout);
	clearerr(stdout);
	return write_failed(watch, r);
}

/* A run that fails, or whose selectors are all mistyped, replaces nothing. */
static int record(struct watch *watch, const struct cgperf_record *snapshot)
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

static int deliver(struct watch *watch, const struct cgperf_reply *reply)
{
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *anonymous = NULL;
	const struct cgperf_record *original = cgperf_reply_record(reply), *shown;
	int status,
		r = watch->anonymize ? anonymize_reply(&watch->anonymizer, reply, &anonymous) : 0;

	if (r < 0)
		return cli_fail("cannot anonymize: %s", strerror(-r));
	shown = anonymous ? cgperf_reply_record(anonymous) : original;

	if (TAKE(watch->lost, false))
		cli_notice("reconnected; deltas start over from since_ns");
	if (TAKE(watch->silent, false))
		cli_notice("cgperfd answers again");
	note_dropped(watch, original);
	note_unmatched(watch, original);
	status = watch->output ? record(watch, shown) : print(watch, shown);
	if (status != EXIT_SUCCESS)
		return status;

	watch->awaits_first = false;
	watch->n_snapshots++;
	return EXIT_SUCCESS;
}

static bool is_over(const struct watch *watch)
{
	return shutdown_requested() || (watch->count > 0 && watch->n_snapshots == watch->count);
}

/* On a connection of its own, since one that has a subscription takes no requests. */
static bool learn_tick(struct watch *watch)
{
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;

	if (cgperf_connect(watch->socket, &client) < 0)
		return false;
	cgperf_set_timeout_ms(client, SUBSCRIBE_TIMEOUT_MS);
	return cgperf_status(client, &reply) == 0 &&
	       cgperf_get_u64(cgperf_reply_record(reply), "interval_ns", &watch->tick_ns) == 0;
}

static void await_daemon(struct watch *watch)
{
	uint64_t limit_ns = CLI_PATIENCE_NS + 2 * max_u64(watch->interval_ns, watch->tick_ns);

	if (watch->n_snapshots == 0)
		limit_ns = FIRST_SNAPSHOT_S * NS_PER_S;
	if (!shutdown_wait(cgperf_fd(watch->client), limit_ns) || watch->n_snapshots == 0 ||
	    watch->silent)
		return;

	/* A daemon whose interval is long is quiet with good reason. */
	if (watch->tick_ns == 0 && learn_tick(watch))
		return;
	watch->silent = true;
	cli_notice("cgperfd has gone silent; waiting for it");
}

/* Runs one subscription until the watch is over, or until it breaks and sets ret_error. */
static int follow(struct watch *watch, int *ret_error)
{
	uint64_t deadline_ns = monotonic_ns() + FIRST_SNAPSHOT_S * NS_PER_S;
	int status = EXIT_SUCCESS;
	int r = cgperf_subscribe(watch->client, watch->query, watch->interval_ns);

	watch->awaits_first = true;
	while (r == 0 && status == EXIT_SUCCESS && !is_over(watch)) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;

		r = cgperf_next(watch->client, 0, &reply);
		if (r == 0) {
			status = deliver(watch, reply);
		} else if (r == -EAGAIN || r == -EINTR) {
			r = 0;
			if (watch->n_snapshots == 0 && monotonic_ns() >= deadline_ns)
				return cli_fail("cgperfd did not answer within %d s",
						FIRST_SNAPSHOT_S);
			await_daemon(watch);
		}
	}
	*ret_error = r;
	return status;
}

/* Whether asking again would bring the same answer. */
static bool is_final(int error)
{
	return error == -EINVAL || error == -EOPNOTSUPP || error == -EPROTO;
}

static int follow_across_restarts(struct watch *watch)
{
	cgperf_set_timeout_ms(watch->client, SUBSCRIBE_TIMEOUT_MS);

	while (!is_over(watch)) {
		int error = 0, status = follow(watch, &error);

		if (status != EXIT_SUCCESS || error == 0)
			return status;
		if (watch->n_snapshots == 0 || is_final(error))
			return cli_fail("cannot subscribe: %s", cgperf_error(watch->client));
		if (!TAKE(watch->lost, true))
			cli_notice("lost cgperfd at %s (%s); waiting for it to come back",
				   watch->socket, cgperf_error(watch->client));
		watch->silent = false;
		watch->tick_ns = 0;
		shutdown_wait(-1, RECONNECT_NS);
	}
	return EXIT_SUCCESS;
}

/* By any name, and also as standard output. */
static bool writes_to_input(const struct watch *watch)
{
	bool is_named = watch->output && !streq(watch->output, "-");
	struct stat in, out;

	if (stat(watch->input, &in) < 0 ||
	    (is_named ? stat(watch->output, &out) : fstat(STDOUT_FILENO, &out)) < 0)
		return false;
	return S_ISREG(in.st_mode) && in.st_dev == out.st_dev && in.st_ino == out.st_ino;
}

/* Delivers all that can be read. Damage is a failure, but a cut is how recordings often end. */
static int replay(struct watch *watch)
{
	CLEANUP(recording_closep) struct recording_reader *reader = NULL;
	int status = EXIT_SUCCESS;
	struct problem why;

	if (writes_to_input(watch))
		return cli_fail("%s is both the input and the output; write to another file",
				watch->input);
	if (recording_open(watch->input, &why, &reader) < 0)
		return cli_fail("%s", why.text);

	while (!is_over(watch)) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
		int r = recording_next(reader, &why, &reply);
		const char *remark = recording_take_remark(reader);

		if (r == 0)
			break;
		if (remark)
			cli_notice("%s", remark);
		if (r == -ENODATA)
			cli_notice("%s", why.text);
		else if (r < 0)
			status = cli_fail("%s", why.text);
		else if (deliver(watch, reply) != EXIT_SUCCESS)
			return EXIT_FAILURE;
	}
	return watch->n_snapshots > 0 ? status : cli_fail("%s has no snapshot", watch->input);
}

static int watch_run(struct watch *watch)
{
	int status, r = watch->anonymize ? anonymizer_init(&watch->anonymizer) : 0;

	if (r < 0)
		return cli_fail("cannot get a random key: %s", strerror(-r));

	/* Past a limit on file size, have the write fail with its reason. */
	signal(SIGXFSZ, SIG_IGN);
	shutdown_catch_signals();

	status = watch->input ? replay(watch) : follow_across_restarts(watch);
	if (status != EXIT_SUCCESS)
		return status;
	r = recording_finish(TAKE_PTR(watch->writer));
	return r < 0 ? write_failed(watch, r) : report_never_matched(watch);
}

static int run(struct cli *cli)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{ "fields", required_argument, NULL, 'f' },
		{ "output", required_argument, NULL, 'o' },
		{ "force", no_argument, NULL, 'F' },
		{ "anonymize", no_argument, NULL, 'a' },
		{ "replay", required_argument, NULL, 'p' },
		CLI_COMMON_OPTIONS,
	};
	CLEANUP(watch_done) struct watch watch = {};
	int status = EXIT_SUCCESS, code;
	bool has_fields = false;

	if (cgperf_query_new(&watch.query) < 0)
		return cli_fail("out of memory");

	while ((code = cli_next_option(cli, options, true, &status)) != CLI_END) {
		if (code == 'j')
			watch.json = true;
		else if (code == 'i')
			status = cli_parse_duration(cli, "--interval", optarg, &watch.interval_ns);
		else if (code == 'c')
			status = cli_parse_number(cli, "--count", optarg, UINT64_MAX, &watch.count);
		else if (code == 'f')
			status = cli_add_fields(cli, watch.query, optarg);
		else if (code == 'o')
			watch.output = optarg;
		else if (code == 'F')
			watch.force = true;
		else if (code == 'a')
			watch.anonymize = true;
		else if (code == 'p')
			watch.input = optarg;
		has_fields |= code == 'f';
		if (code == CLI_EXIT || status != EXIT_SUCCESS)
			return status;
	}
	if (watch.force && !watch.output)
		return cli_misuse(cli, "--force needs -o");
	if (watch.input && (has_fields || watch.interval_ns > 0 || optind < cli->argc))
		return cli_misuse(cli, "--replay takes no selectors, --fields or --interval");
	if (watch.input)
		return watch_run(&watch);

	watch.socket = cli->socket;
	return list_selectors(&watch, cli) ?: cli_connect(cli, &watch.client) ?: watch_run(&watch);
}

const struct command command_watch = {
	"watch",
	"print or record a snapshot at each interval",
	" [OPTION...] [SELECTOR...]\n\n"
	"  --json             print each whole snapshot, on one line\n"
	"  --interval TIME    time between snapshots, such as 10s [the daemon's interval]\n"
	"  --count N          stop after N snapshots\n"
	"  --fields A,B       read only some of counters,cpu,memory,io,pressure,tasks\n"
	"  -o, --output FILE  record instead of printing; gzip if it ends in .gz;\n"
	"                     - is standard output\n"
	"  --force            replace FILE if it exists\n"
	"  --anonymize        replace ids, names, paths and labels, for a bug report\n"
	"  --replay FILE      read a recording instead of asking the daemon\n\n"
	"Selectors are those of cgperf stat. cgperf top --replay shows a recording.\n",
	run,
};
