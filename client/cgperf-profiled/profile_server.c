/* SPDX-License-Identifier: MIT */
/* Starts a worker process for each request, and sends its profile or its error to the caller. */
#include "client/cgperf-profiled/profile_server.h"

#include <event2/bufferevent.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/cgperf-profiled/profile_request.h"
#include "client/cgperf-profiled/profile_worker.h"
#include "lib/util/escape.h"
#include "lib/util/http_server.h"
#include "lib/util/log.h"

#define PROFILE_PATH "/debug/pprof/profile"

/*
 * A worker that hangs, or a caller that does not read, keeps all other callers out. So a worker has
 * FINISH_NS beyond the profile's length, and the caller then has SEND_NS to read the result.
 */
#define FINISH_NS (60 * NS_PER_S)
#define SEND_NS (60 * NS_PER_S)
/* This holds every warning that a worker can write, with the closing line. */
#define MAX_REPORT_BYTES 4096

/* The one profile that is being taken or sent. It lasts until its connection closes. */
struct profile_server_job {
	struct http_client *client; /* NULL if there is none */
	struct evhttp_request *request;
	const char *media_type;
	struct profile_worker worker;
	uint64_t end_ns;
	struct event *on_input; /* while the worker runs */
};

struct profile_server {
	const struct profile_server_options *options;
	struct event_base *base;
	struct profile_server_job job;
};

static void refuse(struct evhttp_request *request, int code, const char *reason)
{
	CLEANUP(freep) char *printable = escape_leniently(reason);

	/* With this, go tool pprof shows the text. */
	http_server_add_header(request, "X-Go-Pprof", "1");
	http_server_send_text(request, code, printable);
}

static void stop_worker(struct profile_server_job *job)
{
	if (job->on_input)
		event_free(TAKE_PTR(job->on_input));
	profile_worker_done(&job->worker);
}

static void end_job(void *context)
{
	struct profile_server_job *job = context;

	if (job->worker.pid > 0)
		log_info(LOG_TOPIC, "the connection has closed, so the profile is abandoned");
	stop_worker(job);
	http_client_hold(TAKE_PTR(job->client), NULL, NULL);
}

static void fail_job(struct profile_server_job *job, int code, const char *reason)
{
	log_write(code >= HTTP_INTERNAL ? LOG_WARNING : LOG_INFO, LOG_TOPIC, NULL, "%s", reason);
	stop_worker(job);
	refuse(job->request, code, reason);
	end_job(job);
}

/* libevent reads nothing until it has the response, so it would not see the caller leave. */
static void on_input(evutil_socket_t fd, short what, void *context)
{
	struct profile_server_job *job = context;
	uint64_t left_ns = saturating_sub(job->end_ns + FINISH_NS, monotonic_ns());
	char ignored[4096];
	ssize_t n = recv(fd, ignored, sizeof(ignored), MSG_DONTWAIT);

	/* A tunnel passes a hang-up on as the end of the input, so that counts as one. */
	if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
		http_client_drop(job->client);
	else if (left_ns > 0)
		loop_start_timer(job->on_input, left_ns);
	else
		fail_job(job, HTTP_GATEWAY_TIMEOUT,
			 "the profile was not finished a minute after its end, and is abandoned");
}

static const char *media_type_of(const struct profile_request *parameters)
{
	if (parameters->format->binary)
		return "application/octet-stream";
	if (parameters->gzip)
		return "application/gzip";
	return streq(parameters->format->name, "svg") ? "image/svg+xml" :
							"text/plain; charset=utf-8";
}

static void send_profile(struct profile_server_job *job, char *report)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(job->request);

	if (evbuffer_add_file(body, TAKE_FD(job->worker.profile_fd), 0, -1) < 0)
		alloc_fail();
	for (const char *line; (line = strsep(&report, "\n"));) {
		log_info(LOG_TOPIC, "%s", line);
		http_server_add_header(job->request, "Cgperf-Report", line);
	}
	http_server_add_header(job->request, "Content-Type", job->media_type);
	stop_worker(job);
	http_client_set_timeout(job->client, SEND_NS);
	job->end_ns = 0;
	evhttp_send_reply(job->request, HTTP_OK, NULL, NULL);
}

static void on_worker_exit(struct profile_server_job *job, int status)
{
	char report[MAX_REPORT_BYTES], *lines = report;
	ssize_t length = pread(job->worker.report_fd, report, sizeof(report), 0);
	struct problem why;
	int code;

	/* The NUL replaces the last newline. */
	report[length > 0 ? length - 1 : 0] = '\0';
	code = (int)strtol(strsep(&lines, "\n"), NULL, 10);
	if (WIFSIGNALED(status)) {
		problem_format(&why, "the worker was ended by signal %d%s", WTERMSIG(status),
			       WTERMSIG(status) == SIGKILL ?
				       "; if it ran out of memory, ask for fewer seconds" :
				       "");
		fail_job(job, HTTP_INTERNAL, why.text);
	} else if (status != 0 || !lines) {
		problem_format(&why, "the worker failed with status %d; see the journal",
			       WEXITSTATUS(status));
		fail_job(job, HTTP_INTERNAL, why.text);
	} else if (code != HTTP_OK) {
		fail_job(job, code, lines);
	} else {
		send_profile(job, lines);
	}
}

static void on_signal(evutil_socket_t signal, short what, void *context)
{
	struct profile_server *server = context;
	struct profile_server_job *job = &server->job;
	int status;

	if (signal != SIGCHLD) {
		event_base_loopbreak(server->base);
		return;
	}
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
		if (pid == job->worker.pid) {
			job->worker.pid = 0;
			on_worker_exit(job, status);
		}
}

static void log_caller(int fd, const char *query)
{
	CLEANUP(freep) char *printable = escape_leniently(query);
	struct ucred caller = { -1, -1, -1 };

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){ sizeof(caller) });
	log_info(LOG_TOPIC, "uid %d, pid %d asks for %.500s", (int)caller.uid, caller.pid,
		 printable);
}

static void start_job(struct profile_server *server, struct http_client *client,
		      struct evhttp_request *request, const char *query,
		      const struct profile_request *parameters)
{
	int fd = bufferevent_getfd(
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
	struct profile_server_job *job = &server->job;
	struct problem why;
	int r;

	*job = (struct profile_server_job){
		.client = client,
		.request = request,
		.media_type = media_type_of(parameters),
		.end_ns = monotonic_ns() + parameters->duration_ns,
		.on_input = event_new(server->base, fd, EV_READ, on_input, job),
	};
	http_client_hold(client, end_job, job);
	http_client_set_timeout(client, parameters->duration_ns + FINISH_NS + SEND_NS);
	log_caller(fd, query);

	loop_start_timer(job->on_input, parameters->duration_ns + FINISH_NS);
	r = profile_worker_start(server->options->socket, query, &job->worker);
	if (r < 0) {
		problem_format(&why, "cannot start a worker: %s", strerror(-r));
		fail_job(job, HTTP_INTERNAL, why.text);
	}
}

static void refuse_as_busy(const struct profile_server_job *job, struct evhttp_request *request)
{
	char seconds[24];
	struct problem why;

	snprintf(seconds, sizeof(seconds), "%" PRIu64,
		 saturating_sub(job->end_ns, monotonic_ns()) / NS_PER_S + 1);
	http_server_add_header(request, "Retry-After", seconds);
	problem_format(&why, "another profile is being taken; try again in %s s", seconds);
	refuse(request, HTTP_TOO_MANY_REQUESTS, why.text);
}

static void on_request(struct http_client *client, struct evhttp_request *request, void *context)
{
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
	const char *query = evhttp_uri_get_query(uri) ?: "";
	struct profile_server *server = context;
	struct problem why;
	CLEANUP(profile_request_done) struct profile_request parameters = {};

	/* libevent would otherwise honour a client's keep-alive. */
	evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection");
	http_server_add_header(request, "Connection", "close");
	http_server_add_header(request, "X-Content-Type-Options", "nosniff");

	if (evhttp_request_get_command(request) != EVHTTP_REQ_GET) {
		http_server_add_header(request, "Allow", "GET");
		refuse(request, HTTP_BADMETHOD, "only GET is served");
	} else if (!streq(evhttp_uri_get_path(uri) ?: "", PROFILE_PATH)) {
		refuse(request, HTTP_NOTFOUND,
		       "the only page is " PROFILE_PATH "?container=NAME&seconds=30&format=pprof");
	} else if (profile_request_parse(query, server->options->max_seconds, &why, &parameters) <
		   0) {
		refuse(request, HTTP_BADREQUEST, why.text);
	} else if (server->job.client) {
		refuse_as_busy(&server->job, request);
	} else {
		start_job(server, client, request, query, &parameters);
	}
}

int profile_server_run(int listen_fd, const struct profile_server_options *options,
		       struct problem *why)
{
	static const int signals[] = { SIGCHLD, SIGINT, SIGTERM };
	struct event *on_signals[ARRAY_SIZE(signals)];
	struct profile_server server = { options };
	struct http_server *http;
	int r = loop_new(why, &server.base);

	if (r < 0)
		return r;
	signal(SIGPIPE, SIG_IGN);
	http = http_server_new(server.base, listen_fd, HTTP_SERVER_USUAL_CLIENTS, on_request,
			       &server);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		on_signals[i] = evsignal_new(server.base, signals[i], on_signal, &server);
		event_add(on_signals[i], NULL);
	}

	r = event_base_dispatch(server.base);

	http_server_free(http);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		event_free(on_signals[i]);
	event_base_free(server.base);
	return r < 0 ? problem_set(why, -EIO, "the event loop has failed") : 0;
}
