/* SPDX-License-Identifier: MIT */
/* Starts a worker process for each request, and sends its profile or its error to the caller. */
#include "client/cgperf-profiled/profile_server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/cgperf-profiled/profile_request.h"
#include "client/cgperf-profiled/profile_worker.h"
#include "lib/util/clock.h"
#include "lib/util/escape.h"
#include "lib/util/http_server.h"
#include "lib/util/log.h"
#include "lib/util/loop.h"

#define PROFILE_PATH "/debug/pprof/profile"

/*
 * A worker that hangs, or a caller that does not read, keeps all other callers out. So a worker has
 * FINISH_NS beyond the profile's length, and the caller then has SEND_NS to read the result.
 */
#define FINISH_NS (60 * NS_PER_S)
#define SEND_NS (60 * NS_PER_S)
/* This holds every warning that a worker can write, with the closing line. */
#define MAX_REPORT_BYTES 4096

/* libevent has no names for these. */
#define HTTP_MANY_MATCHES 409
#define HTTP_NO_SAMPLES 422
#define HTTP_BUSY 429
#define HTTP_TOO_SLOW 504

/* The response to each exit status of a worker. The other entries are 0. */
static const int http_codes[] = {
	[PROFILE_WORKER_DONE] = HTTP_OK,
	[PROFILE_WORKER_BAD_REQUEST] = HTTP_BADREQUEST,
	[PROFILE_WORKER_NO_MATCH] = HTTP_NOTFOUND,
	[PROFILE_WORKER_MANY_MATCHES] = HTTP_MANY_MATCHES,
	[PROFILE_WORKER_NO_DAEMON] = HTTP_SERVUNAVAIL,
	[PROFILE_WORKER_NO_SAMPLES] = HTTP_NO_SAMPLES,
	[PROFILE_WORKER_FAILED] = HTTP_INTERNAL,
};

/* The one profile that is being taken or sent. It lasts until its connection closes. */
struct profile_server_job {
	struct http_client *client; /* NULL if there is none */
	struct evhttp_request *request;
	struct profile_request parameters;
	struct profile_worker worker;
	uint64_t end_ns;
	struct event *on_input, *on_overdue; /* while the worker runs */
};

struct profile_server {
	const struct profile_server_options *options;
	struct event_base *base;
	struct profile_server_job job;
};

static void add_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static void send_reply(struct evhttp_request *request, int code)
{
	const char *phrase = code == HTTP_BUSY	     ? "Too Many Requests" :
			     code == HTTP_NO_SAMPLES ? "Unprocessable Content" :
						       NULL;

	/* libevent would otherwise honour a client's keep-alive. */
	evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection");
	add_header(request, "Connection", "close");
	add_header(request, "Cache-Control", "no-store");
	add_header(request, "X-Content-Type-Options", "nosniff");
	evhttp_send_reply(request, code, phrase, NULL);
}

static void refuse(struct evhttp_request *request, int code, const char *reason)
{
	CLEANUP(freep) char *printable = escape_leniently(reason);

	/* libevent 2.1 would send a body even in answer to HEAD. */
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", printable);
	add_header(request, "Content-Type", "text/plain; charset=utf-8");
	/* With this, go tool pprof shows the text. */
	add_header(request, "X-Go-Pprof", "1");
	send_reply(request, code);
}

static void stop_worker(struct profile_server_job *job)
{
	if (job->on_input)
		event_free(TAKE_PTR(job->on_input));
	if (job->on_overdue)
		event_free(TAKE_PTR(job->on_overdue));
	profile_worker_done(&job->worker);
}

static void end_job(void *context)
{
	struct profile_server_job *job = context;

	if (job->worker.pid)
		log_info(LOG_TOPIC, "the connection has closed, so the profile is abandoned");
	stop_worker(job);
	profile_request_done(&job->parameters);
	http_client_release(TAKE_PTR(job->client));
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
	char ignored[4096];
	ssize_t n = recv(fd, ignored, sizeof(ignored), MSG_DONTWAIT);

	/* A tunnel passes a hang-up on as the end of the input, so that counts as one. */
	if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
		http_client_drop(job->client);
}

static void on_overdue(evutil_socket_t fd, short what, void *context)
{
	fail_job(context, HTTP_TOO_SLOW,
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
	struct evbuffer_file_segment *file = ALLOC_CHECK(
		evbuffer_file_segment_new(TAKE_FD(job->worker.profile_fd), 0, -1,
					  EVBUF_FS_CLOSE_ON_FREE | EVBUF_FS_DISABLE_SENDFILE));

	/* This maps the file, which can fail for a huge profile. libevent then frees it. */
	if (evbuffer_add_file_segment(body, file, 0, -1) < 0) {
		fail_job(job, HTTP_INTERNAL, "out of memory");
		return;
	}
	evbuffer_file_segment_free(file);

	for (const char *line; (line = strsep(&report, "\n"));) {
		log_info(LOG_TOPIC, "%s", line);
		add_header(job->request, "Cgperf-Report", line);
	}
	add_header(job->request, "Content-Type", media_type_of(&job->parameters));
	stop_worker(job);
	http_client_set_timeout(job->client, SEND_NS);
	job->end_ns = 0;
	send_reply(job->request, HTTP_OK);
}

static void on_worker_exit(struct profile_server_job *job, int status)
{
	char report[MAX_REPORT_BYTES];
	ssize_t length = pread(job->worker.report_fd, report, sizeof(report), 0);
	size_t exit_status = WIFEXITED(status) ? (size_t)WEXITSTATUS(status) : SIZE_MAX;
	int code = exit_status < ARRAY_SIZE(http_codes) ? http_codes[exit_status] : 0;
	struct problem why;

	/* The NUL replaces the last newline. */
	report[length > 0 ? length - 1 : 0] = '\0';
	if (code == HTTP_OK) {
		send_profile(job, report);
		return;
	}
	if (code)
		problem_format(&why, "%s", report);
	else if (WIFEXITED(status))
		problem_format(&why, "the worker failed with status %d; see the journal",
			       WEXITSTATUS(status));
	else
		problem_format(&why, "the worker was ended by signal %d%s", WTERMSIG(status),
			       WTERMSIG(status) == SIGKILL ?
				       "; if it ran out of memory, ask for fewer seconds" :
				       "");
	fail_job(job, code ?: HTTP_INTERNAL, why.text);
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

/* Takes ownership of the parameters. */
static void start_job(struct profile_server *server, struct http_client *client,
		      struct evhttp_request *request, const char *query,
		      const struct profile_request *parameters)
{
	int fd = bufferevent_getfd(
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
	struct timeval limit = timeval_of(parameters->duration_ns + FINISH_NS);
	struct profile_server_job *job = &server->job;
	struct problem why;
	int r;

	*job = (struct profile_server_job){
		.client = client,
		.request = request,
		.parameters = *parameters,
		.worker = PROFILE_WORKER_NONE,
		.end_ns = monotonic_ns() + parameters->duration_ns,
		.on_input = event_new(server->base, fd, EV_READ | EV_PERSIST, on_input, job),
		.on_overdue = evtimer_new(server->base, on_overdue, job),
	};
	http_client_hold(client, end_job, job);
	http_client_set_timeout(client, parameters->duration_ns + FINISH_NS + SEND_NS);
	log_caller(fd, query);

	event_add(job->on_input, NULL);
	evtimer_add(job->on_overdue, &limit);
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
	add_header(request, "Retry-After", seconds);
	problem_format(&why, "another profile is being taken; try again in %s s", seconds);
	refuse(request, HTTP_BUSY, why.text);
}

static void on_request(struct http_client *client, struct evhttp_request *request, void *context)
{
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
	const char *query = evhttp_uri_get_query(uri) ?: "";
	struct profile_server *server = context;
	struct problem why;
	struct profile_request parameters;

	if (evhttp_request_get_command(request) != EVHTTP_REQ_GET) {
		add_header(request, "Allow", "GET");
		refuse(request, HTTP_BADMETHOD, "only GET is served");
	} else if (!streq(evhttp_uri_get_path(uri) ?: "", PROFILE_PATH)) {
		refuse(request, HTTP_NOTFOUND,
		       "the only page is " PROFILE_PATH "?container=NAME&seconds=30&format=pprof");
	} else if (profile_request_parse(query, server->options->max_seconds, &why, &parameters) <
		   0) {
		refuse(request, HTTP_BADREQUEST, why.text);
	} else if (server->job.client) {
		profile_request_done(&parameters);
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
	int r = loop_new(&server.base);

	if (r < 0) {
		close(listen_fd);
		return problem_set(why, r, "cannot make the event loop: %s", strerror(-r));
	}
	signal(SIGPIPE, SIG_IGN);
	http_server_new(server.base, listen_fd, on_request, &server, &http);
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
