/* SPDX-License-Identifier: MIT */
/* Starts the daemon's parts in order, runs the event loop, and handles reloads and shutdown. */
#include "daemon/service.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "daemon/server/http/http.h"
#include "daemon/server/socket/listener.h"
#include "daemon/server/socket/server.h"
#include "daemon/state/fd_store.h"
#include "lib/util/log.h"
#include "lib/util/loop.h"

/* Clients must leave this many descriptors for the event loop and the files being read. */
#define OWN_DESCRIPTORS 64
/* This many clients of the socket are served however low the limit on open files is. */
#define MIN_CLIENTS 4
/* This holds 100 new scrapes a second, even if on a busy host each takes a few seconds. */
#define MAX_HTTP_CLIENTS 512
/* Beyond HTTP_SERVER_USUAL_CLIENTS, HTTP gets at most one descriptor in this many. */
#define HTTP_DESCRIPTOR_SHARE 32
/* With fewer, libbpf would conclude that the kernel lacks features. */
#define DESCRIPTORS_TO_START 32
/* These are enough for one client, a container's folders and files, and the next client. */
#define DESCRIPTORS_TO_SERVE 16
/* These are kept from clients, for saving the norms at exit. */
#define DESCRIPTORS_TO_SAVE 4
/* systemd is pinged this often in each watchdog period, so that one late ping does no harm. */
#define WATCHDOG_PINGS 3
/* This is enough for the last snapshots of thousands of containers, and keeps a stop short. */
#define LAST_SNAPSHOTS_NS NS_PER_S

/* How the limit on open files is divided. The counters get at least half of it. */
struct service_limits {
	uint64_t counter_descriptors;
	size_t socket_clients, http_clients;
};

struct service {
	const struct config_args *args;
	const struct config *config; /* as it was at the start */
	struct config reloaded;	     /* the latest, which the detector borrows from */
	struct handover_store store;
	struct socket_listener listener;
	struct event_base *base;
	struct monitor *monitor;
	struct detection *detection; /* or NULL */
	struct archive *archive;     /* or NULL */
	struct socket_server *server;
	struct http_api *http; /* or NULL */
	struct event *events[6];
	int spare_fds[DESCRIPTORS_TO_SAVE]; /* only with a detection */
};

static void service_done(struct service *service)
{
	for (size_t i = 0; service->base && i < ARRAY_SIZE(service->events); i++)
		event_free(service->events[i]);
	http_api_free(service->http);
	socket_server_free(service->server);
	socket_listener_done(&service->listener);
	archive_free(service->archive);
	detection_free(service->detection);
	monitor_free(service->monitor);
	fd_store_done(&service->store);
	if (service->base)
		event_base_free(service->base);
	config_done(&service->reloaded);
}

/* Lists the changed settings that a reload cannot apply. The text is empty if there are none. */
static struct problem describe_pending_restart(const struct config *running,
					       const struct config *wanted)
{
	struct problem names = {};
	size_t n = 0;

	for (size_t i = 0; i < settings_count; i++)
		if (!(settings[i].traits & SETTING_RELOADS) &&
		    !strv_equal(&running->given[i], &wanted->given[i]))
			problem_format(&names, "%s%s%s", names.text, n++ ? ", " : "",
				       settings[i].name);
	if (n > 0)
		problem_format(&names, "%s %s changed, which needs a restart", names.text,
			       n > 1 ? "have" : "has");
	return names;
}

static int reload(struct service *service, struct problem *why)
{
	CLEANUP(config_done) struct config config = {};
	int r = config_load(service->args, why, &config);

	if (r < 0)
		return r;

	monitor_reconfigure(service->monitor, &config.match, config.interval_ns);
	if (service->detection)
		detection_reconfigure(service->detection, &config.detection);
	log_set_level(config.log_level);
	SWAP(service->reloaded, config);
	return 0;
}

static void on_reload(evutil_socket_t signal, short what, void *context)
{
	struct service *service = context;
	struct health *health = monitor_health(service->monitor);
	struct problem why, notice;

	sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%ju",
		   (uintmax_t)(monotonic_ns() / NS_PER_US));
	if (reload(service, &why) < 0) {
		problem_format(&notice, "not reloaded, so the old settings stand: %s", why.text);
		log_error("config", "%s", notice.text);
		sd_notify(false, "READY=1\nSTATUS=The last reload failed; the old settings stand");
	} else {
		notice = describe_pending_restart(service->config, &service->reloaded);
		if (notice.text[0])
			log_warning("config", "%s", notice.text);
		log_info("config", "reloaded");
		sd_notify(false, "READY=1\nSTATUS=Serving");
	}
	if (notice.text[0])
		health_raise(health, HEALTH_RELOAD, "%s", notice.text);
	else
		health_clear(health, HEALTH_RELOAD);
}

static void on_stop(evutil_socket_t signal, short what, void *context)
{
	const struct service *service = context;

	sd_notify(false, "STOPPING=1");
	event_base_loopbreak(service->base);
}

static void on_yield(evutil_socket_t signal, short what, void *context)
{
	const struct service *service = context;

	monitor_yield(service->monitor, signal == SIGUSR1);
	log_info("counters", signal == SIGUSR1 ? "yielded the PMU" : "took the PMU back");
}

static void on_watchdog(evutil_socket_t fd, short what, void *context)
{
	sd_notify(false, "WATCHDOG=1");
}

static void add_events(struct service *service)
{
	struct event **events = service->events;
	uint64_t watchdog_us;

	events[0] = event_new(service->base, -1, EV_PERSIST, on_watchdog, NULL);
	if (sd_watchdog_enabled(false, &watchdog_us) > 0)
		loop_start_timer(events[0], watchdog_us * NS_PER_US / WATCHDOG_PINGS);
	events[1] = evsignal_new(service->base, SIGTERM, on_stop, service);
	events[2] = evsignal_new(service->base, SIGINT, on_stop, service);
	events[3] = evsignal_new(service->base, SIGHUP, on_reload, service);
	events[4] = evsignal_new(service->base, SIGUSR1, on_yield, service);
	events[5] = evsignal_new(service->base, SIGUSR2, on_yield, service);
	for (size_t i = 1; i < ARRAY_SIZE(service->events); i++)
		event_add(events[i], NULL);
}

/*
 * Blocks or unblocks the signals that the loop handles. They are blocked whenever it is not
 * running, so that none can interrupt the start or the cleanup and leave the socket behind.
 */
static void mask_signals(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);
	pthread_sigmask(how, &signals, NULL);
}

/* Refuses a `cost` or `work` event that this host cannot count. */
static int check_chosen_events(const struct service *service, struct problem *why)
{
	Cgperf__V1__Status status = CGPERF__V1__STATUS__INIT;
	CLEANUP(arena_done) struct arena arena = {};
	const struct detection_options *options = &service->config->detection;

	monitor_fill_status(service->monitor, &arena, &status);
	for (size_t i = 0; i < status.n_events; i++) {
		const Cgperf__V1__EventStatus *event = status.events[i];
		bool is_cost = streq(event->event, options->cost);

		if ((is_cost || streq(event->event, options->work)) && event->has_missing &&
		    event->missing == MISSING(NOT_SUPPORTED))
			return problem_set(why, -ENOTRECOVERABLE,
					   "%s = %s cannot be counted on this host; choose another "
					   "event, or leave cost and work out",
					   is_cost ? "cost" : "work", event->event);
	}
	return 0;
}

/* Raises the soft limit on open files to the hard limit, and returns the limit in force. */
static int raise_descriptor_limit(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	return getdtablesize();
}

static int require_free_descriptors(int n, struct problem *why)
{
	for (int fd = getdtablesize() - 1; fd >= 0 && n > 0; fd--)
		n -= fcntl(fd, F_GETFD) < 0;
	if (n > 0)
		return problem_set(why, -EMFILE,
				   "Too many open files; raise LimitNOFILE= or ulimit -n");
	return 0;
}

static struct service_limits divide_descriptors(const struct config *config, uint64_t limit)
{
	uint64_t share = min_u64(limit / HTTP_DESCRIPTOR_SHARE, MAX_HTTP_CLIENTS);
	size_t http_clients = config->serves_http ? max_u64(share, HTTP_SERVER_USUAL_CLIENTS) : 0;
	uint64_t reserved = min_u64(SOCKET_MAX_CLIENTS + http_clients + OWN_DESCRIPTORS, limit / 2);
	uint64_t room = saturating_sub(reserved, http_clients + OWN_DESCRIPTORS);

	return (struct service_limits){ limit - reserved, max_u64(room, MIN_CLIENTS),
					http_clients };
}

static int start_monitor(struct service *service, uint64_t max_descriptors, struct problem *why)
{
	const struct config *config = service->config;
	struct monitor_options options = {
		.root = config->root,
		.host_root = config->host_root,
		.mesos_work_dir = config->mesos_work_dir,
		.cost = config->detection.cost,
		.work = config->detection.work,
		.state_dir = config->detection.state_dir,
		.store = service->store.put ? &service->store : NULL,
		.match = &config->match,
		.events = &config->events,
		.cpus = config->all_cpus ? NULL : &config->cpus,
		.engine = config->engine,
		.interval_ns = config->interval_ns,
		.max_descriptors = max_descriptors,
		.budget_ppm = config->budget_ppm,
		.measures_waits = config->measures_waits,
	};

	return monitor_new(service->base, &options, why, &service->monitor);
}

static int start(struct service *service, struct problem *why)
{
	const struct config *config = service->config;
	struct service_limits limits = divide_descriptors(config, raise_descriptor_limit());
	int passed_fd = -1, n_passed = fd_store_init(&service->store, &passed_fd);
	int r;

	r = require_free_descriptors(DESCRIPTORS_TO_START, why) ?: loop_new(why, &service->base);
	if (r < 0)
		return r;
	add_events(service);

	/* Clients that connect during the first scan wait in the backlog. */
	r = socket_listener_init(config->socket, n_passed, passed_fd, why, &service->listener);
	if (r == 0)
		r = start_monitor(service, limits.counter_descriptors, why);
	if (r == 0 && config->detects && config->detection.cost)
		r = check_chosen_events(service, why);
	if (r == 0 && config->detects)
		detection_new(service->base, service->monitor, &config->detection,
			      &service->detection);
	if (r == 0 && config->stores_history)
		service->archive = archive_new(service->base, service->monitor, service->detection,
					       config->detection.state_dir,
					       config->history_interval_ns, &config->history);
	if (r == 0 && config->serves_http)
		r = http_api_new(service->base, &config->listen, limits.http_clients,
				 service->monitor, service->detection, why, &service->http);
	if (r == 0)
		r = require_free_descriptors(DESCRIPTORS_TO_SERVE, why);
	if (r < 0)
		return r;

	r = service_drop_privileges(service->monitor);
	if (r < 0)
		return problem_set(why, r, "cannot drop capabilities: %s", strerror(-r));
	for (size_t i = 0; service->detection && i < DESCRIPTORS_TO_SAVE; i++)
		service->spare_fds[i] = open("/", O_PATH | O_CLOEXEC);

	if (limits.socket_clients < SOCKET_MAX_CLIENTS)
		log_warning(
			"clients",
			"there is room for only %zu clients; raise LimitNOFILE= or ulimit -n to %d",
			limits.socket_clients,
			2 * (SOCKET_MAX_CLIENTS + HTTP_SERVER_USUAL_CLIENTS + OWN_DESCRIPTORS));
	service->server =
		socket_server_new(service->base, service->listener.fd, limits.socket_clients,
				  service->monitor, service->detection, service->archive);
	return 0;
}

int service_run(const struct config_args *args, const struct config *config, struct problem *why)
{
	CLEANUP(service_done) struct service service = { args, config, .listener.fd = -1 };
	int r;

	signal(SIGPIPE, SIG_IGN);
	mask_signals(SIG_BLOCK);
	r = start(&service, why);
	if (r < 0 && service.monitor)
		monitor_save(service.monitor);
	if (r < 0)
		return r;

	log_info("service", "serving on %s", service.listener.path ?: "the socket from systemd");
	sd_notify(false, "READY=1\nSTATUS=Serving");
	mask_signals(SIG_UNBLOCK);
	r = event_base_dispatch(service.base) < 0 ? last_error() : 0;
	mask_signals(SIG_BLOCK);
	if (r < 0)
		return problem_set(why, r, "the event loop failed: %s", strerror(-r));

	if (service.detection)
		detection_save_incidents(service.detection);
	archive_flush(service.archive);
	scheduler_flush(monitor_scheduler(service.monitor), monotonic_ns() + LAST_SNAPSHOTS_NS);
	socket_server_flush(service.server);
	if (service.detection) {
		for (size_t i = 0; i < DESCRIPTORS_TO_SAVE; i++)
			closep(&service.spare_fds[i]);
		detection_save_norms(service.detection);
	}
	archive_flush(service.archive);
	monitor_save(service.monitor);
	return 0;
}
