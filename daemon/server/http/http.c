/* SPDX-License-Identifier: MIT */
/* Routes HTTP requests, and answers those that need no snapshot. */
#include "daemon/server/http/http.h"

#include "daemon/server/http/prometheus.h"
#include "daemon/server/http/scraper.h"
#include "lib/util/alloc.h"
#include "lib/util/log.h"
#include "lib/util/parse.h"

struct http_api {
	struct monitor *monitor;
	const struct detection *detection; /* or NULL */
	struct scraper *scraper;
	struct http_server *server;
};

static const struct http_route {
	const char *path;
	enum {
		PAGE_INDEX,
		PAGE_METRICS,
		PAGE_INCIDENTS,
		PAGE_HEALTH,
		PAGE_MESOS
	} page;
	const char *summary;
} routes[] = {
	{ "/", PAGE_INDEX, "this list, from cgperfd " PACKAGE_VERSION },
	{ "/metrics", PAGE_METRICS, "every container, for Prometheus" },
	{ "/incidents", PAGE_INCIDENTS, "the open and recent incidents, as JSON" },
	{ "/healthz", PAGE_HEALTH, "200 while ticks succeed, else 503 and why" },
	{ "/monitor/statistics", PAGE_MESOS, "every container, as a Mesos agent gives it" },
	{ "/monitor/statistics.json", PAGE_MESOS, "the same" },
	{ "/containers", PAGE_MESOS, "the same" },
};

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
static int parse_window(const struct evhttp_request *request, uint64_t *ret_ns)
{
	const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
	CLEANUP(freep) char *copy = xstrdup(query ?: "");
	char *rest = copy, *value;

	while ((value = strsep(&rest, "&")))
		if (streq(strsep(&value, "="), "window")) {
			CLEANUP(freep) char *window = evhttp_uridecode(value ?: "", true, NULL);

			return parse_duration(window, ret_ns);
		}
	return 0;
}

static void serve_snapshot(struct scraper *scraper, struct http_client *client,
			   struct evhttp_request *request, enum renderer_format format,
			   const char *type)
{
	struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
	struct scraper_options options = { format, accepts_gzip(headers) };

	if (parse_window(request, &options.window_ns) < 0) {
		http_server_send_text(request, HTTP_BADREQUEST,
				      "the query must be like ?window=10s");
		return;
	}

	/* HTTP/1.1 needs no such header, and in 1.0 only a close ends a body of unknown size. */
	if (strcasestr(evhttp_find_header(headers, "Connection") ?: "", "keep-alive"))
		evhttp_remove_header(headers, "Connection");

	http_server_add_header(request, "Content-Type", type);
	http_server_add_header(request, "Vary", "Accept-Encoding");
	if (options.gzip)
		http_server_add_header(request, "Content-Encoding", "gzip");
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
		evhttp_send_reply(request, HTTP_OK, NULL, NULL);
	else
		scraper_add(scraper, client, request, &options);
}

/* A failure is followed by the other warnings, which may give its cause. */
static void serve_health(struct monitor *monitor, struct evhttp_request *request)
{
	CLEANUP(strv_done) struct strv messages = {};

	if (!monitor_check_health(monitor)) {
		http_server_send_text(request, HTTP_OK, "ok");
		return;
	}
	health_list(monitor_health(monitor), &messages);
	for (size_t i = 0; i < messages.n; i++)
		evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n",
				    messages.items[i]);
	http_server_send_text(request, HTTP_SERVUNAVAIL, NULL);
}

static void serve_index(struct evhttp_request *request)
{
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%-26s%s\n",
				    routes[i].path, routes[i].summary);
	http_server_send_text(request, HTTP_OK, NULL);
}

static const struct http_route *find_route(const struct evhttp_request *request)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	int agent_length = 0;

	/* A Mesos agent also serves its pages below the name of its process, such as /slave(1). */
	sscanf(path, "/slave(%*[0-9])%n", &agent_length);
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (streq(routes[i].page == PAGE_MESOS ? path + agent_length : path,
			  routes[i].path))
			return &routes[i];
	return NULL;
}

static void on_request(struct http_client *client, struct evhttp_request *request, void *context)
{
	enum evhttp_cmd_type method = evhttp_request_get_command(request);
	bool is_allowed = method == EVHTTP_REQ_GET || method == EVHTTP_REQ_HEAD;
	const struct http_route *route = is_allowed ? find_route(request) : NULL;
	const struct http_api *api = context;

	if (!is_allowed) {
		http_server_add_header(request, "Allow", "GET, HEAD");
		http_server_add_header(request, "Connection", "close");
		http_server_send_text(request, HTTP_BADMETHOD, "only GET and HEAD are served");
	} else if (!route) {
		http_server_send_text(request, HTTP_NOTFOUND, "no such page; / lists them");
	} else if (route->page == PAGE_INDEX) {
		serve_index(request);
	} else if (route->page == PAGE_HEALTH) {
		serve_health(api->monitor, request);
	} else if (route->page == PAGE_METRICS) {
		serve_snapshot(api->scraper, client, request, RENDERER_PROMETHEUS,
			       PROMETHEUS_CONTENT_TYPE);
	} else if (route->page == PAGE_INCIDENTS && !api->detection) {
		http_server_send_text(request, HTTP_NOTFOUND,
				      "the detector is off; set detect = on");
	} else if (route->page == PAGE_INCIDENTS) {
		serve_snapshot(api->scraper, client, request, RENDERER_INCIDENTS,
			       "application/json");
	} else {
		serve_snapshot(api->scraper, client, request, RENDERER_MESOS, "application/json");
	}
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
	*api = (struct http_api){ monitor, detection, scraper_new(base, monitor, detection) };
	api->server = http_server_new(base, fd, max_clients, on_request, api);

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
