/* SPDX-License-Identifier: MIT */
/* cgperf probe: tests by experiment whether some neighbours slow a container down. */
#include "client/cgperf/probe/experiment.h"
#include "client/cgperf/probe/output.h"
#include "client/cgperf/probe/subjects.h"

#define DEFAULT_SECONDS 10
/* What this long cannot show is too small to act on. */
#define MAX_SECONDS 600

static void probe_done(struct probe *probe)
{
	for (size_t i = 0; i < probe->n_suspects; i++) {
		freezer_free(probe->suspects[i].freezer);
		free(probe->suspects[i].reason);
	}
	free(probe->suspects);
	freezer_host_done(&probe->freezers);
	cgperf_reply_free(probe->status);
	cgperf_reply_free(probe->host);
	cgperf_close(probe->client);
}

static int prepare(struct probe *probe)
{
	const struct cli *cli = probe->cli;
	const Cgperf__V1__Status *status;
	struct problem why;

	if (cgperf_status(probe->client, &probe->status) < 0)
		return probe_fail_request(probe);
	status = probe->status->response->status;
	probe->cost = status->cost;
	probe->work = status->work;
	if (freezer_host_init(&probe->freezers, (pid_t)status->pid, &why) < 0)
		return cli_fail("%s", why.text);
	if (subjects_find_victim(probe, cli->args[0]) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	return subjects_find_suspects(probe, cli->args + 1, cli->n_args - 1) ?:
		       experiment_check(probe);
}

static int report(const struct probe *probe, bool json)
{
	if (json)
		output_json(probe);
	else if (probe->n_held > 0)
		output_table(probe);

	for (size_t i = 0; i < probe->n_suspects; i++)
		if (!probe->suspects[i].reason)
			return EXIT_SUCCESS;
	if (probe->n_suspects == 0)
		return cli_fail("%s has no accused or busy neighbour; name a suspect",
				probe_name_of(probe->victim));
	return cli_fail("no suspect could be judged");
}

static int run(struct cli *cli)
{
	CLEANUP(probe_done) struct probe probe = { cli };
	uint64_t seconds = DEFAULT_SECONDS;
	bool json = false;
	const struct cli_option options[] = {
		{ "json", NULL, "print the result on one line", .flag = &json },
		{ "seconds", "N", "how long to experiment [" STRINGIFY(DEFAULT_SECONDS) "]",
		  .number = &seconds, .max = MAX_SECONDS },
		{},
	};
	int status = cli_parse(cli, options);

	if (status != EXIT_SUCCESS)
		return status;
	if (cli->n_args == 0)
		return cli_misuse(cli, "name the container that may be slowed");
	probe.duration_ns = seconds * NS_PER_S;
	status = cli_connect(cli, &probe.client) ?: prepare(&probe);
	if (status != EXIT_SUCCESS)
		return status;

	output_plan(&probe);
	if (probe.n_held > 0 && experiment_run(&probe) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	return report(&probe, json);
}

const struct cli_command command_probe = {
	.name = "probe",
	.summary = "freeze neighbours briefly, to measure how much each slows a container",
	.operands = "VICTIM [SUSPECT...]",
	.notes = "It freezes each suspect for 60 ms at random times, for at most a sixth of the\n"
		 "time, and compares the victim's CPI with and without it. That takes root.\n"
		 "Without suspects it takes those of the victim's open incidents, or else its\n"
		 "busiest neighbours. The host's own services are spared unless they are named.\n"
		 "Each operand is a SELECTOR, as for cgperf why.\n\n"
		 "Examples:\n"
		 "  cgperf probe redis\n"
		 "  cgperf probe --seconds 30 redis namespace=batch\n",
	.run = run,
};
