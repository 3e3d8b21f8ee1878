/* SPDX-License-Identifier: MIT */
/* cgperf incidents: lists the daemon's incidents, or follows them as they change. */
#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/incident_stream.h"
#include "client/cgperf/common/shutdown.h"

static void print_update(const Cgperf__V1__Incident *incident, void *json)
{
	if (incident->dropped > 0)
		cli_notice("fell behind and missed %ju messages; later ones replace them",
			   (uintmax_t)incident->dropped);
	cli_print_incident(incident, *(bool *)json);
}

static int print_all(const struct cli *cli, struct incident_stream *stream)
{
	bool has_begun = false, lost = false;

	while (!shutdown_requested() && !(stream->lists_only && stream->has_list)) {
		int r = incident_stream_read(stream);
		const char *why =
			*cgperf_error(stream->client) ? cgperf_error(stream->client) : strerror(-r);

		if (cli_flush() != EXIT_SUCCESS)
			return EXIT_FAILURE;
		has_begun |= stream->has_list;
		if (r < 0 && !(has_begun && cli_is_worth_retrying(r)))
			return cli_fail("cannot %s incidents: %s",
					stream->lists_only ? "get" : "follow", why);

		if (r < 0) {
			if (r == -E2BIG)
				cli_notice("asking again, as cgperfd says: %s", why);
			else if (!TAKE(lost, true))
				cli_notice("lost cgperfd at %s (%s); waiting for it to come back",
					   cli->socket, why);
			shutdown_wait(-1, CLI_RECONNECT_PAUSE_NS);
			continue;
		}
		if (stream->has_list && TAKE(lost, false))
			cli_notice("reconnected");
		if (r == 0 &&
		    shutdown_wait(cgperf_fd(stream->client), CLI_ANSWER_TIMEOUT_S * NS_PER_S) &&
		    !has_begun)
			return cli_fail("cgperfd did not answer within %d s", CLI_ANSWER_TIMEOUT_S);
	}
	return EXIT_SUCCESS;
}

static int run(struct cli *cli)
{
	bool json = false, follows = false;
	const struct cli_option options[] = {
		{ "json", NULL, "print each incident in full, on one line", .flag = &json },
		{ "follow", NULL, "after the open and recent ones, keep printing each change",
		  .flag = &follows },
		{},
	};
	CLEANUP(incident_stream_done) struct incident_stream stream = { NULL, print_update, &json };
	int status = cli_parse(cli, options) ?: cli_connect(cli, &stream.client);

	if (status != EXIT_SUCCESS)
		return status;
	stream.lists_only = !follows;
	if (follows) {
		cgperf_set_timeout_ms(stream.client, CLI_RECONNECT_TIMEOUT_MS);
		shutdown_catch_signals();
	}
	status = print_all(cli, &stream);
	if (status == EXIT_SUCCESS && !follows && !json && !stream.log.entries)
		puts("No open or recent incidents.");
	return status;
}

const struct cli_command command_incidents = {
	.name = "incidents",
	.summary = "show which containers were slowed down, and why",
	.notes = "Examples:\n"
		 "  cgperf incidents\n"
		 "  cgperf incidents --follow --json >> incidents.jsonl\n",
	.run = run,
};
