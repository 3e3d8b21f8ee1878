/* SPDX-License-Identifier: MIT */
/* Parses the options that subcommands share, reaches the daemon, and prints messages. */
#include "client/cgperf/common/cli.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio_ext.h>
#include <sys/ioctl.h>

#include "client/cgperf/common/human.h"
#include "client/cgperf/common/text_layout.h"
#include "lib/detector/incident_log.h"
#include "lib/detector/summary.h"
#include "lib/util/problem.h"
#include "lib/util/suggestion.h"
#include "proto/json.h"

#define FIELD_NAMES "counters,cpu,memory,io,pressure,tasks,runqueue"
/* No subcommand has more. */
#define MAX_OPTIONS 16
/* getopt_long() returns this plus an option's index, which is beyond all short options. */
#define FIRST_OPTION_CODE 256

int cli_misuse(const struct cli *cli, const char *format, ...)
{
	struct problem why;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why.text, sizeof(why.text), format, arguments);
	va_end(arguments);
	cli_notice("%s%s cgperf %s%s--help", why.text, problem_is_question(&why) ? " See" : "; see",
		   cli->command ? cli->command->name : "", cli->command ? " " : "");
	return EXIT_USAGE;
}

static int take_option(const struct cli *cli, const struct cli_option *option, const char *value)
{
	const char *rest = value;

	if (option->parse)
		return option->parse(cli, value, option->context);
	if (option->only_once && *option->number)
		return cli_misuse(cli, "--%s can be given only once", option->name);
	if (option->flag)
		*option->flag = true;
	if (option->text)
		*option->text = value;
	if (option->duration_ns &&
	    (parse_duration(value, option->duration_ns) < 0 || *option->duration_ns == 0))
		return cli_misuse(cli, "--%s takes a duration above zero, such as 10s, not \"%s\"",
				  option->name, value);
	if (option->number &&
	    (parse_digits(&rest, option->number) < 0 || *rest || *option->number == 0))
		return cli_misuse(cli, "--%s takes a whole number above zero, not \"%s\"",
				  option->name, value);
	if (option->number && *option->number > option->max)
		return cli_misuse(cli, "--%s takes a number from 1 to %ju, not \"%s\"",
				  option->name, (uintmax_t)option->max, value);
	return EXIT_SUCCESS;
}

static void print_help(const struct cli_command *command, const struct cli_option *options)
{
	printf("Usage: cgperf [--socket PATH] %s%s%s%s\n\n", command->name,
	       options->name ? " [OPTION...]" : "", command->operands ? " " : "",
	       command->operands ?: "");
	for (const struct cli_option *option = options; option->name; option++) {
		CLEANUP(freep)
		char *form = xasprintf("%s--%s %s", streq(option->name, "output") ? "-o, " : "",
				       option->name, option->value_name ?: "");

		printf("  %-19s %s\n", form, option->help);
	}
	printf("%s%s", options->name ? "\n" : "", command->notes);
}

static int refuse_option(const struct cli *cli, int code, const char *word,
			 const struct option *known)
{
	if (code == ':')
		return cli_misuse(cli, "%s needs a value", word);
	if (!skip_prefix(word, "--"))
		return cli_misuse(cli, "unknown option -%c", optopt);
	return cli_misuse(cli, "unknown option %s%s", word,
			  suggestion_option_hint(word, known).text);
}

int cli_parse(struct cli *cli, const struct cli_option *options)
{
	struct option known[MAX_OPTIONS + 3] = {};
	int status = EXIT_SUCCESS, n, output = -1;
	/* Until the subcommand is known, parsing must stop at its name. */
	const char *letters = cli->command ? ":h" : "+:h";

	for (n = 0; options[n].name; n++) {
		known[n] = (struct option){ options[n].name, options[n].value_name != NULL, NULL,
					    FIRST_OPTION_CODE + n };
		if (streq(options[n].name, "output")) {
			output = n;
			letters = ":ho:";
		}
	}
	known[n++] = (struct option){ "socket", required_argument, NULL, 'S' };
	known[n] = (struct option){ "help", no_argument, NULL, 'h' };

	for (optind = 0; status == EXIT_SUCCESS;) {
		int before = optind,
		    code = getopt_long(cli->n_args, cli->args, letters, known, NULL);

		if (code == -1)
			break;
		if (code == 'h' && cli->command)
			print_help(cli->command, options);
		if (code == 'h')
			status = EXIT_AFTER_HELP;
		else if (code == 'S')
			cli->socket = optarg;
		else if (code == 'o' || code >= FIRST_OPTION_CODE)
			status = take_option(
				cli, &options[code == 'o' ? output : code - FIRST_OPTION_CODE],
				optarg);
		else /* Within a cluster of short options, getopt_long() does not advance optind. */
			status = refuse_option(cli, code,
					       optind > before ? cli->args[optind - 1] : "", known);
	}
	cli->args += optind;
	cli->n_args -= optind;
	if (status == EXIT_SUCCESS && cli->command && !cli->command->operands && cli->n_args > 0)
		return cli_misuse(cli, "unexpected argument \"%s\"", cli->args[0]);
	return status;
}

static int add_fields(const struct cli *cli, const char *value, void *unused)
{
	CLEANUP(freep) char *list = xstrdup(value);

	for (char *rest = list, *field; (field = strsep(&rest, ","));)
		if (cgperf_query_add_field(cli->query, field) < 0)
			return cli_misuse(cli,
					  "unknown field \"%s\": choose from " FIELD_NAMES
					  ",runqueue_totals",
					  field);
	return EXIT_SUCCESS;
}

const struct cli_option cli_fields_option = { "fields", "A,B", "some of " FIELD_NAMES,
					      .parse = add_fields };

void cli_add_selectors(const struct cli *cli)
{
	for (int i = 0; i < cli->n_args; i++)
		if (cgperf_query_add_selector(cli->query, cli->args[i]) < 0)
			alloc_fail();
}

const char *cli_connect_remedy(int error)
{
	if (error == -EACCES || error == -EPERM)
		return "run as root, or join the group cgperf";
	if (error == -ENOENT || error == -ECONNREFUSED)
		return "start it (systemctl start cgperfd.socket, or run cgperfd), "
		       "or name its socket with --socket";
	return "check the path of --socket or CGPERF_SOCKET";
}

int cli_connect(const struct cli *cli, struct cgperf **ret)
{
	int r = cgperf_connect(cli->socket, ret);

	if (r < 0)
		return cli_fail("cannot reach cgperfd at %s: %s; %s", cli->socket, strerror(-r),
				cli_connect_remedy(r));
	return EXIT_SUCCESS;
}

int cli_ask(const struct cli *cli, const struct cgperf_query *query, struct cgperf_reply **ret)
{
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	int r;

	if (cli_connect(cli, &client) != EXIT_SUCCESS)
		return EXIT_FAILURE;

	r = query ? cgperf_snapshot(client, query, ret) : cgperf_status(client, ret);
	if (r < 0)
		return cli_fail("the request to %s failed: %s", cli->socket, cgperf_error(client));
	return EXIT_SUCCESS;
}

Cgperf__V1__Snapshot *cli_take_snapshot(struct cgperf_reply *reply)
{
	Cgperf__V1__Snapshot *snapshot = TAKE_PTR(reply->response->snapshot);

	cgperf_reply_free(reply);
	return snapshot;
}

int cli_flush(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return EXIT_SUCCESS;
	__fpurge(stdout);
	clearerr(stdout);
	return cli_fail("cannot write the output: %m");
}

void cli_print_json(const ProtobufCMessage *message)
{
	CLEANUP(freep) char *json = NULL;

	if (json_from_message(message, &json) < 0)
		alloc_fail();
	puts(json);
}

void cli_print_incident(const Cgperf__V1__Incident *incident, bool json)
{
	CLEANUP(freep) char *summary = summary_format(incident);
	char heading[64];

	if (incident->state != INCIDENT_STATE(OPEN) && incident->has_since_ns)
		free(TAKE(summary, xasprintf("%s It began at %s.", summary,
					     human_time(incident->since_ns, localtime_r).text)));
	snprintf(heading, sizeof(heading), "%s  %-9s",
		 human_time(incident->time_ns, localtime_r).text,
		 incident_enum_name("state", (int)incident->state));
	if (json)
		cli_print_json(&incident->base);
	else
		cli_print_paragraph(strlen(heading), heading, TAKE_PTR(summary));
}

size_t cli_columns(void)
{
	const char *chosen = getenv("COLUMNS");
	struct winsize size;
	uint64_t columns;

	if (chosen && parse_digits(&chosen, &columns) == 0 && !*chosen)
		return columns;
	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

void cli_print_paragraph(size_t margin, const char *heading, char *text)
{
	CLEANUP(text_layout_done)
	struct text_layout layout = { cli_columns() ?: SIZE_MAX, margin, true };

	text_layout_push_paragraph(&layout, heading, text);
	for (size_t i = 0; i < layout.lines.n; i++)
		puts(layout.lines.items[i]);
}
