/* SPDX-License-Identifier: MIT */
/*
 * Subscribes from a loop of its own, and cancels after three snapshots. Then it follows incidents,
 * and cancels before and after the end of their list. It prints what happens.
 */
#include <cgperf.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

/* There are no incidents, so no reply comes. */
static void cancel_a_follow(struct cgperf *client, bool at_once)
{
	struct cgperf_reply *reply;

	if (cgperf_incidents(client, true) < 0 || (at_once && cgperf_cancel(client) < 0))
		return;
	int r = cgperf_next(client, 60000, &reply);
	if (r == -ENODATA && cgperf_cancel(client) == 0)
		r = cgperf_next(client, 60000, &reply);
	printf("%s, then %s\n", strerror(-r), strerror(-cgperf_next(client, 0, &reply)));
}

int main(int argc, char **argv)
{
	struct cgperf_reply *reply;
	struct cgperf *client;
	int snapshots = 0, r = -EAGAIN;

	if (argc != 2 || cgperf_connect(argv[1], &client) < 0 ||
	    cgperf_subscribe(client, NULL, 0) < 0)
		return 1;
	puts(strerror(-cgperf_status(client, &reply)));

	while (r == -EAGAIN && poll(&(struct pollfd){ cgperf_fd(client), POLLIN, 0 }, 1, 60000) > 0)
		while ((r = cgperf_next(client, 0, &reply)) == 0) {
			if (++snapshots <= 3)
				printf("%zu\n",
				       cgperf_count(cgperf_reply_record(reply), "containers"));
			if (snapshots == 3)
				cgperf_cancel(client);
			cgperf_reply_free(reply);
		}
	puts(strerror(-r));

	cancel_a_follow(client, false);
	cancel_a_follow(client, true);

	r = cgperf_status(client, &reply);
	puts(strerror(-r));
	if (r == 0)
		cgperf_reply_free(reply);
	cgperf_close(client);
	return 0;
}
