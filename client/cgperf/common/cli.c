/* SPDX-License-Identifier: MIT */
/* Parses the options that subcommands share, reaches the daemon, and prints messages. */
#include "client/cgperf/common/cli.h"

#include <ctype.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#include "client/cgperf/common/human.h"
#include "lib/detector/incident_log.h"
#include "lib/detector/summary.h"
#include "lib/util/problem.h"
#include "lib/util/suggestion.h"
#include "proto/json.h"

void cli_notice(const char *format, ...)
{
	int cause = errno; /* for %m */
	va_list arguments;

	fflush(stdout);
	fputs("cgperf: ", stderr);
	errno = cause;
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
}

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

static const char *short_options(const struct cli *cli, const struct option *options)
{
	/* Until the subcommand is known, parsing must stop at its name. */
	if (!cli->command)
		return "+:h";
	while (options->name && options->val != 'o')
		options++;
	return options->name ? ":ho:" : ":h";
}

int cli_next_option(struct cli *cli, const struct option *options, bool takes_operands,
		    int *ret_status)
{
	const char *word;
	int code, before;

	do {
		before = optind;
		code = getopt_long(cli->argc, cli->argv, short_options(cli, options), options,
				   NULL);
		if (code == 'S')
			cli->socket = optarg;
	} while (code == 'S');

	/* Within a cluster of short options, getopt_long() does not advance optind. */
	word = optind > before ? cli->argv[optind - 1] : "";
	if (code == 'h' && cli->command) {
		printf("Usage: cgperf [--socket PATH] %s%s", cli->command->name,
		       cli->command->usage);
		*ret_status = EXIT_SUCCESS;
	} else if (code == ':') {
		*ret_status = cli_misuse(cli, "%s needs a value", word);
	} else if (code == '?' && !skip_prefix(word, "--")) {
		*ret_status = cli_misuse(cli, "unknown option -%c", optopt);
	} else if (code == '?') {
		*ret_status = cli_misuse(cli, "unknown option %s%s", word,
					 suggestion_option_hint(word, options).text);
	} else if (code == CLI_END && !takes_operands && optind < cli->argc) {
		*ret_status = cli_misuse(cli, "unexpected argument \"%s\"", cli->argv[optind]);
	} else {
		return code;
	}
	return CLI_EXIT;
}

static int refuse_field(const struct cli *cli, const char *typed)
{
	const ProtobufCEnumDescriptor *known = &cgperf__v1__snapshot_request__field__descriptor;
	struct problem names = {};

	for (size_t i = 0; i < known->n_values; i++)
		problem_format(&names, "%s%s%s", names.text, i > 0 ? "," : "",
			       known->values[i].name);
	for (char *letter = names.text; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return cli_misuse(cli, "unknown field \"%s\": choose from %s", typed, names.text);
}

int cli_add_fields(const struct cli *cli, struct cgperf_query *query, char *list)
{
	for (const char *field; (field = strsep(&list, ","));)
		if (cgperf_query_add_field(query, field) < 0)
			return refuse_field(cli, field);
	return EXIT_SUCCESS;
}

int cli_parse_number(const struct cli *cli, const char *option, const char *text, uint64_t max,
		     uint64_t *ret)
{
	const char *rest = text;
	uint64_t value;

	if (parse_digits(&rest, &value) < 0 || *rest || value == 0)
		return cli_misuse(cli, "%s takes a whole number above zero, not \"%s\"", option,
				  text);
	if (value > max)
		return cli_misuse(cli, "%s takes a number from 1 to %ju, not \"%s\"", option,
				  (uintmax_t)max, text);
	*ret = value;
	return EXIT_SUCCESS;
}

int cli_parse_duration(const struct cli *cli, const char *option, const char *text,
		       uint64_t *ret_ns)
{
	if (parse_duration(text, ret_ns) < 0 || *ret_ns == 0)
		return cli_misuse(cli, "%s takes a duration above zero, such as 10s, not \"%s\"",
				  option, text);
	return EXIT_SUCCESS;
}

struct cgperf_query *cli_new_query(void)
{
	struct cgperf_query *query;

	if (cgperf_query_new(&query) < 0)
		alloc_fail();
	return query;
}

void cli_add_selectors(const struct cli *cli, struct cgperf_query *query)
{
	for (int i = optind; i < cli->argc; i++)
		if (cgperf_query_add_selector(query, cli->argv[i]) < 0)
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

Cgperf__V1__Snapshot *cli_take_snapshot(struct cgperf_reply *reply, struct backfill *backfill)
{
	Cgperf__V1__Snapshot *snapshot = TAKE_PTR(reply->response->snapshot);

	cgperf_reply_free(reply);
	backfill_snapshot(backfill, snapshot, NULL);
	return snapshot;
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
	CLEANUP(freep) char *sentence = NULL;
	char heading[64];

	if (json) {
		cli_print_json(&incident->base);
		return;
	}
	sentence = summary_format(incident);
	snprintf(heading, sizeof(heading), "%s  %-9s",
		 human_time(incident->time_ns, localtime_r).text,
		 incident_enum_name("state", (int)incident->state));
	cli_print_wrapped((int)strlen(heading), heading, "%s", sentence);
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

void cli_print_wrapped(int margin, const char *heading, const char *format, ...)
{
	size_t indent = margin, column = indent, columns = cli_columns();
	CLEANUP(freep) char *whole = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&whole, format, arguments) < 0)
		alloc_fail();
	va_end(arguments);

	printf("%-*s", margin, heading);
	for (const char *text = whole; *text;) {
		size_t length = strcspn(text, " ");

		if (column > indent && columns && column + 1 + length > columns) {
			printf("\n%*s", margin, "");
			column = indent;
		}
		column += printf("%s%.*s", column > indent ? " " : "", (int)length, text);
		text += length + strspn(text + length, " ");
	}
	putchar('\n');
}
