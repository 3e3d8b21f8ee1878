/* SPDX-License-Identifier: MIT */
/* `cgperf profile` samples a container, cgroup or process, and prints or saves its profile. */
#include <inttypes.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "client/cgperf/common/cli.h"
#include "client/lookup.h"
#include "lib/profiler/output/output.h"
#include "lib/profiler/output/ranking.h"
#include "lib/profiler/profiler_report.h"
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

struct profile_options {
	struct perf_sampler_options sampling;
	unsigned pid;
	bool no_children, wait_for_signal, frame_pointers;
	uint64_t duration_ns; /* 0 for no limit */
	const char *path;
	const struct profile_format *format;
};

struct profile_session {
	const struct profile_options *options;
	struct profile_target target;
	char *title;
	struct profile_output *output;
	struct profiler *profiler;
	sigset_t signals;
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

static int take_number(const struct cli *cli, const char *option, unsigned max, unsigned *ret)
{
	uint64_t value = 0;
	int status = cli_parse_number(cli, option, optarg, max, &value);

	*ret = value;
	return status;
}

static int take_seconds(const struct cli *cli, uint64_t *ret_ns)
{
	char with_unit[64];

	snprintf(with_unit, sizeof(with_unit), "0%ss", optarg);
	if ((parse_duration(optarg, ret_ns) < 0 && parse_duration(with_unit, ret_ns) < 0) ||
	    *ret_ns == 0 || *ret_ns > INT64_MAX)
		return cli_misuse(cli, "--seconds takes a number above zero, not \"%s\"", optarg);
	return EXIT_SUCCESS;
}

static int take_option(const struct cli *cli, int code, struct profile_options *options)
{
	switch (code) {
	case 'p':
		if (options->pid)
			return cli_misuse(cli, "--pid can be given only once");
		return take_number(cli, "--pid", INT32_MAX, &options->pid);
	case 's':
		return take_seconds(cli, &options->duration_ns);
	case 'f':
		return take_number(cli, "--frequency", MAX_HZ, &options->sampling.frequency_hz);
	case 'k':
		return take_number(cli, "--stack-kib", PERF_SAMPLER_MAX_STACK_KIB,
				   &options->sampling.stack_kib);
	case 'u':
		options->frame_pointers = streq(optarg, "fp");
		if (!options->frame_pointers && !streq(optarg, "dwarf"))
			return cli_misuse(cli, "--unwind takes dwarf or fp, not \"%s\"", optarg);
		break;
	case 'F':
		options->format = profile_format_named(optarg);
		if (!options->format)
			return cli_misuse(
				cli, "unknown format \"%s\": choose " PROFILE_FORMAT_NAMES, optarg);
		break;
	case 'e':
		options->sampling.event = optarg;
		break;
	case 'o':
		options->path = optarg;
		break;
	case 'n':
		options->no_children = true;
		break;
	default:
		options->wait_for_signal = true;
	}
	return EXIT_SUCCESS;
}

static int check_options(const struct cli *cli, struct profile_options *options)
{
	if (cli->argc - optind + (options->pid != 0) != 1)
		return cli_misuse(cli, "name one container or cgroup, or give --pid");
	if (options->frame_pointers && options->sampling.stack_kib)
		return cli_misuse(cli, "--stack-kib is only for --unwind dwarf");
	if (!options->frame_pointers && !options->sampling.stack_kib)
		options->sampling.stack_kib = PERF_SAMPLER_MAX_STACK_KIB;
	if (!options->duration_ns && !options->wait_for_signal)
		options->duration_ns = DEFAULT_SECONDS * NS_PER_S;

	if (!options->path && !options->format)
		return EXIT_SUCCESS;
	options->path = options->path ?: "-";
	options->format = options->format ?: profile_format_of_path(options->path);
	if (!options->format)
		return cli_misuse(cli,
				  "give --format, or a file that ends in " PROFILE_FORMAT_SUFFIXES);
	if (options->format->binary && streq(options->path, "-") && isatty(STDOUT_FILENO))
		return cli_fail("%s is binary; send it to a file or a pipe", options->format->name);
	return EXIT_SUCCESS;
}

static int open_container(const struct cli *cli, struct profile_session *session)
{
	const char *selector = cli->argv[optind], *name;
	CLEANUP(cgperf_query_freep) struct cgperf_query *query = lookup_query(selector);
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	struct problem why;

	if (cli_ask(cli, query, &reply) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (lookup_target(reply, selector, !session->options->no_children, &why, &name,
			  &session->target) < 0)
		return cli_fail("%s", why.text);
	session->title = escape_leniently(name);
	return EXIT_SUCCESS;
}

/* A selector that starts with / is tried as a raw path, an escaped path, and then a glob. */
static int open_target(const struct cli *cli, struct profile_session *session)
{
	const struct profile_options *options = session->options;
	const char *selector = cli->argv[optind];
	struct problem why;
	char title[32];
	int r;

	if (options->pid) {
		r = profile_target_init_pid(options->pid, !options->no_children, &why,
					    &session->target);
		snprintf(title, sizeof(title), "pid %u", options->pid);
	} else if (selector[0] == '/') {
		r = profile_target_init_cgroup(selector, 0, !options->no_children, &why,
					       &session->target);
		if (r == -ENOENT && strchr(selector, '%'))
			r = profile_target_init_escaped(selector, 0, !options->no_children, &why,
							&session->target);
		if (r == -ENOENT && strpbrk(selector, "*?["))
			return open_container(cli, session);
	} else {
		return open_container(cli, session);
	}
	if (r < 0)
		return cli_fail("%s", why.text);
	session->title = escape_leniently(options->pid ? title : selector);
	return EXIT_SUCCESS;
}

static int catch_signals(struct profile_session *session)
{
	struct sigaction hangup;

	sigemptyset(&session->signals);
	sigaddset(&session->signals, SIGINT);
	sigaddset(&session->signals, SIGTERM);

	/* Under nohup, carry on. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&session->signals, SIGHUP);
	if (session->options->wait_for_signal)
		sigaddset(&session->signals, SIGUSR1);

	sigprocmask(SIG_BLOCK, &session->signals, NULL);
	session->signal_fd = signalfd(-1, &session->signals, SFD_NONBLOCK | SFD_CLOEXEC);
	return session->signal_fd < 0 ? cli_fail("cannot catch signals: %m") : EXIT_SUCCESS;
}

/* Returns a pending signal, or 0 if there is none. */
static int next_signal(const struct profile_session *session)
{
	struct signalfd_siginfo info;

	return read(session->signal_fd, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo :
									       0;
}

static int await_signal(const struct profile_session *session)
{
	int signal;

	cli_notice("waiting; kill -USR1 %d starts the recording, and again ends it", getpid());
	while (!(signal = next_signal(session))) {
		if (profiler_target_is_gone(session->profiler))
			return cli_fail("%s was gone before the recording began", session->title);
		profiler_poll(session->profiler, session->signal_fd, UINT64_MAX);
	}
	return signal == SIGUSR1 ? EXIT_SUCCESS : cli_fail("ended before the recording began");
}

static void show_progress(const struct profile_session *session, uint64_t elapsed_ns)
{
	const struct profiler_stats *stats = profiler_get_stats(session->profiler);
	uint64_t duration_ns = session->options->duration_ns;

	fprintf(stderr, "\r%" PRIu64 "s%s%s: %" PRIu64 " samples, %" PRIu64 " lost\033[K",
		elapsed_ns / NS_PER_S, duration_ns ? " of " : "",
		duration_ns ? format_duration(duration_ns).text : "", stats->taken, stats->lost);
}

static void record(const struct profile_session *session)
{
	const struct profile_options *options = session->options;
	bool progress = tcgetpgrp(STDERR_FILENO) == getpgrp(), gone = false;
	uint64_t start_ns, end_ns, now_ns, shown_ns = 0;

	profiler_start(session->profiler);
	start_ns = monotonic_ns();
	end_ns = options->duration_ns ? start_ns + options->duration_ns : UINT64_MAX;
	cli_notice("sampling %s on %s at %u Hz%s%s; Ctrl-C ends it early", session->title,
		   profiler_get_stats(session->profiler)->sampler.event,
		   options->sampling.frequency_hz, options->duration_ns ? " for " : "",
		   options->duration_ns ? format_duration(options->duration_ns).text : "");

	while ((now_ns = monotonic_ns()) < end_ns && !next_signal(session) &&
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

static int write_profile(const struct profile_session *session, const struct profile *profile)
{
	const struct profile_options *options = session->options;
	int r;

	/* A file is finished whatever signal comes, but a pipe may block for ever. */
	if (!options->path || !profile_output_is_file(session->output)) {
		sigset_t fatal = session->signals;

		while (next_signal(session))
			continue;
		sigdelset(&fatal, SIGUSR1);
		sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	}

	if (!options->path) {
		ranking_print_hottest(profile, HOTTEST_ROWS, cli_columns(), stdout);
		return EXIT_SUCCESS;
	}
	r = profile_output_write(session->output, options->format, profile);
	return r < 0 ? cli_fail("cannot write %s: %s", options->path, strerror(-r)) : EXIT_SUCCESS;
}

static int take_profile(const struct profile_session *session)
{
	CLEANUP(strv_done) struct strv report = {};
	const struct profile_format *format = session->options->format;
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
	if (profile->n_samples == 0 && profiler_report_misses_brief_threads(stats))
		return cli_fail("no samples, so no profile");
	if (profile->n_samples == 0)
		return cli_fail("no samples, so no profile: %s was idle, or nearly",
				session->title);
	return EXIT_SUCCESS;
}

static int prepare(const struct cli *cli, struct profile_session *session)
{
	const struct profile_options *options = session->options;
	struct problem why;
	int r;

	if (open_target(cli, session) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (options->path && (r = profile_output_open(options->path, &session->output)) < 0)
		return cli_fail("cannot write %s: %s", options->path, strerror(-r));
	if (catch_signals(session) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (profiler_new(&session->target, &options->sampling, &why, &session->profiler) < 0)
		return cli_fail("%s", why.text);
	return options->wait_for_signal ? await_signal(session) : EXIT_SUCCESS;
}

static int run(struct cli *cli)
{
	static const struct option known[] = {
		{ "pid", required_argument, NULL, 'p' },
		{ "no-children", no_argument, NULL, 'n' },
		{ "seconds", required_argument, NULL, 's' },
		{ "wait-for-signal", no_argument, NULL, 'w' },
		{ "event", required_argument, NULL, 'e' },
		{ "frequency", required_argument, NULL, 'f' },
		{ "unwind", required_argument, NULL, 'u' },
		{ "stack-kib", required_argument, NULL, 'k' },
		{ "format", required_argument, NULL, 'F' },
		{ "output", required_argument, NULL, 'o' },
		CLI_COMMON_OPTIONS,
	};
	struct profile_options options = { .sampling.frequency_hz = DEFAULT_HZ };
	CLEANUP(session_done)
	struct profile_session session = { &options, PROFILE_TARGET_NONE, .signal_fd = -1 };
	int status = EXIT_SUCCESS, code;

	while ((code = cli_next_option(cli, known, true, &status)) != CLI_END)
		if (code == CLI_EXIT || (status = take_option(cli, code, &options)) != EXIT_SUCCESS)
			return status;

	/* A SIGUSR1 that comes before catch_signals() must not kill the process. */
	if (options.wait_for_signal) {
		sigemptyset(&session.signals);
		sigaddset(&session.signals, SIGUSR1);
		sigprocmask(SIG_BLOCK, &session.signals, NULL);
	}
	return check_options(cli, &options) ?: prepare(cli, &session) ?: take_profile(&session);
}

const struct cli_command command_profile = {
	"profile",
	"sample a container's stacks, and show where its time goes",
	" [OPTION...] SELECTOR | CGROUP | --pid PID\n\n"
	"  -o, --output FILE  write the profile there, or with - to standard output\n"
	"                     [print the hottest functions]\n"
	"  --format NAME      " PROFILE_FORMAT_NAMES " [by the file's suffix]\n"
	"  --seconds N        how long to record [60]\n"
	"  --wait-for-signal  record only from one SIGUSR1 to the next\n"
	"  --pid PID          profile this process\n"
	"  --no-children      leave out its descendants, or the cgroups below\n"
	"  --event NAME       such as cache-misses [cycles, or without a PMU cpu-clock]\n"
	"  --frequency HZ     samples a second on each busy CPU [99]\n"
	"  --unwind HOW       follow stacks by dwarf or fp [dwarf]\n"
	"  --stack-kib N      how much stack dwarf copies [60, the most]\n\n"
	"A selector must match one container. A cgroup path or a pid needs no daemon.\n"
	"fp means frame pointers, which the program must have been built with.\n\n"
	"Examples:\n"
	"  cgperf profile --seconds 10 web\n"
	"      print the hottest functions of the container web\n"
	"  cgperf profile --pid 4242 -o server.svg\n"
	"      draw a flame graph of one process and its descendants\n",
	run,
};
