/* SPDX-License-Identifier: MIT */
/* Subscribes from a loop of its own, cancels after three snapshots, and prints what happens. */
#include <cgperf.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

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

	r = cgperf_status(client, &reply);
	puts(strerror(-r));
	if (r == 0)
		cgperf_reply_free(reply);
	cgperf_close(client);
	return 0;
}
