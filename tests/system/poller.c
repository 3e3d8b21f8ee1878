/* SPDX-License-Identifier: MIT */
/* For each timeout on standard input, prints the daemon's pid or the error, over one handle. */
#include <cgperf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	struct cgperf *client;
	char line[32];

	if (argc != 2 || cgperf_connect(argv[1], &client) < 0)
		return 1;

	while (fgets(line, sizeof(line), stdin)) {
		struct cgperf_reply *reply = NULL;
		uint64_t pid;

		cgperf_set_timeout_ms(client, (int)strtol(line, NULL, 10));
		if (cgperf_status(client, &reply) == 0 &&
		    cgperf_get_u64(cgperf_reply_record(reply), "pid", &pid) == 0)
			printf("%" PRIu64 "\n", pid);
		else
			puts(cgperf_error(client));
		fflush(stdout);
		cgperf_reply_free(reply);
	}
	cgperf_close(client);
	return 0;
}
