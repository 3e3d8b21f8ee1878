/* SPDX-License-Identifier: MIT */
#include <poll.h>

#include "client/cgperf/common/incident_stream.h"
#include "client/cgperf/top/source.h"
#include "lib/util/clock.h"

#define RETRY_NS (500 * NS_PER_MS)
/* Keys go unanswered while a daemon with a full backlog keeps connect() waiting. */
#define CONNECT_TIMEOUT_MS 500
/* How long the news of dropped snapshots and unseen exits stays. */
#define NEWS_NS (10 * NS_PER_S)
/* So that keys get their turn, however fast snapshots come. */
#define MAX_SNAPSHOTS_AT_ONCE 8

struct live {
	struct source source;
	const char *socket;
	struct cgperf *client;
	const struct cgperf_query *query;
	uint64_t interval_ns;

	bool awaits_first;
	struct cgperf_reply *latest; /* not yet in the model */
	uint64_t n_missed;	     /* before it, while paused or disconnected */
	uint64_t heard_ns;

	uint64_t n_dropped, dropped_ns, skipped_ns;

	struct incident_stream stream;
	uint64_t feed_due_ns; /* after it has failed */
};

static void lose(struct live *live, int error, uint64_t now_ns)
{
	live->n_missed += live->source.fd >= 0;
	live->source.fd = -1;
	live->source.due_ns = now_ns + RETRY_NS;
	live->feed_due_ns = 0;
	problem_format(&live->source.trouble, "These figures are old: lost the daemon at %s (%s).",
		       live->socket,
		       *cgperf_error(live->client) ? cgperf_error(live->client) : strerror(-error));
}

static void subscribe(struct live *live, uint64_t now_ns)
{
	int r = cgperf_subscribe(live->client, live->query, live->interval_ns);

	if (r < 0) {
		lose(live, r, now_ns);
		return;
	}
	live->source.fd = cgperf_fd(live->client);
	live->awaits_first = true;
	live->heard_ns = now_ns;
}

/* For a snapshot that the next one replaces during a pause. */
static void skip_latest(struct live *live, uint64_t now_ns)
{
	const struct cgperf_record *snapshot = cgperf_reply_record(live->latest), *container;
	uint64_t n = 0;

	cgperf_get_u64(snapshot, "dropped_exits", &n);
	for (size_t i = 0; (container = cgperf_item(snapshot, "containers", i)); i++)
		n += container_has_exited(container);

	live->source.n_unseen_exits += n;
	live->skipped_ns = now_ns;
	live->n_missed++;
}

static void take(struct live *live, struct cgperf_reply *reply, uint64_t now_ns)
{
	uint64_t dropped;

	live->heard_ns = now_ns;
	/* It covers each container's whole life, which is not what happens now. */
	if (TAKE(live->awaits_first, false)) {
		cgperf_reply_free(reply);
		return;
	}

	live->source.trouble.text[0] = '\0';
	if (now_ns - live->dropped_ns > NEWS_NS)
		live->n_dropped = 0;
	if (cgperf_get_u64(cgperf_reply_record(reply), "dropped", &dropped) == 0) {
		live->n_dropped += dropped;
		live->dropped_ns = now_ns;
	}
	if (live->n_dropped > 0)
		problem_format(&live->source.trouble,
			       "The daemon dropped %ju snapshots, since top fell behind.",
			       (uintmax_t)live->n_dropped);

	if (live->latest)
		skip_latest(live, now_ns);
	else if (now_ns - live->skipped_ns > NEWS_NS)
		live->source.n_unseen_exits = 0;
	cgperf_reply_free(TAKE(live->latest, reply));
}

static int publish(struct live *live, struct model *model)
{
	if (!live->latest || live->source.paused)
		return 0;
	model_skip(model, TAKE(live->n_missed, 0));
	return model_add(model, TAKE_PTR(live->latest));
}

static int receive(struct live *live, struct model *model, uint64_t now_ns)
{
	uint64_t limit_ns = CLI_PATIENCE_NS + 2 * max_u64(live->interval_ns, model->span_ns);

	for (size_t i = 0; i < MAX_SNAPSHOTS_AT_ONCE; i++) {
		struct cgperf_reply *reply;
		int r = cgperf_next(live->client, 0, &reply);

		if (r == -EAGAIN) {
			live->source.due_ns = live->heard_ns + limit_ns;
			if (now_ns < live->source.due_ns)
				return 0;
			live->source.due_ns = SOURCE_NEVER;
			problem_format(&live->source.trouble,
				       "The daemon has gone silent; these figures are old.");
			return 0;
		}
		if (r == -EINTR)
			continue;
		/* Asking again would only bring the same refusal. */
		if (r == -EINVAL || r == -EOPNOTSUPP)
			return problem_set(&live->source.trouble, -ECONNREFUSED,
					   "the daemon refused: %s", cgperf_error(live->client));
		if (r < 0) {
			lose(live, r, now_ns);
			return 0;
		}

		take(live, reply, now_ns);
		r = publish(live, model);
		if (r < 0)
			return r;
	}
	live->source.due_ns = now_ns;
	return 0;
}

/* Along with each snapshot, so that incidents are as old as the figures beside them. */
static int read_incidents(struct live *live, uint64_t now_ns)
{
	struct problem *why = &live->source.no_incidents;
	int r;

	if (now_ns < live->feed_due_ns)
		return 0;
	r = incident_stream_read(&live->stream);
	if (r > 0)
		live->source.due_ns = now_ns;
	if (r >= 0 && live->stream.has_list)
		why->text[0] = '\0';
	if (r >= 0 || r == -ENOMEM)
		return r > 0 ? 0 : r;

	/* Only another daemon would answer otherwise. */
	live->feed_due_ns = r == -EOPNOTSUPP ? SOURCE_NEVER : now_ns + RETRY_NS;
	incident_log_done(&live->stream.incident_log);
	problem_format(why, "Incidents are not known: %s.", cgperf_error(live->stream.client));
	return 0;
}

/* So that the first screen has them. */
static int await_incidents(struct live *live)
{
	int r;

	while ((r = read_incidents(live, monotonic_ns())) == 0 && !live->stream.has_list &&
	       !live->feed_due_ns &&
	       poll(&(struct pollfd){ cgperf_fd(live->stream.client), POLLIN }, 1,
		    CONNECT_TIMEOUT_MS) > 0)
		continue;
	return r;
}

static int work(struct source *source, struct model *model, uint64_t now_ns)
{
	struct live *live = (struct live *)source;
	int r = publish(live, model);

	if (source->fd < 0 && now_ns >= source->due_ns)
		subscribe(live, now_ns);
	if (r == 0 && source->fd >= 0)
		r = receive(live, model, now_ns);
	if (r == 0 && source->fd >= 0 && !source->paused)
		r = read_incidents(live, now_ns);

	snprintf(source->state, sizeof(source->state), "%s",
		 source->fd < 0 ? "reconnecting" :
		 source->paused ? "paused" :
				  "live");
	return r;
}

static void live_free(struct source *source)
{
	struct live *live = (struct live *)source;

	cgperf_reply_free(live->latest);
	cgperf_close(live->client);
	incident_stream_done(&live->stream);
	free(live);
}

int source_open_live(const struct cli *cli, const struct cgperf_query *query, uint64_t interval_ns,
		     struct source **ret)
{
	struct live *live = calloc(1, sizeof(*live));
	CLEANUP(source_freep) struct source *source = (struct source *)live;

	if (!live)
		return cli_fail("out of memory");
	live->source = (struct source){ .work = work, .free = live_free, .fd = -1 };
	live->source.incidents = &live->stream.incident_log;
	live->socket = cli->socket;
	live->query = query;
	live->interval_ns = interval_ns;
	gethostname(source->name, sizeof(source->name) - 1);

	/* A subscription has no rates to show until an interval has passed, but a request has. */
	if (cli_ask(cli, query, &live->latest) != EXIT_SUCCESS ||
	    cli_connect(cli, &live->client) != EXIT_SUCCESS ||
	    cli_connect(cli, &live->stream.client) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	cgperf_set_timeout_ms(live->client, CONNECT_TIMEOUT_MS);
	cgperf_set_timeout_ms(live->stream.client, CONNECT_TIMEOUT_MS);
	if (await_incidents(live) < 0)
		return cli_fail("out of memory");

	*ret = TAKE_PTR(source);
	return EXIT_SUCCESS;
}
