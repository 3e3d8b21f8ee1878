/* SPDX-License-Identifier: MIT */
/* `cgperf profile` samples a container, cgroup or process, and prints or saves its profile. */
#include <inttypes.h>
#include <signal.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/shutdown.h"
#include "client/cgperf/overwrite.h"
#include "client/lookup.h"
#include "lib/profiler/output/output.h"
#include "lib/profiler/output/ranking.h"
#include "lib/profiler/profiler.h"
#include "lib/util/escape.h"
#include "lib/util/parse.h"

#define DEFAULT_SECONDS 60
/* The default is not 100, so that it does not keep step with the workload's timers. */
#define DEFAULT_HZ 99
/* This is the default of kernel.perf_event_max_sample_rate. */
#define MAX_HZ 100000
/* With its heading and the report, the table fits a terminal of 24 lines. */
#define HOTTEST_ROWS 20
#define PROGRESS_EVERY_NS (250 * NS_PER_MS)

DEFINE_CLEANUP(struct cgperf_query *, cgperf_query_free)

/* The options, and then what a run holds. */
struct profile_session {
	struct perf_sampler_options sampling;
	uint64_t pid;
	bool no_children, wait_for_signal;
	uint64_t duration_ns; /* 0 for no limit */
	const char *path;
	const struct profile_format *format;

	struct profile_target target;
	char *title;
	struct profile_output *output;
	struct profiler *profiler;
	int signal_fd;
};

static void session_done(struct profile_session *session)
{
	profiler_free(session->profiler);
	profile_target_done(&session->target);
	profile_output_free(session->output);
	closep(&session->signal_fd);
	free(session->title);
}

static int take_seconds(const struct cli *cli, const char *value, void *context)
{
	uint64_t *ns = context;
	char with_unit[64];

	snprintf(with_unit, sizeof(with_unit), "0%ss", value);
	if ((parse_duration(value, ns) < 0 && parse_duration(with_unit, ns) < 0) || *ns == 0 ||
	    *ns > INT64_MAX)
		return cli_misuse(cli, "--seconds takes a number above zero, not \"%s\"", value);
	return EXIT_SUCCESS;
}

static int choose_output(const struct cli *cli, struct profile_session *session, const char *format)
{
	if (!session->path && !format)
		return EXIT_SUCCESS;
	session->path = session->path ?: "-";
	session->format =
		format ? profile_format_named(format) : profile_format_of_path(session->path);
	if (!session->format && format)
		return cli_misuse(cli, "unknown format \"%s\": choose " PROFILE_FORMAT_NAMES,
				  format);
	if (!session->format)
		return cli_misuse(cli,
				  "give --format, or a file that ends in " PROFILE_FORMAT_SUFFIXES);
	if (session->format->binary && streq(session->path, "-") && isatty(STDOUT_FILENO))
		return cli_fail("%s is binary; send it to a file or a pipe", session->format->name);
	return EXIT_SUCCESS;
}

static int take_options(struct cli *cli, struct profile_session *session)
{
	const char *format = NULL, *unwind = "dwarf";
	uint64_t hz = DEFAULT_HZ, stack_kib = 0;
	const struct cli_option options[] = {
		{ "output", "FILE", "write the profile there [print the hottest functions]",
		  .text = &session->path },
		{ "format", "NAME", PROFILE_FORMAT_NAMES " [by the file's suffix]",
		  .text = &format },
		{ "seconds", "N", "how long to record [60]", .parse = take_seconds,
		  &session->duration_ns },
		{ "wait-for-signal", NULL, "record only from one SIGUSR1 to the next",
		  .flag = &session->wait_for_signal },
		{ "pid", "PID", "profile this process", .number = &session->pid, INT32_MAX,
		  .only_once = true },
		{ "no-children", NULL, "leave out its descendants, or the cgroups below",
		  .flag = &session->no_children },
		{ "event", "NAME", "such as cache-misses [cycles, or without a PMU cpu-clock]",
		  .text = &session->sampling.event },
		{ "frequency", "HZ", "samples a second on each busy CPU [99]", .number = &hz,
		  MAX_HZ },
		{ "unwind", "HOW", "follow stacks by dwarf or fp [dwarf]", .text = &unwind },
		{ "stack-kib", "N", "how much stack dwarf copies [60, the most]",
		  .number = &stack_kib, PERF_SAMPLER_MAX_STACK_KIB },
		{},
	};
	int status = cli_parse(cli, options);

	if (status != EXIT_SUCCESS)
		return status;
	if (streq(unwind, "dwarf"))
		session->sampling.stack_kib = stack_kib ?: PERF_SAMPLER_MAX_STACK_KIB;
	else if (!streq(unwind, "fp"))
		return cli_misuse(cli, "--unwind takes dwarf or fp, not \"%s\"", unwind);
	else if (stack_kib)
		return cli_misuse(cli, "--stack-kib is only for --unwind dwarf");
	if (cli->n_args + (session->pid != 0) != 1)
		return cli_misuse(cli, "name one container or cgroup, or give --pid");

	session->sampling.frequency_hz = hz;
	if (!session->duration_ns && !session->wait_for_signal)
		session->duration_ns = DEFAULT_SECONDS * NS_PER_S;
	return choose_output(cli, session, format);
}

static int open_container(const struct cli *cli, struct profile_session *session)
{
	const char *selector = cli->args[0], *name;
	CLEANUP(cgperf_query_freep) struct cgperf_query *query = lookup_query(selector);
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	struct problem why;

	if (cli_ask(cli, query, &reply) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (lookup_target(reply, selector, !session->no_children, &why, &name, &session->target) <
	    0)
		return cli_fail("%s", why.text);
	session->title = escape_leniently(name);
	return EXIT_SUCCESS;
}

/* A selector that starts with / is tried as a raw path, an escaped path, and then a glob. */
static int open_target(const struct cli *cli, struct profile_session *session)
{
	const char *selector = cli->args[0];
	struct problem why;
	int r;

	if (session->pid) {
		r = profile_target_init_pid(session->pid, !session->no_children, &why,
					    &session->target);
	} else if (selector[0] == '/') {
		r = profile_target_init_cgroup(selector, 0, !session->no_children, &why,
					       &session->target);
		if (r == -ENOENT && strchr(selector, '%'))
			r = profile_target_init_escaped(selector, 0, !session->no_children, &why,
							&session->target);
		if (r == -ENOENT && strpbrk(selector, "*?["))
			return open_container(cli, session);
	} else {
		return open_container(cli, session);
	}
	if (r < 0)
		return cli_fail("%s", why.text);
	session->title =
		session->pid ? xasprintf("pid %" PRIu64, session->pid) : escape_leniently(selector);
	return EXIT_SUCCESS;
}

static int await_signal(const struct profile_session *session)
{
	int signal;

	cli_notice("waiting; kill -USR1 %d starts the recording, and again ends it", getpid());
	while (!(signal = shutdown_next_signal(session->signal_fd))) {
		if (profiler_target_is_gone(session->profiler))
			return cli_fail("%s was gone before the recording began", session->title);
		profiler_poll(session->profiler, session->signal_fd, UINT64_MAX);
	}
	return signal == SIGUSR1 ? EXIT_SUCCESS : cli_fail("ended before the recording began");
}

static void show_progress(const struct profile_session *session, uint64_t elapsed_ns)
{
	const struct profiler_stats *stats = profiler_get_stats(session->profiler);
	uint64_t duration_ns = session->duration_ns;

	fprintf(stderr, "\r%" PRIu64 "s%s%s: %" PRIu64 " samples, %" PRIu64 " lost\033[K",
		elapsed_ns / NS_PER_S, duration_ns ? " of " : "",
		duration_ns ? format_duration(duration_ns).text : "", stats->taken, stats->lost);
}

static void record(const struct profile_session *session)
{
	bool progress = tcgetpgrp(STDERR_FILENO) == getpgrp(), gone = false;
	uint64_t start_ns, end_ns, now_ns, shown_ns = 0;

	profiler_start(session->profiler);
	start_ns = monotonic_ns();
	end_ns = session->duration_ns ? start_ns + session->duration_ns : UINT64_MAX;
	cli_notice("sampling %s on %s at %u Hz%s%s; Ctrl-C ends it early", session->title,
		   profiler_get_stats(session->profiler)->sampler.event,
		   session->sampling.frequency_hz, session->duration_ns ? " for " : "",
		   session->duration_ns ? format_duration(session->duration_ns).text : "");

	while ((now_ns = monotonic_ns()) < end_ns && !shutdown_next_signal(session->signal_fd) &&
	       !(gone = profiler_target_is_gone(session->profiler))) {
		if (progress && now_ns - shown_ns >= PROGRESS_EVERY_NS)
			show_progress(session, (shown_ns = now_ns) - start_ns);
		profiler_poll(session->profiler, session->signal_fd, end_ns);
	}

	if (progress)
		fputs("\r\033[K", stderr);
	if (gone)
		cli_notice("%s is gone, so the recording ends", session->title);
}

/* This is checked again after sampling, since a recording may have begun meanwhile. */
static int check_replaceable(const char *path)
{
	struct problem why;

	return path && overwrite_check(path, OVERWRITE_ANY & ~OVERWRITE_RECORDING, NULL, 0, &why) <
				       0 ?
		       cli_fail("%s", why.text) :
		       EXIT_SUCCESS;
}

static int write_profile(const struct profile_session *session, const struct profile *profile)
{
	int r;

	/* A file is finished whatever signal comes, but a pipe may block for ever. */
	if (!session->path || !profile_output_is_file(session->output)) {
		while (shutdown_next_signal(session->signal_fd))
			continue;
		shutdown_block_only(session->wait_for_signal ? SIGUSR1 : 0);
	}

	if (!session->path) {
		ranking_print_hottest(profile, HOTTEST_ROWS, cli_columns(), stdout);
		return EXIT_SUCCESS;
	}
	if (check_replaceable(session->path))
		return EXIT_FAILURE;
	r = profile_output_write(session->output, session->format, profile);
	return r < 0 ? cli_fail("cannot write %s: %s", session->path, strerror(-r)) : EXIT_SUCCESS;
}

static int take_profile(const struct profile_session *session)
{
	CLEANUP(strv_done) struct strv report = {};
	const struct profile_format *format = session->format;
	const struct profiler_stats *stats = profiler_get_stats(session->profiler);
	const struct profile *profile;

	record(session);
	profile = profiler_finish(session->profiler, session->title);
	profiler_report_lines(stats, &report);
	if (profile->n_samples > 0 && write_profile(session, profile) != EXIT_SUCCESS)
		return EXIT_FAILURE;

	if (profile->n_samples == 1 && format && streq(format->name, "stacks"))
		cli_notice("FlameScope cannot open a profile of only one sample");
	for (size_t i = 0; i < report.n; i++)
		cli_notice("%s", report.items[i]);
	if (profile->n_samples == 0 &&
	    (stats->foreign > 0 || profiler_report_misses_brief_threads(stats)))
		return cli_fail("no samples, so no profile");
	if (profile->n_samples == 0)
		return cli_fail("no samples, so no profile: %s was idle, or nearly",
				session->title);
	return EXIT_SUCCESS;
}

static int prepare(const struct cli *cli, struct profile_session *session)
{
	struct problem why;
	int r;

	/* A SIGUSR1 that comes early must not kill the process. */
	if (session->wait_for_signal)
		shutdown_block_only(SIGUSR1);
	if (check_replaceable(session->path) || open_target(cli, session))
		return EXIT_FAILURE;
	if (session->path && (r = profile_output_open(session->path, &session->output)) < 0)
		return cli_fail("cannot write %s: %s", session->path, strerror(-r));
	session->signal_fd =
		shutdown_signal_fd((int[]){ session->wait_for_signal ? SIGUSR1 : 0, 0 });
	if (session->signal_fd < 0)
		return cli_fail("cannot catch signals: %m");
	if (profiler_new(&session->target, &session->sampling, &why, &session->profiler) < 0)
		return cli_fail("%s", why.text);
	return session->wait_for_signal ? await_signal(session) : EXIT_SUCCESS;
}

static int run(struct cli *cli)
{
	CLEANUP(session_done)
	struct profile_session session = { .target = PROFILE_TARGET_NONE, .signal_fd = -1 };

	return take_options(cli, &session) ?: prepare(cli, &session) ?: take_profile(&session);
}

const struct cli_command command_profile = {
	.name = "profile",
	.summary = "sample a container's stacks, and show where its time goes",
	.operands = "SELECTOR | CGROUP | --pid PID",
	.notes = "A selector must match one container. A cgroup path or a pid needs no daemon.\n"
		 "fp means frame pointers, which the program must have been built with.\n"
		 "A FILE of - is standard output.\n\n"
		 "Examples:\n"
		 "  cgperf profile --seconds 10 web\n"
		 "      print the hottest functions of the container web\n"
		 "  cgperf profile --pid 4242 -o server.svg\n"
		 "      draw a flame graph of one process and its descendants\n",
	.run = run,
};
