/* SPDX-License-Identifier: MIT */
/* Parses the options of cgperf-profiled, and runs either its server or one worker. */
#include <event2/util.h>
#include <getopt.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "cgperf.h"
#include "client/cgperf-profiled/profile_server.h"
#include "client/cgperf-profiled/profile_worker.h"
#include "lib/util/log.h"
#include "lib/util/parse.h"

#define EXIT_USAGE 2
#define KEEP_RUNNING (-1)

/* One profile is taken at a time, so its length is how long other callers can be kept out. */
#define DEFAULT_MAX_SECONDS 300
#define HIGHEST_MAX_SECONDS 3600

static void print_help(void)
{
	printf("Usage: cgperf-profiled [OPTION...]\n"
	       "Serves profiles of containers over HTTP, on the Unix socket that systemd passes.\n\n"
	       "  --max-seconds N  the longest profile that a caller may ask for [%d]\n"
	       "  --socket PATH    the socket of cgperfd, which names the containers [%s]\n"
	       "  --help, --version\n\n"
	       "Examples:\n"
	       "  systemctl enable --now cgperf-profiled.socket\n"
	       "      have systemd start it at the first request\n"
	       "  curl --unix-socket /run/cgperfd/profile.sock -o web.svg \\\n"
	       "      'http://localhost/debug/pprof/profile?container=web&seconds=10&format=svg'\n"
	       "      fetch a flame graph of the container web\n",
	       DEFAULT_MAX_SECONDS, cgperf_default_socket());
}

/* Returns KEEP_RUNNING or an exit status. */
static int parse_options(int argc, char **argv, struct profile_server_options *options)
{
	static const struct option known[] = {
		{ "max-seconds", required_argument, NULL, 'm' },
		{ "socket", required_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{},
	};

	for (int code; (code = getopt_long(argc, argv, "", known, NULL)) >= 0;) {
		const char *rest = optarg;
		uint64_t seconds;

		switch (code) {
		case 'm':
			if (parse_digits(&rest, &seconds) < 0 || *rest || seconds == 0 ||
			    seconds > HIGHEST_MAX_SECONDS) {
				log_error(LOG_TOPIC, "--max-seconds takes a number from 1 to %d",
					  HIGHEST_MAX_SECONDS);
				return EXIT_USAGE;
			}
			options->max_seconds = seconds;
			break;
		case 's':
			options->socket = optarg;
			break;
		case 'h':
			print_help();
			return EXIT_SUCCESS;
		case 'V':
			puts("cgperf-profiled " PACKAGE_VERSION);
			return EXIT_SUCCESS;
		default:
			return EXIT_USAGE;
		}
	}
	if (optind < argc) {
		log_error(LOG_TOPIC, "unexpected argument \"%s\"; see --help", argv[optind]);
		return EXIT_USAGE;
	}
	return KEEP_RUNNING;
}

int main(int argc, char **argv)
{
	struct profile_server_options options = { cgperf_default_socket(), DEFAULT_MAX_SECONDS };
	struct problem why;
	int status;

	if (argc == 4 && streq(argv[1], PROFILE_WORKER_OPTION))
		return profile_worker_run(argv[2], argv[3]);
	status = parse_options(argc, argv, &options);
	if (status != KEEP_RUNNING)
		return status;

	/* The socket's mode is the only access control, so no other kind will do. */
	if (sd_listen_fds(true) != 1 ||
	    sd_is_socket(SD_LISTEN_FDS_START, AF_UNIX, SOCK_STREAM, true) <= 0 ||
	    evutil_make_socket_nonblocking(SD_LISTEN_FDS_START) < 0) {
		log_error(LOG_TOPIC, "this needs one listening Unix socket from systemd; run "
				     "systemctl start cgperf-profiled.socket");
		return EXIT_USAGE;
	}
	if (profile_server_run(SD_LISTEN_FDS_START, &options, &why) < 0) {
		log_error(LOG_TOPIC, "%s", why.text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
