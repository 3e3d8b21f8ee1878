/* SPDX-License-Identifier: MIT */
#include "daemon/service.h"
#include "lib/util/log.h"

#define EXIT_USAGE 2

/* systemd starts the daemon again after any other status, so this is not for a passing lack. */
static int status_for_settings(int error)
{
	bool may_pass =
		error == -ENOMEM || error == -EMFILE || error == -ENFILE || error == -EAGAIN;

	return may_pass ? EXIT_FAILURE : EXIT_USAGE;
}

int main(int argc, char **argv)
{
	CLEANUP(command_line_done) struct command_line line = {};
	CLEANUP(config_done) struct config config = {};
	struct problem why;
	int r;

	r = command_line_parse(argc, argv, &why, &line);
	if (r < 0) {
		log_error("config", "%s%s cgperfd --help", why.text,
			  problem_asks(&why) ? " See" : "; see");
		return status_for_settings(r);
	}
	if (line.command == COMMAND_HELP) {
		command_line_print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (line.command == COMMAND_VERSION) {
		puts("cgperfd " PACKAGE_VERSION);
		return EXIT_SUCCESS;
	}

	r = config_load(&line, &why, &config);
	if (r < 0) {
		log_error("config", "%s", why.text);
		return status_for_settings(r);
	}
	if (line.command == COMMAND_CHECK_CONFIG) {
		printf("The settings are valid (%s).\n", command_line_file(&line) ?: "no file");
		return EXIT_SUCCESS;
	}

	log_set_level(config.log_level);
	r = service_run(&line, &config, &why);
	if (r < 0) {
		log_error("service", "%s", why.text);
		return r == -ENOTRECOVERABLE ? EXIT_USAGE : EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
