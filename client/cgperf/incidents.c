/* SPDX-License-Identifier: MIT */
/* cgperf incidents: lists the daemon's incidents, or follows them as they change. */
#include "client/cgperf/archive/past_incidents.h"
#include "client/cgperf/archive/selectors.h"
#include "client/cgperf/common/incident_stream.h"
#include "client/cgperf/common/shutdown.h"
#include "client/cgperf/common/time_option.h"
#include "client/lookup.h"

struct incidents_state {
	const struct cli *cli;
	bool json;
	uint64_t since_ns; /* or 0 */
	size_t n_printed;
	bool is_all_stored;   /* since the detector is off */
	const bool *has_list; /* from then on, messages are news */

	struct past_incidents stored;
	struct cgperf_reply *selected; /* what the daemon last made of the selectors, or NULL */
	uint64_t selected_ns;
	bool is_ambiguous; /* a selector was, and that has been said */
};

static void incidents_done(struct incidents_state *state)
{
	past_incidents_done(&state->stored);
	cgperf_reply_free(state->selected);
}

static bool is_party(const Cgperf__V1__Incident *incident, const Cgperf__V1__Container *container)
{
	const char *id = container->id ?: "";

	for (size_t i = 0; i < incident->n_suspects; i++)
		if (streq(incident->suspects[i]->id ?: "", id))
			return true;
	return streq(incident->victim ?: "", id);
}

static bool has_party_among(const Cgperf__V1__Incident *incident, const Cgperf__V1__Snapshot *some)
{
	for (size_t i = 0; i < some->n_containers; i++)
		if (is_party(incident, some->containers[i]))
			return true;
	return false;
}

static void add_known(Cgperf__V1__Snapshot *known, Cgperf__V1__Container *const *more, size_t n)
{
	known->containers =
		xreallocarray(known->containers, known->n_containers + n + 1, sizeof(void *));
	for (size_t i = 0; i < n; i++)
		known->containers[known->n_containers++] = more[i];
}

static void add_parties(Cgperf__V1__Snapshot *known, const Cgperf__V1__Incident *incident,
			struct arena *arena)
{
	for (size_t i = 0; i <= incident->n_suspects; i++) {
		const Cgperf__V1__Suspect *suspect = i > 0 ? incident->suspects[i - 1] : NULL;
		Cgperf__V1__Container *party =
			arena_copy(arena, &snapshot_no_container, sizeof(*party));

		party->id = party->tenant =
			suspect ? suspect->id : incident->victim; /* if nested */
		party->name = suspect ? suspect->name : incident->victim_name;
		party->job = suspect ? suspect->job : incident->victim_job;
		party->cgroup = suspect ? suspect->cgroup : incident->victim_cgroup;
		add_known(known, &party, 1);
	}
}

static void note_ambiguity(struct incidents_state *state, const Cgperf__V1__Snapshot *chosen)
{
	struct problem why;

	if (lookup_check(chosen, &why) == -ENOTUNIQ && !TAKE(state->is_ambiguous, true))
		cli_notice("%s", why.text);
}

static void ask_daemon(struct incidents_state *state)
{
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;

	if (cgperf_connect(state->cli->socket, &client) < 0)
		return;
	state->selected_ns = clock_ns(CLOCK_REALTIME);
	cgperf_reply_free(TAKE_PTR(state->selected));
	if (cgperf_snapshot(client, state->cli->query, &state->selected) == 0)
		note_ambiguity(state, state->selected->response->snapshot);
}

/*
 * An incident has no labels, and does not tell whether another container matches better. The daemon
 * knows that of recent containers, and the history of the rest.
 */
static bool is_selected(struct incidents_state *state, const Cgperf__V1__Incident *incident)
{
	Cgperf__V1__Snapshot known = CGPERF__V1__SNAPSHOT__INIT;
	CLEANUP(arena_done) struct arena arena = {};
	const Cgperf__V1__Snapshot *chosen;

	if (state->cli->n_args == 0)
		return true;
	add_parties(&known, incident, &arena);
	for (size_t i = 0; i < state->stored.n; i++) {
		const Cgperf__V1__ArchiveRecord *record = state->stored.records[i];

		if (record->head->time_ns >= incident->since_ns &&
		    record->head->time_ns <= incident->time_ns + SEGMENT_MAX_SPAN_NS)
			add_known(&known, record->parties, record->n_parties);
	}
	if (state->selected_ns < incident->time_ns)
		ask_daemon(state);
	if (state->selected)
		add_known(&known, state->selected->response->snapshot->containers,
			  state->selected->response->snapshot->n_containers);

	chosen = selectors_apply(&state->cli->query->request, &known, &arena);
	free(known.containers);
	note_ambiguity(state, chosen);
	return has_party_among(incident, chosen);
}

static bool have_one_verdict(const Cgperf__V1__Incident *a, const Cgperf__V1__Incident *b)
{
	if (a->cause != b->cause || a->n_suspects == 0 || b->n_suspects == 0)
		return a->cause == b->cause;
	return streq(a->suspects[0]->id ?: "", b->suspects[0]->id ?: "");
}

static void print_if_selected(struct incidents_state *state, const Cgperf__V1__Incident *incident)
{
	if (is_selected(state, incident)) {
		cli_print_incident(incident, state->json);
		state->n_printed++;
	}
}

/* Prints the last stored message of each verdict that a later one has replaced. */
static void print_earlier_verdicts(struct incidents_state *state,
				   const Cgperf__V1__Incident *latest)
{
	const Cgperf__V1__Incident *last = NULL;

	for (size_t i = 0; i < state->stored.n; i++)
		for (size_t j = 0; j < state->stored.records[i]->n_incidents; j++) {
			const Cgperf__V1__Incident *update = state->stored.records[i]->incidents[j];

			if (update->time_ns > latest->time_ns ||
			    !streq(update->id ?: "", latest->id ?: ""))
				continue;
			if (last && !have_one_verdict(last, update) &&
			    update->time_ns >= state->since_ns)
				print_if_selected(state, last);
			last = update;
		}
	if (last && !have_one_verdict(last, latest))
		print_if_selected(state, last);
}

static void print_update(const Cgperf__V1__Incident *incident, void *context)
{
	struct incidents_state *state = context;

	if (incident->dropped > 0)
		cli_notice("fell behind and missed %ju messages; later ones replace them",
			   (uintmax_t)incident->dropped);
	if (!incident_is_open(incident) && incident->time_ns < state->since_ns)
		return;
	if (!*state->has_list)
		print_earlier_verdicts(state, incident);
	print_if_selected(state, incident);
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

/* Prints the stored incidents that the daemon no longer lists, and so come before those. */
static int print_stored(struct incidents_state *state)
{
	CLEANUP(incident_stream_done) struct incident_stream recent = { .lists_only = true };
	CLEANUP(incident_log_done) struct incident_log log = {};
	CLEANUP(catalog_done) struct catalog catalog = {};
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *status = NULL;
	const struct incident_log_entry *entry;
	int r = catalog_init(&catalog, state->cli->socket) ?:
			past_incidents_read(&state->stored, &catalog);

	if (r == -EOPNOTSUPP) {
		cli_notice("%s", catalog.failure.text);
		return EXIT_SUCCESS;
	}
	if (catalog_report(&catalog, r) || cli_ask(state->cli, NULL, &status))
		return EXIT_FAILURE;
	state->is_all_stored = !status->response->status->detector;
	if (!state->is_all_stored &&
	    (cli_connect(state->cli, &recent.client) || print_all(state->cli, &recent)))
		return EXIT_FAILURE;

	past_incidents_replay(&state->stored, UINT64_MAX, &log);
	DL_FOREACH (log.entries, entry)
		if (!incident_log_find(&recent.log, entry->incident->id))
			print_update(entry->incident, state);
	return EXIT_SUCCESS;
}

static int run(struct cli *cli)
{
	CLEANUP(incidents_done) struct incidents_state state = { cli };
	bool follows = false;
	const struct cli_option options[] = {
		{ "json", NULL, "print each incident in full, on one line", .flag = &state.json },
		{ "follow", NULL, "after the open and recent ones, keep printing each change",
		  .flag = &follows },
		{ "since", "TIME", "all that were open since then, as 03:00, or 2d for so long ago",
		  .parse = time_option_take, &state.since_ns },
		{},
	};
	CLEANUP(incident_stream_done)
	struct incident_stream stream = { NULL, print_update, &state };
	int status = cli_parse(cli, options);

	if (status != EXIT_SUCCESS)
		return status;
	state.has_list = &stream.has_list;
	cli_add_selectors(cli);
	cgperf_query_set_exited(cli->query, true);
	if (cgperf_query_add_field(cli->query, "counters") < 0)
		alloc_fail();
	if (cli_connect(cli, &stream.client) || (state.since_ns && print_stored(&state)))
		return EXIT_FAILURE;

	stream.lists_only = !follows;
	if (follows) {
		cgperf_set_timeout_ms(stream.client, CLI_RECONNECT_TIMEOUT_MS);
		shutdown_catch_signals();
	}
	if (follows || !state.is_all_stored)
		status = print_all(cli, &stream);
	if (state.is_ambiguous)
		return EXIT_FAILURE;
	if (status == EXIT_SUCCESS && !follows && !state.json && state.n_printed == 0)
		puts(state.since_ns || cli->n_args ? "No such incidents." :
						     "No open or recent incidents.");
	return status;
}

const struct cli_command command_incidents = {
	.name = "incidents",
	.summary = "show which containers were slowed down, and why",
	.operands = "[SELECTOR...]",
	.notes = "Selectors are as for cgperf stat, and choose by the victim or by a suspect.\n\n"
		 "Examples:\n"
		 "  cgperf incidents\n"
		 "  cgperf incidents --since 12h namespace=shop\n"
		 "  cgperf incidents --follow --json >> incidents.jsonl\n",
	.run = run,
};
