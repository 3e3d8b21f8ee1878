/* SPDX-License-Identifier: MIT */
/* Takes turns between the daemon and one Event. The daemon keeps what a busy follower misses. */
#include "client/cgperf-events/relay.h"

#include "client/cgperf-events/pod_events.h"
#include "client/cgperf/common/cli.h"
#include "client/cgperf/common/incident_stream.h"
#include "client/cgperf/common/shutdown.h"
#include "lib/util/log.h"

/* Kubernetes removes an Event an hour after it was written, so an open incident's are renewed. */
#define EVENT_LIFE_NS (3600 * NS_PER_S)
#define RENEW_NS (EVENT_LIFE_NS / 3)

/* Every node sends to the same server. */
#define EVENT_GAP_NS (500 * NS_PER_MS)
#define EVENT_BURST 20
/* The pause doubles with each failure in a row. A forbidden Event takes the longest, on its own. */
#define MIN_PAUSE_NS (500 * NS_PER_MS)
#define MAX_PAUSE_NS (30 * NS_PER_S)
#define MAX_RETRY_AFTER_NS (300 * NS_PER_S)

/* For the last Events. With one slow request after it, that is within shutdown.c's limit. */
#define SHUTDOWN_NS (1500 * NS_PER_MS)

struct relay {
	struct api_server *server;
	struct incident_stream stream;
	struct event_queue queue;
	struct pod_events events;
	int daemon_error; /* the last that was logged, or 0 */

	/* These are monotonic. */
	uint64_t reconnect_ns, renew_ns, retry_ns;
	uint64_t paid_ns; /* when the Events so far would have ended, without a burst */
	uint64_t warned_ns;
	uint64_t pause_ns; /* 0 unless the server is failing */
};

static bool has_expired(uint64_t time_ns)
{
	return time_ns + EVENT_LIFE_NS < clock_ns(CLOCK_REALTIME);
}

static void on_update(const Cgperf__V1__Incident *incident, void *context)
{
	struct relay *relay = context;

	if (incident->time_ns && (incident_is_open(incident) || !has_expired(incident->time_ns)))
		pod_events_add(&relay->events, incident_log_find(&relay->stream.log, incident->id),
			       incident);
}

static int daemon_fd(const struct relay *relay)
{
	return relay->stream.client ? cgperf_fd(relay->stream.client) : -1;
}

static void read_incidents(struct relay *relay)
{
	struct incident_stream *stream = &relay->stream;
	int r = stream->client ? 1 : cgperf_connect(relay->events.socket, &stream->client) ?: 1;

	while (r > 0)
		r = incident_stream_read(stream);
	if (r == 0) {
		if (stream->has_list && TAKE(relay->daemon_error, 0))
			log_info("daemon", "following cgperfd at %s", relay->events.socket);
		return;
	}

	relay->reconnect_ns =
		monotonic_ns() + (cli_is_worth_retrying(r) ? CLI_RECONNECT_PAUSE_NS : MAX_PAUSE_NS);
	if (TAKE(relay->daemon_error, r) != r)
		log_warning("daemon", "waiting for cgperfd at %s: %s", relay->events.socket,
			    stream->client && *cgperf_error(stream->client) ?
				    cgperf_error(stream->client) :
				    strerror(-r));
}

static void renew_open_incidents(struct relay *relay)
{
	const struct incident_log_entry *entry;

	relay->renew_ns = monotonic_ns() + RENEW_NS;
	DL_FOREACH (relay->stream.log.entries, entry) {
		Cgperf__V1__Incident incident = *entry->incident;

		incident.time_ns = clock_ns(CLOCK_REALTIME);
		if (incident_is_open(&incident))
			pod_events_add(&relay->events, NULL, &incident);
	}
}

/* Returns when the next Event may be sent, or UINT64_MAX if there is none. */
static uint64_t send_due_ns(const struct relay *relay)
{
	const struct queued_event *event = event_queue_next(&relay->queue);

	if (!event)
		return UINT64_MAX;
	return max_u64(max_u64(relay->retry_ns, event->retry_ns),
		       saturating_sub(relay->paid_ns, (EVENT_BURST - 1) * EVENT_GAP_NS));
}

static void pause_all(struct relay *relay)
{
	uint64_t asked_ns = min_u64(relay->server->retry_after_ns, MAX_RETRY_AFTER_NS);

	relay->pause_ns = min_u64(2 * relay->pause_ns ?: MIN_PAUSE_NS, MAX_PAUSE_NS);
	relay->retry_ns = monotonic_ns() + max_u64(relay->pause_ns, asked_ns);
}

static void send_next(struct relay *relay)
{
	struct queued_event *event = event_queue_next(&relay->queue);
	long last_outcome = relay->server->outcome;
	struct problem why;
	int r;

	relay->paid_ns = max_u64(relay->paid_ns, monotonic_ns()) + EVENT_GAP_NS;
	r = api_server_write(relay->server, event, &why);
	if (r == 0) {
		log_debug("server", "%s on %s/%s: %s", event->reason->name, event->namespace,
			  event->pod, event->message);
		if (TAKE(relay->pause_ns, 0))
			log_info("server", "%s takes Events again", relay->server->url);
	} else if (r == -EINVAL || (r == -EPERM && has_expired(event->last_ns))) {
		log_warning("server", "gave up an Event on %s/%s: %s", event->namespace, event->pod,
			    why.text);
	} else {
		if (log_is_due(&relay->warned_ns) || relay->server->outcome != last_outcome)
			log_warning("server", "cannot write an Event to %s, and will try again: %s",
				    relay->server->url, why.text);
		/* A namespace that is being deleted, or has a quota, forbids only its own. */
		event->retry_ns = monotonic_ns() + (r == -EPERM ? MAX_PAUSE_NS : 0);
		if (r != -EPERM)
			pause_all(relay);
		return;
	}
	event_queue_remove(&relay->queue, event);
}

static void take_turn(struct relay *relay)
{
	uint64_t wake_ns;

	if (monotonic_ns() >= relay->reconnect_ns)
		read_incidents(relay);
	if (daemon_fd(relay) >= 0 && relay->stream.has_list && monotonic_ns() >= relay->renew_ns)
		renew_open_incidents(relay);
	if (monotonic_ns() >= send_due_ns(relay))
		send_next(relay);

	wake_ns = daemon_fd(relay) < 0	 ? relay->reconnect_ns :
		  relay->stream.has_list ? relay->renew_ns :
					   monotonic_ns() + RENEW_NS;
	shutdown_wait(daemon_fd(relay),
		      saturating_sub(min_u64(wake_ns, send_due_ns(relay)), monotonic_ns()));
}

/* The daemon may be stopping too, and the next one will not list what has closed. */
static void send_the_rest(struct relay *relay)
{
	uint64_t deadline_ns = monotonic_ns() + SHUTDOWN_NS;

	if (daemon_fd(relay) >= 0)
		read_incidents(relay);
	relay->retry_ns = 0;
	for (unsigned n = HASH_COUNT(relay->queue.events);
	     n > 0 && !relay->retry_ns && monotonic_ns() < deadline_ns; n--)
		send_next(relay);
	if (relay->queue.events)
		log_warning("queue", "stopping with %u Events unsent",
			    HASH_COUNT(relay->queue.events));
}

void relay_run(const char *socket, struct api_server *server, bool names_other_namespaces)
{
	struct relay relay = {
		.server = server,
		.stream = { NULL, on_update, &relay },
		.events = { socket, names_other_namespaces, &relay.queue },
		.daemon_error = 1,
		.renew_ns = monotonic_ns() + RENEW_NS,
	};

	shutdown_catch_signals();
	while (!shutdown_requested())
		take_turn(&relay);
	send_the_rest(&relay);
	incident_stream_done(&relay.stream);
	event_queue_done(&relay.queue);
}
