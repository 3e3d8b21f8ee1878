/* SPDX-License-Identifier: MIT */
/* Routes HTTP requests, and answers those that need no snapshot. */
#include "daemon/server/http/http.h"

#include <event2/keyvalq_struct.h>

#include "daemon/server/http/prometheus.h"
#include "daemon/server/http/scraper.h"
#include "lib/util/alloc.h"
#include "lib/util/log.h"
#include "lib/util/parse.h"

struct http_api {
	struct monitor *monitor;
	struct scraper *scraper;
	struct http_server *server;
};

struct http_exchange {
	struct http_api *api;
	struct http_client *client;
	struct evhttp_request *request;
};

static void add_header(const struct http_exchange *exchange, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(exchange->request), name, value);
}

static bool is_head(const struct http_exchange *exchange)
{
	return evhttp_request_get_command(exchange->request) == EVHTTP_REQ_HEAD;
}

/* libevent 2.1 would send a body even in answer to HEAD. */
static void add_line(const struct http_exchange *exchange, const char *line)
{
	if (!is_head(exchange))
		evbuffer_add_printf(evhttp_request_get_output_buffer(exchange->request), "%s\n",
				    line);
}

static void send_lines(const struct http_exchange *exchange, int code)
{
	add_header(exchange, "Content-Type", "text/plain; charset=utf-8");
	evhttp_send_reply(exchange->request, code, NULL, NULL);
}

static void send_line(const struct http_exchange *exchange, int code, const char *line)
{
	add_line(exchange, line);
	send_lines(exchange, code);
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
 * Reads ?window=, if it is there. Other parameters are ignored, since proxies and Mesos's clients
 * add their own. libevent's parser is not used, because it refuses a parameter with no value.
 */
static int parse_window(const struct http_exchange *exchange, uint64_t *ret_ns)
{
	const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(exchange->request));
	CLEANUP(freep) char *copy = xstrdup(query ?: "");
	char *rest = copy, *value;

	while ((value = strsep(&rest, "&")))
		if (streq(strsep(&value, "="), "window")) {
			CLEANUP(freep)
			char *window = evhttp_uridecode(value ?: "", true, NULL);

			return parse_duration(window, ret_ns);
		}
	return 0;
}

static void serve_snapshot(const struct http_exchange *exchange, enum renderer_format format,
			   const char *type)
{
	struct evkeyvalq *headers = evhttp_request_get_input_headers(exchange->request);
	struct scraper_options options = { format, accepts_gzip(headers) };

	if (parse_window(exchange, &options.window_ns) < 0) {
		send_line(exchange, HTTP_BADREQUEST, "the query must be like ?window=10s");
		return;
	}

	/* HTTP/1.1 needs no such header, and in 1.0 only a close ends a body of unknown size. */
	if (strcasestr(evhttp_find_header(headers, "Connection") ?: "", "keep-alive"))
		evhttp_remove_header(headers, "Connection");

	add_header(exchange, "Content-Type", type);
	add_header(exchange, "Vary", "Accept-Encoding");
	if (options.gzip)
		add_header(exchange, "Content-Encoding", "gzip");
	if (is_head(exchange))
		evhttp_send_reply(exchange->request, HTTP_OK, NULL, NULL);
	else
		scraper_add(exchange->api->scraper, exchange->client, exchange->request, &options);
}

static void serve_metrics(const struct http_exchange *exchange)
{
	serve_snapshot(exchange, RENDERER_PROMETHEUS, PROMETHEUS_CONTENT_TYPE);
}

static void serve_mesos(const struct http_exchange *exchange)
{
	serve_snapshot(exchange, RENDERER_MESOS, "application/json");
}

/* A failure is followed by the other warnings, which may give its cause. */
static void serve_health(const struct http_exchange *exchange)
{
	CLEANUP(strv_done) struct strv messages = {};

	if (!monitor_check_health(exchange->api->monitor)) {
		send_line(exchange, HTTP_OK, "ok");
		return;
	}
	health_list(monitor_health(exchange->api->monitor), &messages);
	for (size_t i = 0; i < messages.n; i++)
		add_line(exchange, messages.items[i]);
	send_lines(exchange, HTTP_SERVUNAVAIL);
}

static void serve_index(const struct http_exchange *exchange);

static const struct http_route {
	const char *path;
	void (*serve)(const struct http_exchange *exchange);
	const char *summary;
} routes[] = {
	{ "/", serve_index, "this list, from cgperfd " PACKAGE_VERSION },
	{ "/metrics", serve_metrics, "every container, for Prometheus" },
	{ "/healthz", serve_health, "200 while ticks succeed, else 503 and why" },
	{ "/monitor/statistics", serve_mesos, "every container, as a Mesos agent gives it" },
	{ "/monitor/statistics.json", serve_mesos, "the same" },
	{ "/containers", serve_mesos, "the same" },
};

static void serve_index(const struct http_exchange *exchange)
{
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		char line[128];

		snprintf(line, sizeof(line), "%-26s%s", routes[i].path, routes[i].summary);
		add_line(exchange, line);
	}
	send_lines(exchange, HTTP_OK);
}

/* A Mesos agent also serves its pages below the name of its process, such as /slave(1). */
static const char *skip_mesos_agent(const char *path)
{
	int length = 0;

	sscanf(path, "/slave(%*[0-9])%n", &length);
	return path + length;
}

static void on_request(struct http_client *client, struct evhttp_request *request, void *context)
{
	const struct http_exchange exchange = { context, client, request };
	const char *path;

	add_header(&exchange, "Cache-Control", "no-store");
	if (!is_head(&exchange) && evhttp_request_get_command(request) != EVHTTP_REQ_GET) {
		add_header(&exchange, "Allow", "GET, HEAD");
		add_header(&exchange, "Connection", "close");
		send_line(&exchange, HTTP_BADMETHOD, "only GET and HEAD are served");
		return;
	}

	path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (streq(routes[i].serve == serve_mesos ? skip_mesos_agent(path) : path,
			  routes[i].path)) {
			routes[i].serve(&exchange);
			return;
		}
	send_line(&exchange, HTTP_NOTFOUND, "no such page; / lists them");
}

int http_api_new(struct event_base *base, const struct http_address *address, size_t max_clients,
		 struct monitor *monitor, const struct detection *detection, struct problem *why,
		 struct http_api **ret)
{
	struct http_address bound = *address;
	int fd = http_address_listen(&bound, why);
	struct http_api *api;

	if (fd < 0)
		return fd;

	api = xmalloc(sizeof(*api));
	*api = (struct http_api){ monitor, scraper_new(base, monitor, detection) };
	http_server_new(base, fd, on_request, api, &api->server);
	http_server_set_max_clients(api->server, max_clients);

	log_info("http", "serving HTTP on %s", http_address_format(&bound).text);
	*ret = api;
	return 0;
}

void http_api_free(struct http_api *api)
{
	if (!api)
		return;
	http_server_free(api->server);
	scraper_free(api->scraper);
	free(api);
}
