/* SPDX-License-Identifier: MIT */
/* /healthz while ticks fail, which a kernel will not bring about on demand. */
#include <event2/event.h>

#include "daemon/server/http/http.h"
#include "lib/util/log.h"
#include "tests/unit/support.h"

static struct http_address served;
static struct health *registry;

PRINTF(4)
void note_address(int level, const char *topic, const char *cgroup, const char *format, ...)
	WRAPS(log_write);
const char *fake_check_health(struct monitor *monitor) WRAPS(monitor_check_health);
struct health *fake_health(struct monitor *monitor) WRAPS(monitor_health);
struct scraper *no_scraper(struct event_base *base, struct monitor *monitor,
			   const struct detection *detection) WRAPS(scraper_new);
void free_no_scraper(struct scraper *scraper) WRAPS(scraper_free);

void note_address(int level, const char *topic, const char *cgroup, const char *format, ...)
{
	struct problem why;
	va_list arguments;

	va_start(arguments, format);
	if (skip_prefix(format, "serving HTTP on"))
		assert_ok(http_address_parse(va_arg(arguments, const char *), &why, &served));
	va_end(arguments);
}

const char *fake_check_health(struct monitor *monitor)
{
	return health_failure(registry);
}

struct health *fake_health(struct monitor *monitor)
{
	return registry;
}

struct scraper *no_scraper(struct event_base *base, struct monitor *monitor,
			   const struct detection *detection)
{
	return NULL;
}

void free_no_scraper(struct scraper *scraper)
{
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
	assert_ok(http_api_new(base, &loopback, HTTP_SERVER_USUAL_CLIENTS, NULL, NULL, &why, &api));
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

static void test_only_a_failure_gives_503_and_the_reasons(void **state)
{
	struct text response;

	registry = health_new();
	health_raise(registry, HEALTH_CPU_UNREADABLE, "some CPU's counters cannot be read");
	response = get("/healthz");
	expect_contains(response.text, "HTTP/1.0 200 ");
	expect_contains(response.text, "\r\n\r\nok\n");

	health_raise(registry, HEALTH_TICKS_STALLED, "no tick has read every CPU");
	response = get("/healthz");
	expect_contains(response.text, "HTTP/1.0 503 ");
	expect_contains(response.text,
			"\r\n\r\nno tick has read every CPU\nsome CPU's counters cannot be read\n");
	health_free(registry);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_only_a_failure_gives_503_and_the_reasons),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
