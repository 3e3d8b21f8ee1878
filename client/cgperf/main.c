/* SPDX-License-Identifier: MIT */
/* Finds the subcommand of cgperf, runs it, and checks that its output was written. */
#include <locale.h>

#include "client/cgperf/common/cli.h"
#include "lib/util/suggestion.h"

static const struct cli_command *const commands[] = {
	&command_stat,	 &command_watch,   &command_top,     &command_incidents, &command_status,
	&command_doctor, &command_analyze, &command_profile, &command_diff,
};

static void print_help(FILE *out)
{
	fputs("Usage: cgperf [--socket PATH] COMMAND [OPTION...]\n"
	      "Shows each container's counters, CPI and usage, as cgperfd measures them.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-11s%s\n", commands[i]->name, commands[i]->summary);
	fprintf(out,
		"\n  --socket PATH  the daemon's socket [%s]\n"
		"  --help, --version\n\n"
		"Each command has its own --help.\n\n"
		"Examples:\n"
		"    cgperf stat\n"
		"    cgperf --socket /tmp/cgperfd.sock top\n",
		cgperf_default_socket());
}

static int run_command(struct cli *cli)
{
	struct suggestion nearest = { cli->argv[optind] };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (streq(nearest.typed, commands[i]->name)) {
			cli->command = commands[i];
			cli->argc -= optind;
			cli->argv += TAKE(optind, 0);
			return cli->command->run(cli);
		}
		suggestion_consider(&nearest, commands[i]->name);
	}
	return cli_misuse(cli, "unknown command \"%s\"%s", nearest.typed,
			  suggestion_hint(&nearest).text);
}

static int run(struct cli *cli)
{
	static const struct option options[] = { { "version", no_argument, NULL, 'V' },
						 CLI_COMMON_OPTIONS };
	int status = EXIT_SUCCESS, code = cli_next_option(cli, options, true, &status);

	if (code == 'h')
		print_help(stdout);
	if (code == 'V')
		puts("cgperf " PACKAGE_VERSION);
	if (code != CLI_END)
		return status;
	if (optind == cli->argc) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	return run_command(cli);
}

int main(int argc, char **argv)
{
	struct cli cli = { .socket = cgperf_default_socket(), .argc = argc, .argv = argv };
	int status;

	/* Names are UTF-8 in any user's locale. This locale only serves to measure their width. */
	setlocale(LC_CTYPE, "C.UTF-8");

	status = run(&cli);
	if (fflush(stdout) != 0 || ferror(stdout))
		return cli_fail("cannot write the output: %m");
	return status;
}
