/* SPDX-License-Identifier: MIT */
/* Finds the subcommand of cgperf, runs it, and checks that its output was written. */
#include <locale.h>

#include "client/cgperf/common/cli.h"
#include "lib/util/suggestion.h"

static const struct cli_command *const commands[] = {
	&command_stat,	    &command_why,     &command_watch,	&command_top,
	&command_incidents, &command_probe,   &command_check,	&command_status,
	&command_doctor,    &command_analyze, &command_profile, &command_diff,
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
		"    cgperf why redis\n"
		"    cgperf --socket /tmp/cgperfd.sock top\n",
		cgperf_default_socket());
}

static int run_command(struct cli *cli)
{
	struct suggestion nearest = { cli->args[0] };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (streq(nearest.typed, commands[i]->name)) {
			cli->command = commands[i];
			return cli->command->run(cli);
		}
		suggestion_consider(&nearest, commands[i]->name);
	}
	return cli_misuse(cli, "unknown command \"%s\"%s", nearest.typed,
			  suggestion_hint(&nearest).text);
}

static int run(struct cli *cli)
{
	bool version = false;
	const struct cli_option options[] = { { "version", .flag = &version }, {} };
	int status = cli_parse(cli, options);

	if (status == EXIT_AFTER_HELP)
		print_help(stdout);
	else if (status == EXIT_SUCCESS && version)
		puts("cgperf " PACKAGE_VERSION);
	if (status != EXIT_SUCCESS || version)
		return status;
	if (cli->n_args == 0) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	return run_command(cli);
}

int main(int argc, char **argv)
{
	struct cli cli = { .socket = cgperf_default_socket(), .args = argv, .n_args = argc };
	int status;

	program_invocation_short_name = (char *)"cgperf"; /* for messages, under any file name */
	/* Names are UTF-8 in any user's locale. This locale only serves to measure their width. */
	setlocale(LC_CTYPE, "C.UTF-8");

	if (cgperf_query_new(&cli.query) < 0)
		alloc_fail();
	status = run(&cli);
	cgperf_query_free(cli.query);
	return cli_flush() ?: status == EXIT_AFTER_HELP ? EXIT_SUCCESS : status;
}
