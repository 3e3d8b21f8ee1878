/* SPDX-License-Identifier: MIT */
#include "client/cgperf/incidents.h"

#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/human.h"
#include "client/cgperf/common/incident_stream.h"
#include "client/cgperf/common/shutdown.h"
#include "lib/detector/summary.h"

#define ANSWER_TIMEOUT_S 30
#define CONNECT_TIMEOUT_MS 2000
#define RECONNECT_NS (250 * NS_PER_MS)

struct printer {
	bool json;
	size_t n_printed;
	int status; /* the first failure stays */
};

static int print_sentence(const Cgperf__V1__Incident *incident)
{
	CLEANUP(freep) char *sentence = summary_format(incident);
	char lead[64];

	if (!sentence)
		return cli_fail("out of memory");
	snprintf(lead, sizeof(lead), "%s  %-9s", human_time(incident->time_ns, HUMAN_LOCAL).text,
		 incident_enum_name("state", (int)incident->state));
	cli_print_wrapped(lead, sentence);
	return EXIT_SUCCESS;
}

int incident_print(const Cgperf__V1__Incident *incident, bool json)
{
	return json ? cli_print_json((const struct cgperf_record *)incident) :
		      print_sentence(incident);
}

static void print_word(const Cgperf__V1__Incident *incident, void *context)
{
	struct printer *printer = context;

	if (incident->dropped > 0)
		cli_notice("fell behind and missed %ju messages; later ones replace them",
			   (uintmax_t)incident->dropped);
	if (printer->status == EXIT_SUCCESS)
		printer->status = incident_print(incident, printer->json);
	printer->n_printed++;
}

/* Functions from here on return an exit status. */
static int list(struct cgperf *client, struct printer *printer)
{
	int r = cgperf_incidents(client, false);

	while (r == 0) {
		CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;

		r = cgperf_next(client, ANSWER_TIMEOUT_S * 1000, &reply);
		if (r == 0)
			print_word(incident_in(reply), printer);
	}
	if (r == -EAGAIN)
		return cli_fail("cgperfd did not answer within %d s", ANSWER_TIMEOUT_S);
	if (r != -ENODATA)
		return cli_fail("cannot get incidents: %s", cgperf_error(client));
	if (printer->n_printed == 0 && !printer->json)
		puts("No open or recent incidents.");
	return printer->status;
}

static bool is_worth_retrying(int error)
{
	return error != -EINVAL && error != -EOPNOTSUPP && error != -EPROTO && error != -ENOMEM;
}

static int follow(const struct cli *cli, struct incident_stream *stream,
		  const struct printer *printer)
{
	bool has_begun = false, lost = false;

	cgperf_set_timeout_ms(stream->client, CONNECT_TIMEOUT_MS);
	shutdown_catch_signals();

	while (!shutdown_requested() && printer->status == EXIT_SUCCESS) {
		int r = incident_stream_read(stream);

		if (fflush(stdout) != 0)
			return EXIT_FAILURE; /* main() says why */
		has_begun |= stream->has_list;
		if (r < 0 && !(has_begun && is_worth_retrying(r)))
			return cli_fail("cannot follow incidents: %s",
					*cgperf_error(stream->client) ?
						cgperf_error(stream->client) :
						strerror(-r));

		if (r < 0) {
			if (r == -E2BIG)
				cli_notice("asking again, as cgperfd says: %s",
					   cgperf_error(stream->client));
			else if (!TAKE(lost, true))
				cli_notice("lost cgperfd at %s (%s); waiting for it to come back",
					   cli->socket, cgperf_error(stream->client));
			shutdown_wait(-1, RECONNECT_NS);
			continue;
		}
		if (stream->has_list && TAKE(lost, false))
			cli_notice("reconnected");
		if (r == 0 &&
		    shutdown_wait(cgperf_fd(stream->client), ANSWER_TIMEOUT_S * NS_PER_S) &&
		    !has_begun)
			return cli_fail("cgperfd did not answer within %d s", ANSWER_TIMEOUT_S);
	}
	return printer->status;
}

static int run(struct cli *cli)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' },
						 { "follow", no_argument, NULL, 'f' },
						 CLI_COMMON_OPTIONS };
	struct printer printer = {};
	CLEANUP(incident_stream_done)
	struct incident_stream stream = { .on_update = print_word, .context = &printer };
	int status = EXIT_SUCCESS, code;
	bool follows = false;

	while ((code = cli_next_option(cli, options, false, &status)) != CLI_END) {
		if (code == CLI_EXIT)
			return status;
		printer.json |= code == 'j';
		follows |= code == 'f';
	}

	status = cli_connect(cli, &stream.client);
	if (status != EXIT_SUCCESS)
		return status;
	return follows ? follow(cli, &stream, &printer) : list(stream.client, &printer);
}

const struct command command_incidents = {
	"incidents",
	"say who has been slowed down, and by whom",
	" [--json] [--follow]\n\n"
	"  --json    print each message whole, on one line\n"
	"  --follow  after the open and recent incidents, go on with every change\n",
	run,
};
