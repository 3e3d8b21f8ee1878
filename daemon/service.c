/* SPDX-License-Identifier: MIT */
#include "daemon/service.h"

#include <event2/event.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "daemon/descriptors.h"
#include "daemon/monitor/status.h"
#include "daemon/privileges.h"
#include "daemon/server/http/http.h"
#include "daemon/server/socket/listener.h"
#include "daemon/server/socket/server.h"
#include "lib/util/log.h"
#include "lib/util/loop.h"

/* Descriptors for the loop and the files being read, which clients must leave. */
#define OWN_DESCRIPTORS 64
/* What counters must leave, unless that is over half of all. */
#define RESERVED_DESCRIPTORS (MAX_CLIENTS + HTTP_MAX_CLIENTS + OWN_DESCRIPTORS)
#define MIN_CLIENTS 4
/* libbpf would take a lack of these for a kernel that lacks features. */
#define DESCRIPTORS_TO_START 32
/* For one client, a container's folders and files, and the next. */
#define DESCRIPTORS_TO_SERVE 16
/* Kept from clients for the last save of norms. */
#define DESCRIPTORS_TO_SAVE 4

struct service {
	const struct command_line *line;
	const struct config *config; /* as at the start */
	struct config reloaded;	     /* the last, which the detector borrows from */
	struct listener listener;
	struct event_base *base;
	struct monitor *monitor;
	struct detection *detection; /* or NULL */
	struct server *server;
	struct http *http; /* or NULL */
	struct event *events[4];
	size_t n_events;
	struct spares spares;
};

static void service_done(struct service *service)
{
	while (service->n_events > 0)
		event_free(service->events[--service->n_events]);
	spares_release(&service->spares, 0);
	http_free(service->http);
	server_free(service->server);
	listener_done(&service->listener);
	detection_free(service->detection);
	monitor_free(service->monitor);
	if (service->base)
		event_base_free(service->base);
	config_done(&service->reloaded);
}

/* The text is empty if nothing does. */
static struct problem what_needs_a_restart(const struct config *running,
					   const struct config *wanted)
{
	struct problem names = {};
	size_t n = 0;

	for (size_t i = 0; i < n_settings; i++)
		if (!(settings[i].traits & SETTING_RELOADS) &&
		    !strv_equal(&running->given[i], &wanted->given[i]))
			problem_format(&names, "%s%s%s", names.text, n++ ? ", " : "",
				       settings[i].name);
	if (n > 0)
		problem_format(&names, "%s %s changed, which needs a restart", names.text,
			       n > 1 ? "have" : "has");
	return names;
}

static struct detection_options detection_options_of(const struct config *config)
{
	return (struct detection_options){ config->state_dir, config->cost, config->work,
					   config->fleet_norms, config->detect_interval_ns };
}

static int reload(struct service *service, struct problem *why)
{
	CLEANUP(config_done) struct config config = {};
	struct detection_options detection;
	int r;

	r = config_load(service->line, why, &config);
	if (r < 0)
		return r;
	r = monitor_reconfigure(service->monitor, &config.match, config.interval_ns);
	if (r < 0)
		return problem_set(why, r, "%s", strerror(-r));

	/* Nothing can fail from here on. */
	detection = detection_options_of(&config);
	if (service->detection)
		detection_reconfigure(service->detection, &detection);
	log_set_level(config.log_level);
	SWAP(service->reloaded, config);
	return 0;
}

static void on_reload(evutil_socket_t signal, short what, void *context)
{
	struct service *service = context;
	struct problem why, notice;

	sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%ju",
		   (uintmax_t)(monotonic_ns() / NS_PER_US));
	if (reload(service, &why) < 0) {
		problem_format(&notice, "not reloaded, so the old settings stand: %s", why.text);
		log_error("config", "%s", notice.text);
		sd_notify(false, "READY=1\nSTATUS=The last reload failed; the old settings stand");
	} else {
		notice = what_needs_a_restart(service->config, &service->reloaded);
		if (notice.text[0])
			log_warning("config", "%s", notice.text);
		log_info("config", "reloaded");
		sd_notify(false, "READY=1\nSTATUS=Serving");
	}
	status_set_notice(service->monitor, &notice);
}

static void on_stop(evutil_socket_t signal, short what, void *context)
{
	const struct service *service = context;

	sd_notify(false, "STOPPING=1");
	event_base_loopbreak(service->base);
}

static void on_watchdog(evutil_socket_t fd, short what, void *context)
{
	sd_notify(false, "WATCHDOG=1");
}

/* For a signal, or with -1 for a period. */
static int add_event(struct service *service, int signal, uint64_t period_ns,
		     event_callback_fn callback)
{
	struct timeval period = timeval_of(period_ns);
	struct event *event =
		event_new(service->base, signal, signal < 0 ? EV_PERSIST : EV_PERSIST | EV_SIGNAL,
			  callback, service);

	if (!event)
		return -ENOMEM;
	service->events[service->n_events++] = event;
	return event_add(event, signal < 0 ? &period : NULL) < 0 ? -ENOMEM : 0;
}

static int make_loop(struct service *service)
{
	uint64_t watchdog_us;
	int r = loop_new(&service->base);

	if (r < 0)
		return r;

	signal(SIGPIPE, SIG_IGN);
	if (add_event(service, SIGTERM, 0, on_stop) < 0 ||
	    add_event(service, SIGINT, 0, on_stop) < 0 ||
	    add_event(service, SIGHUP, 0, on_reload) < 0)
		return -ENOMEM;
	if (sd_watchdog_enabled(false, &watchdog_us) > 0)
		return add_event(service, -1, watchdog_us * NS_PER_US / 3, on_watchdog);
	return 0;
}

static bool can_count(void *monitor)
{
	return monitor_has_access(monitor);
}

/* An event that was chosen for the detector, and that this host cannot count, is a mistake. */
static int check_chosen_events(const struct service *service, struct problem *why)
{
	Cgperf__V1__Status status = CGPERF__V1__STATUS__INIT;
	CLEANUP(arena_done) struct arena arena = {};
	const struct config *config = service->config;

	if (status_fill(service->monitor, &arena, &status) < 0)
		return problem_set(why, -ENOMEM, "out of memory");
	for (size_t i = 0; i < status.n_events; i++) {
		const Cgperf__V1__EventStatus *event = status.events[i];
		bool is_cost = streq(event->event, config->cost);

		if ((is_cost || streq(event->event, config->work)) && event->has_missing &&
		    event->missing == MISSING(NOT_SUPPORTED))
			return problem_set(why, -ENOTRECOVERABLE,
					   "%s = %s cannot be counted on this host; choose another "
					   "event, or leave cost and work out",
					   is_cost ? "cost" : "work", event->event);
	}
	return 0;
}

static int start_detection(struct service *service, struct problem *why)
{
	struct detection_options options = detection_options_of(service->config);
	int r = options.cost ? check_chosen_events(service, why) : 0;

	if (r == 0 &&
	    detection_new(service->base, service->monitor, &options, &service->detection) < 0)
		return problem_set(why, -ENOMEM, "out of memory");
	return r;
}

static size_t max_clients_for(const struct config *config, uint64_t reserved)
{
	uint64_t room =
		saturating_sub(reserved, OWN_DESCRIPTORS + config->serves_http * HTTP_MAX_CLIENTS);
	size_t n = min_u64(max_u64(room, MIN_CLIENTS), MAX_CLIENTS);

	if (n < MAX_CLIENTS)
		log_warning(
			"clients",
			"there is room for only %zu clients; raise LimitNOFILE= or ulimit -n to %d",
			n, 2 * RESERVED_DESCRIPTORS);
	return n;
}

static int start(struct service *service, struct problem *why)
{
	const struct config *config = service->config;
	uint64_t limit = descriptors_raise_limit();
	uint64_t reserved = min_u64(RESERVED_DESCRIPTORS, limit / 2);
	struct monitor_options options = {
		.root = config->root,
		.host_root = config->host_root,
		.mesos_work_dir = config->mesos_work_dir,
		.match = &config->match,
		.events = &config->events,
		.cpus = config->all_cpus ? NULL : &config->cpus,
		.engine = config->engine,
		.interval_ns = config->interval_ns,
		.max_descriptors = limit - reserved,
	};
	int r;

	r = spares_take(&service->spares, DESCRIPTORS_TO_START, why);
	if (r < 0)
		return r;
	spares_release(&service->spares, 0);

	r = make_loop(service);
	if (r < 0)
		return problem_set(why, r, "cannot set up the event loop: %s", strerror(-r));

	/* Clients that connect during the first scan wait in the backlog. */
	r = listener_init(config->socket, why, &service->listener);
	if (r == 0)
		r = monitor_new(service->base, &options, why, &service->monitor);
	if (r == 0 && config->detects)
		r = start_detection(service, why);
	if (r == 0 && config->serves_http)
		r = http_new(service->base, &config->listen, service->monitor, service->detection,
			     why, &service->http);
	if (r == 0)
		r = spares_take(&service->spares, DESCRIPTORS_TO_SERVE, why);
	if (r < 0)
		return r;
	spares_release(&service->spares, DESCRIPTORS_TO_SAVE);

	r = privileges_drop(can_count, service->monitor);
	if (r < 0)
		return problem_set(why, r, "cannot drop capabilities: %s", strerror(-r));
	r = server_new(service->base, service->listener.fd, max_clients_for(config, reserved),
		       service->monitor, service->detection, &service->server);
	return r < 0 ? problem_set(why, r, "out of memory") : 0;
}

int service_run(const struct command_line *line, const struct config *config, struct problem *why)
{
	CLEANUP(service_done) struct service service = { line, config, .listener.fd = -1 };
	int r;

	r = start(&service, why);
	if (r < 0)
		return r;

	log_info("service", "serving on %s", service.listener.path ?: "the socket from systemd");
	sd_notify(false, "READY=1\nSTATUS=Serving");
	if (event_base_dispatch(service.base) < 0)
		return problem_set(why, last_error(), "the event loop failed: %m");

	if (service.detection) {
		detection_close_incidents(service.detection);
		server_flush_incidents(service.server);
		spares_release(&service.spares, 0);
		detection_save_norms(service.detection);
	}
	return 0;
}
