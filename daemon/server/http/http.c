/* SPDX-License-Identifier: MIT */
#include "daemon/server/http/http.h"

#include <event2/keyvalq_struct.h>

#include "daemon/monitor/status.h"
#include "daemon/server/http/health.h"
#include "daemon/server/http/prometheus.h"
#include "daemon/server/http/scraper.h"
#include "lib/util/log.h"
#include "lib/util/loop.h"
#include "lib/util/parse.h"

struct http {
	struct monitor *monitor;
	struct scraper *scraper;
	struct http_server *pool;
};

struct call {
	struct http *http;
	struct http_client *peer;
	struct evhttp_request *request;
};

static void add_header(const struct call *call, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(call->request), name, value);
}

static bool is_head(const struct call *call)
{
	return evhttp_request_get_command(call->request) == EVHTTP_REQ_HEAD;
}

/* libevent 2.1 would send a body even in answer to HEAD. */
static void add_line(const struct call *call, const char *line)
{
	if (!is_head(call))
		evbuffer_add_printf(evhttp_request_get_output_buffer(call->request), "%s\n", line);
}

static void send_lines(const struct call *call, int code)
{
	add_header(call, "Content-Type", "text/plain; charset=utf-8");
	evhttp_send_reply(call->request, code, NULL, NULL);
}

static void send_line(const struct call *call, int code, const char *line)
{
	add_line(call, line);
	send_lines(call, code);
}

static bool accepts_gzip(const struct evkeyvalq *headers)
{
	const char *coding = evhttp_find_header(headers, "Accept-Encoding") ?: "";

	while (*(coding += strspn(coding, ", \t"))) {
		size_t length = strcspn(coding, ",");
		const char *weight = memchr(coding, '=', length);

		if (strncasecmp(coding, "gzip", 4) == 0 && strchr(",; \t", coding[4]))
			return !weight || strtod(weight + 1, NULL) > 0;
		coding += length;
	}
	return false;
}

/*
 * Other parameters are ignored, as proxies and Mesos's clients add their own. libevent's parser
 * would refuse one that has no value.
 */
static int parse_window(const struct call *call, uint64_t *ret_ns)
{
	const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(call->request));
	CLEANUP(freep) char *copy = strdup(query ?: "");
	char *rest = copy, *value;

	while ((value = strsep(&rest, "&")))
		if (streq(strsep(&value, "="), "window")) {
			CLEANUP(freep)
			char *window = evhttp_uridecode(value ?: "", true, NULL);

			return window ? parse_duration(window, ret_ns) : -ENOMEM;
		}
	return copy ? 0 : -ENOMEM;
}

static void serve_snapshot(const struct call *call, enum body_format format, const char *type)
{
	struct evkeyvalq *headers = evhttp_request_get_input_headers(call->request);
	struct scrape_options options = { format, accepts_gzip(headers) };
	int r = parse_window(call, &options.window_ns);

	if (r == -ENOMEM) {
		send_line(call, HTTP_SERVUNAVAIL, "out of memory");
		return;
	}
	if (r < 0) {
		send_line(call, HTTP_BADREQUEST, "the query must be like ?window=10s");
		return;
	}

	/* HTTP/1.1 needs no such header, and in 1.0 only a close ends a body of unknown size. */
	if (strcasestr(evhttp_find_header(headers, "Connection") ?: "", "keep-alive"))
		evhttp_remove_header(headers, "Connection");

	add_header(call, "Content-Type", type);
	add_header(call, "Vary", "Accept-Encoding");
	if (options.gzip)
		add_header(call, "Content-Encoding", "gzip");
	if (is_head(call))
		evhttp_send_reply(call->request, HTTP_OK, NULL, NULL);
	else
		scraper_add(call->http->scraper, call->peer, call->request, &options);
}

static void serve_metrics(const struct call *call)
{
	serve_snapshot(call, BODY_PROMETHEUS, PROMETHEUS_CONTENT_TYPE);
}

static void serve_mesos(const struct call *call)
{
	serve_snapshot(call, BODY_MESOS, "application/json");
}

static void serve_health(const struct call *call)
{
	Cgperf__V1__Status status = CGPERF__V1__STATUS__INIT;
	CLEANUP(arena_done) struct arena arena = {};
	struct problem why;

	if (status_fill(call->http->monitor, &arena, &status) < 0) {
		send_line(call, HTTP_SERVUNAVAIL, "out of memory");
	} else if (health_is_good(&status, clock_ns(CLOCK_REALTIME), &why)) {
		send_line(call, HTTP_OK, "ok");
	} else {
		add_line(call, why.text);
		for (size_t i = 0; i < status.n_warnings; i++)
			add_line(call, status.warnings[i]);
		send_lines(call, HTTP_SERVUNAVAIL);
	}
}

static void serve_index(const struct call *call);

static const struct route {
	const char *path;
	void (*serve)(const struct call *call);
	const char *summary;
} routes[] = {
	{ "/", serve_index, "this list, from cgperfd " PACKAGE_VERSION },
	{ "/metrics", serve_metrics, "every container, for Prometheus" },
	{ "/healthz", serve_health, "200 while ticks succeed, else 503 and why" },
	{ "/monitor/statistics", serve_mesos, "every container, as a Mesos agent gives it" },
	{ "/monitor/statistics.json", serve_mesos, "the same" },
	{ "/containers", serve_mesos, "the same" },
};

static void serve_index(const struct call *call)
{
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		char line[128];

		snprintf(line, sizeof(line), "%-26s%s", routes[i].path, routes[i].summary);
		add_line(call, line);
	}
	send_lines(call, HTTP_OK);
}

/* A Mesos agent also serves its pages below the name of its process, such as /slave(1). */
static const char *skip_agent(const char *path)
{
	int length = 0;

	sscanf(path, "/slave(%*[0-9])%n", &length);
	return path + length;
}

static void on_request(struct http_client *peer, struct evhttp_request *request, void *context)
{
	const struct call call = { context, peer, request };
	const char *path;

	add_header(&call, "Cache-Control", "no-store");
	if (!is_head(&call) && evhttp_request_get_command(request) != EVHTTP_REQ_GET) {
		add_header(&call, "Allow", "GET, HEAD");
		add_header(&call, "Connection", "close");
		send_line(&call, HTTP_BADMETHOD, "only GET and HEAD are served");
		return;
	}

	path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (streq(routes[i].serve == serve_mesos ? skip_agent(path) : path,
			  routes[i].path)) {
			routes[i].serve(&call);
			return;
		}
	send_line(&call, HTTP_NOTFOUND, "no such page; / lists them");
}

DEFINE_CLEANUP(struct http *, http_free)

int http_new(struct event_base *base, const struct http_address *address, struct monitor *monitor,
	     const struct detection *detection, struct problem *why, struct http **ret)
{
	CLEANUP(http_freep) struct http *http = calloc(1, sizeof(*http));
	struct http_address bound = *address;
	int fd;

	if (!http || scraper_new(base, monitor, detection, &http->scraper) < 0)
		return problem_set(why, -ENOMEM, "out of memory");
	http->monitor = monitor;

	fd = http_address_listen(&bound, why);
	if (fd < 0)
		return fd;
	if (http_server_new(base, fd, on_request, http, &http->pool) < 0)
		return problem_set(why, -ENOMEM, "out of memory");

	log_info("http", "serving HTTP on %s", http_address_format(&bound).text);
	*ret = TAKE_PTR(http);
	return 0;
}

void http_free(struct http *http)
{
	if (!http)
		return;
	http_server_free(http->pool);
	scraper_free(http->scraper);
	free(http);
}
