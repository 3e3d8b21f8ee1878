/* SPDX-License-Identifier: MIT */
/* The answers to faults that a kernel will not produce on demand. */
#include <event2/event.h>

#include "daemon/monitor/batch.h"
#include "daemon/monitor/status.h"
#include "daemon/server/http/http.h"
#include "lib/util/log.h"
#include "tests/unit/support.h"

static struct http_address served;

PRINTF(4)
void note_address(int level, const char *topic, const char *cgroup, const char *format, ...)
	WRAPS(log_write);
int fill_failing_status(struct monitor *monitor, struct arena *arena, Cgperf__V1__Status *status)
	WRAPS(status_fill);
int fail_batch(struct monitor *monitor, const Cgperf__V1__SnapshotRequest *request,
	       size_t max_containers, struct problem *why, struct batch **ret) WRAPS(batch_new);

void note_address(int level, const char *topic, const char *cgroup, const char *format, ...)
{
	struct problem why;
	va_list arguments;

	va_start(arguments, format);
	if (skip_prefix(format, "serving HTTP on"))
		assert_ok(http_address_parse(va_arg(arguments, const char *), &why, &served));
	va_end(arguments);
}

int fill_failing_status(struct monitor *monitor, struct arena *arena, Cgperf__V1__Status *status)
{
	static char *warnings[] = { "some CPU's counters cannot be read" };

	PROTO_SET(status, interval_ns, SECOND);
	PROTO_SET(status, uptime_ns, 30 * SECOND);
	PROTO_SET(status, ticks, 30);
	PROTO_SET(status, failed_ticks, 30);
	status->warnings = warnings;
	status->n_warnings = ARRAY_SIZE(warnings);
	return 0;
}

int fail_batch(struct monitor *monitor, const Cgperf__V1__SnapshotRequest *request,
	       size_t max_containers, struct problem *why, struct batch **ret)
{
	return -ENOMEM;
}

static struct text get(const char *path)
{
	CLEANUP(closep) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct event_base *base = event_base_new();
	struct http_address loopback;
	struct text response = {};
	struct problem why;
	struct http_api *api;

	assert_ok(http_address_parse("0", &why, &loopback));
	assert_ok(http_api_new(base, &loopback, HTTP_MAX_CLIENTS, NULL, NULL, &why, &api));
	assert_ok(connect(fd, &served.any, sizeof(served.v4)));
	assert_true(dprintf(fd, "GET %s HTTP/1.0\r\n\r\n", path) > 0);

	for (ssize_t n = -1, length = 0; n != 0; length += n > 0 ? n : 0) {
		event_base_loop(base, EVLOOP_NONBLOCK);
		n = recv(fd, response.text + length, sizeof(response.text) - 1 - length,
			 MSG_DONTWAIT);
		assert_true(n >= 0 || errno == EAGAIN);
	}
	http_api_free(api);
	event_base_free(base);
	return response;
}

static void test_failing_ticks_give_503_and_the_reason(void **state)
{
	struct text response = get("/healthz");

	expect_contains(response.text, "HTTP/1.0 503 ");
	expect_contains(response.text,
			"\r\n\r\nno tick has read every CPU for 30s; 30 of 30 have failed\n"
			"some CPU's counters cannot be read\n");
}

static void test_a_batch_that_fails_gives_500(void **state)
{
	expect_contains(get("/metrics").text, " 500 Out of memory\r\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_failing_ticks_give_503_and_the_reason),
		cmocka_unit_test(test_a_batch_that_fails_gives_500),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
