/* SPDX-License-Identifier: MIT */
/* The source that subscribes to the daemon's snapshots and incidents, and reconnects. */
#include <poll.h>

#include "client/cgperf/common/incident_stream.h"
#include "client/cgperf/top/source.h"

/* Keys go unanswered while connect() waits, so tries to reconnect are short and spaced out. */
#define CONNECT_TIMEOUT_MS 500
#define RETRY_NS (500 * NS_PER_MS)
/* A warning of dropped snapshots or unseen exits stays long enough to be read. */
#define WARNING_NS (10 * NS_PER_S)
/* Keys get their turn, however fast snapshots come. */
#define MAX_SNAPSHOTS_AT_ONCE 8

struct live_source {
	struct source source;
	const struct cli *cli;
	struct cgperf *client;
	uint64_t interval_ns;

	bool awaits_first;
	Cgperf__V1__Snapshot *pending; /* not yet in the model */
	uint64_t n_missed;	       /* before it, while paused or disconnected */
	uint64_t n_dropped;
	uint64_t received_ns, dropped_ns, skipped_ns; /* when each last happened to a snapshot */

	struct incident_stream incidents;
	uint64_t incidents_due_ns; /* when to try again after a failure */
};

static void disconnected(struct live_source *live, uint64_t now_ns)
{
	live->n_missed += live->source.fd >= 0;
	live->source.fd = -1;
	live->source.due_ns = now_ns + RETRY_NS;
	live->incidents_due_ns = 0;
	problem_format(&live->source.status.warning,
		       "These figures are old: lost the daemon at %s (%s).", live->cli->socket,
		       cgperf_error(live->client));
}

static void subscribe(struct live_source *live, uint64_t now_ns)
{
	if (cgperf_resume(live->client, live->cli->query, live->interval_ns) < 0)
		disconnected(live, now_ns);
	else
		live->source.fd = cgperf_fd(live->client);
	live->received_ns = now_ns;
}

static void set_pending(struct live_source *live, Cgperf__V1__Snapshot *snapshot, uint64_t now_ns)
{
	CLEANUP(snapshot_freep) Cgperf__V1__Snapshot *skipped = TAKE(live->pending, snapshot);
	struct source_status *status = &live->source.status;

	if (now_ns - live->dropped_ns > WARNING_NS)
		live->n_dropped = 0;
	live->n_dropped += snapshot->dropped;
	live->dropped_ns = snapshot->dropped ? now_ns : live->dropped_ns;
	status->warning.text[0] = '\0';
	if (live->n_dropped > 0)
		problem_format(&status->warning,
			       "The daemon dropped %ju snapshots, since top fell behind.",
			       (uintmax_t)live->n_dropped);

	/* During a pause, each snapshot replaces the one before. */
	if (skipped) {
		status->n_unseen_exits += skipped->dropped_exits;
		for (size_t i = 0; i < skipped->n_containers; i++)
			status->n_unseen_exits += skipped->containers[i]->exited;
		live->skipped_ns = now_ns;
		live->n_missed++;
	} else if (now_ns - live->skipped_ns > WARNING_NS) {
		status->n_unseen_exits = 0;
	}
}

static void publish(struct live_source *live, struct model *model)
{
	if (live->pending && !live->source.status.paused)
		model_add(model, TAKE_PTR(live->pending), TAKE(live->n_missed, 0));
}

static void check_silence(struct live_source *live, const struct model *model, uint64_t now_ns)
{
	uint64_t interval_ns = max_u64(live->interval_ns, model_summary(model)->span_ns);

	live->source.due_ns = live->received_ns + CLI_SILENCE_NS + 2 * interval_ns;
	if (now_ns < live->source.due_ns)
		return;
	live->source.due_ns = SOURCE_NEVER;
	problem_format(&live->source.status.warning,
		       "The daemon has gone silent; these figures are old.");
}

/* Returns false if the daemon has refused the subscription, as it would again. */
static bool receive(struct live_source *live, struct model *model, uint64_t now_ns)
{
	struct cgperf_reply *reply;
	int r = 0;

	live->source.due_ns = now_ns;
	for (size_t i = 0; i < MAX_SNAPSHOTS_AT_ONCE && !(r = cgperf_next(live->client, 0, &reply));
	     i++) {
		live->received_ns = now_ns;
		/* The first covers each container's whole life, which is not what happens now. */
		if (TAKE(live->awaits_first, false))
			cgperf_reply_free(reply);
		else
			set_pending(live, cli_take_snapshot(reply), now_ns);
		publish(live, model);
	}
	if (r == -EINVAL || r == -EOPNOTSUPP)
		return problem_set(&live->source.status.warning, false, "the daemon refused: %s",
				   cgperf_error(live->client));
	if (r == -EAGAIN)
		check_silence(live, model, now_ns);
	else if (r < 0 && r != -EINTR)
		disconnected(live, now_ns);
	return true;
}

/* This runs along with each snapshot, so that incidents are as old as the figures beside them. */
static void read_incidents(struct live_source *live, uint64_t now_ns)
{
	struct problem *why = &live->source.status.no_incidents;
	int r;

	if (now_ns < live->incidents_due_ns)
		return;
	r = incident_stream_read(&live->incidents);
	if (r > 0)
		live->source.due_ns = now_ns;
	if (r >= 0 && live->incidents.has_list)
		why->text[0] = '\0';
	if (r >= 0)
		return;

	/* If the detector is off, only a restarted daemon would answer otherwise. */
	live->incidents_due_ns = r == -EOPNOTSUPP ? SOURCE_NEVER : now_ns + RETRY_NS;
	incident_log_done(&live->incidents.log);
	problem_format(why, "Incidents are not known: %s.", cgperf_error(live->incidents.client));
}

static bool update(struct source *source, struct model *model, uint64_t now_ns)
{
	struct live_source *live = CONTAINER_OF(source, struct live_source, source);

	publish(live, model);
	if (source->fd < 0 && now_ns >= source->due_ns)
		subscribe(live, now_ns);
	if (source->fd >= 0 && !receive(live, model, now_ns))
		return false;
	if (source->fd >= 0 && !source->status.paused)
		read_incidents(live, now_ns);

	snprintf(source->status.state, sizeof(source->status.state), "%s",
		 source->fd < 0	       ? "reconnecting" :
		 source->status.paused ? "paused" :
					 "live");
	return true;
}

static void live_free(struct source *source)
{
	struct live_source *live = CONTAINER_OF(source, struct live_source, source);

	snapshot_free(live->pending);
	cgperf_close(live->client);
	incident_stream_done(&live->incidents);
	free(live);
}

int source_open_live(const struct cli *cli, uint64_t interval_ns, struct source **ret)
{
	struct live_source *live = xmalloc(sizeof(*live));
	CLEANUP(source_freep) struct source *source = &live->source;
	struct cgperf_reply *reply;

	*live = (struct live_source){
		.source = { update, NULL, live_free, .fd = -1,
			    .status.incidents = &live->incidents.log },
		.cli = cli,
		.interval_ns = interval_ns,
		.awaits_first = true,
	};
	cli_add_selectors(cli);
	gethostname(source->status.name, sizeof(source->status.name) - 1);

	/* A subscription has no rates to show until an interval has passed, but a request has. */
	if (cli_connect(cli, &live->client) || cli_connect(cli, &live->incidents.client) ||
	    cli_ask(cli, cli->query, &reply))
		return EXIT_FAILURE;
	live->pending = cli_take_snapshot(reply);
	cgperf_set_timeout_ms(live->client, CONNECT_TIMEOUT_MS);
	cgperf_set_timeout_ms(live->incidents.client, CONNECT_TIMEOUT_MS);

	/* The first screen should have the incidents too. */
	do
		read_incidents(live, monotonic_ns());
	while (!live->incidents.has_list && !live->incidents_due_ns &&
	       poll(&(struct pollfd){ cgperf_fd(live->incidents.client), POLLIN }, 1,
		    CONNECT_TIMEOUT_MS) > 0);

	*ret = TAKE_PTR(source);
	return EXIT_SUCCESS;
}
