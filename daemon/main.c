/* SPDX-License-Identifier: MIT */
/* The entry point of cgperfd, which loads the configuration and runs the service. */
#include <signal.h>

#include "daemon/service.h"
#include "lib/util/log.h"

/* systemd restarts the daemon after any failure but this one. */
#define EXIT_USAGE 2

static int exit_status_for_config_error(int error)
{
	bool is_transient =
		error == -ENOMEM || error == -EMFILE || error == -ENFILE || error == -EAGAIN;

	return is_transient ? EXIT_FAILURE : EXIT_USAGE;
}

int main(int argc, char **argv)
{
	CLEANUP(config_args_done) struct config_args args = {};
	CLEANUP(config_done) struct config config = {};
	struct problem why;
	sigset_t held;
	int r;

	/* These stay pending until the service handles them. Until then they would kill us. */
	sigemptyset(&held);
	sigaddset(&held, SIGHUP);
	sigaddset(&held, SIGUSR1);
	sigaddset(&held, SIGUSR2);
	sigprocmask(SIG_BLOCK, &held, NULL);

	r = config_args_parse(argc, argv, &why, &args);
	if (r < 0) {
		log_error("config", "%s%s cgperfd --help", why.text,
			  problem_is_question(&why) ? " See" : "; see");
		return EXIT_USAGE;
	}
	if (args.action == CONFIG_ACTION_HELP) {
		config_print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (args.action == CONFIG_ACTION_VERSION) {
		puts("cgperfd " PACKAGE_VERSION);
		return EXIT_SUCCESS;
	}

	r = config_load(&args, &why, &config);
	if (r < 0) {
		log_error("config", "%s", why.text);
		return exit_status_for_config_error(r);
	}
	if (args.action == CONFIG_ACTION_CHECK) {
		printf("The settings are valid (%s).\n", config_args_file(&args) ?: "no file");
		return EXIT_SUCCESS;
	}

	log_set_level(config.log_level);
	r = service_run(&args, &config, &why);
	if (r < 0) {
		log_error("service", "%s", why.text);
		return r == -ENOTRECOVERABLE ? EXIT_USAGE : EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
