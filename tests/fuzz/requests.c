/* SPDX-License-Identifier: MIT */
/* What clients send: to the daemon's socket, to its HTTP server, and to cgperf-profiled. */
#include <event2/event.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "client/cgperf-profiled/profile_request.h"
#include "daemon/server/http/http.h"
#include "daemon/server/socket/server.h"
#include "lib/procfs/process_trees.h"
#include "proto/frame.h"
#include "proto/json.h"
#include "tests/fuzz/fuzz.h"

/* The loop is taken to have finished after this many turns in which nothing has come. */
#define QUIET_TURNS 4
#define MAX_STREAM_BYTES 96
#define MAX_ANSWER_BYTES (1 << 20)

#define POD "/kubepods/pod0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"

static struct event_base *base;
static struct monitor *monitor;
static struct socket_server *server;
static struct http_api *http;
static struct text folder;

int discover(struct problem *why, struct mounts *ret) WRAPS(mounts_discover);
int discover(struct problem *why, struct mounts *ret)
{
	struct text v2 = fuzz_path("v2");

	*ret = fake_mounts((const char *[CONTROLLER_COUNT]){ v2.text });
	return 0;
}

/* Nothing is counted. The simulated kernel would stop the fuzzer's own clock. */
long real_syscall(long number, long a, long b, long c, long d, long e, long f) REAL(syscall);
long no_counters(long number, long a, long b, long c, long d, long e, long f) WRAPS(syscall);
long no_counters(long number, long a, long b, long c, long d, long e, long f)
{
	if (number != SYS_perf_event_open)
		return real_syscall(number, a, b, c, d, e, f);
	errno = ENOENT;
	return -1;
}

struct process_trees *real_process_trees_new(const char *proc, const uint32_t *pids, size_t n_pids,
					     unsigned figures) REAL(process_trees_new);
struct process_trees *no_processes(const char *proc, const uint32_t *pids, size_t n_pids,
				   unsigned figures) WRAPS(process_trees_new);
struct process_trees *no_processes(const char *proc, const uint32_t *pids, size_t n_pids,
				   unsigned figures)
{
	return real_process_trees_new(folder.text, pids, n_pids, figures);
}

static int open_socket(const char *name, bool listens)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;

	assert_ok(frame_socket_address(fuzz_path(name).text, &address));
	if (listens)
		assert_ok(bind(fd, (struct sockaddr *)&address, sizeof(address)) ?: listen(fd, 8));
	else
		assert_ok(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	return fd;
}

/* TCP would run out of ports. */
int listen_in_folder(struct http_address *address, struct problem *why) WRAPS(http_address_listen);
int listen_in_folder(struct http_address *address, struct problem *why)
{
	return open_socket("http", true);
}

/* Sends the bytes on a connection of their own, and gives what has come until the loop is quiet. */
static struct input converse(const char *name, struct input input)
{
	static char answer[MAX_ANSWER_BYTES];
	int fd = open_socket(name, false);
	size_t size = 0;

	assert_true(write(fd, input.text, input.size) >= 0);
	for (int quiet = 0; quiet < QUIET_TURNS && size < sizeof(answer); quiet++) {
		ssize_t n;

		assert_ok(event_base_loop(base, EVLOOP_NONBLOCK));
		n = read(fd, answer + size, sizeof(answer) - size);
		if (n > 0) {
			size += n;
			quiet = 0;
		}
	}
	close(fd);

	/* While the connection's memory is held, libFuzzer would search the heap for leaks. */
	for (int turn = 0; turn < QUIET_TURNS; turn++)
		assert_ok(event_base_loop(base, EVLOOP_NONBLOCK));
	return (struct input){ answer, size };
}

/* Or selectors would have nothing to select. Cgroups are found by the links of their folders. */
static void expect_containers(void)
{
	char request[] = "GET /metrics HTTP/1.0\r\n\r\n";
	struct input answer = converse("http", (struct input){ request, strlen(request) });
	struct stat st;

	assert_ok(stat(fuzz_path("v2").text, &st));
	expect(st.st_nlink < 3 || memmem(answer.text, answer.size, ID, strlen(ID)),
	       "no container is served");
}

static void tear_down(void)
{
	http_api_free(http);
	socket_server_free(server);
	monitor_free(monitor);
	event_base_free(base);
}

void fuzz_set_up(void)
{
	static const char *const cgroups[] = {
		"", "/lxc.payload.web", "/kubepods", POD, (POD "/" ID),
	};
	CLEANUP(strv_done) struct strv events = split("cycles,instructions", ",");
	const struct monitor_options options = {
		.root = "/",
		.host_root = folder.text,
		.match = &(struct strv){},
		.events = &events,
		.engine = ENGINE_PERF,
		.interval_ns = SECOND,
		.max_descriptors = 100,
	};
	struct http_address address;
	struct problem why;

	folder = fuzz_path("");
	for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++) {
		struct text cgroup = textf("%sv2%s", folder.text, cgroups[i]);

		write_file(textf("%s/cgroup.procs", cgroup.text).text, "");
		write_file(textf("%s/cgroup.events", cgroup.text).text, "populated 1\n");
		write_file(textf("%s/cpu.stat", cgroup.text).text, "usage_usec 5\nuser_usec 3\n");
	}
	base = event_base_new();
	expect(monitor_new(base, &options, &why, &monitor) == 0 &&
		       http_address_parse("0", &why, &address) == 0 &&
		       http_api_new(base, &address, HTTP_SERVER_USUAL_CLIENTS, monitor, NULL, &why,
				    &http) == 0,
	       "%s", why.text);
	server = socket_server_new(base, open_socket("socket", true), SOCKET_MAX_CLIENTS, monitor,
				   NULL, NULL);
	assert_ok(atexit(tear_down));
	expect_containers();
}

/* Whatever is sent, only responses come back, and any parser would take their strings. */
static void check_frames(struct input input)
{
	struct input answer = converse("socket", input);
	const uint8_t *at = (uint8_t *)answer.text, *end = at + answer.size;
	struct frame frame;

	for (; frame_parse(at, end - at, SIZE_MAX, &frame) == 0 &&
	       frame.body_bytes <= end - at - frame.prefix_bytes;
	     at += frame.prefix_bytes + frame.body_bytes) {
		Cgperf__V1__Response *response = cgperf__v1__response__unpack(
			NULL, frame.body_bytes, at + frame.prefix_bytes);
		CLEANUP(freep) char *json = NULL;

		expect(response, "what came is no Response");
		assert_ok(json_from_message(&response->base, &json));
		expect_printable(json);
		expect(!strstr(json, "\"code\":\"INTERNAL\""), "%s", json);
		cgperf__v1__response__free_unpacked(response, NULL);
	}
}

/* A long one only repeats requests, and each takes its time. */
static void check_stream(struct input input)
{
	check_frames((struct input){ input.text, min_u64(input.size, MAX_STREAM_BYTES) });
}

/* The input is a Request without its prefix. */
static void check_request(struct input input)
{
	CLEANUP(freep) char *frame = malloc(VARINT_MAX_BYTES + input.size);
	size_t prefix_bytes;

	expect(frame, "out of memory");
	prefix_bytes = frame_put_varint(input.size, (uint8_t *)frame);
	memcpy(frame + prefix_bytes, input.text, input.size);
	check_frames((struct input){ frame, prefix_bytes + input.size });
}

static void check_http(struct input input)
{
	struct input answer = converse("http", input);

	assert_true(answer.size == 0 || skip_prefix(answer.text, "HTTP/"));
}

static void check_order(struct input input)
{
	struct problem why = {};
	struct profile_request request;
	int r;

	poison(request);
	r = profile_request_parse(input.text, 60, &why, &request);
	if (r < 0) {
		expect_refusal(r, &why);
		expect_untouched(request);
		return;
	}
	assert_true(request.container[0] && request.format && (!request.event || request.event[0]));
	assert_in_range(request.duration_ns, 1, 60 * SECOND);
	profile_request_done(&request);
}

const struct parser fuzz_parsers[] = {
	{ 's', check_stream },
	{ 'r', check_request },
	{ 'h', check_http },
	{ 'o', check_order },
	{},
};
