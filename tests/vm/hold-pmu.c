/* SPDX-License-Identifier: MIT */
/*
 * "hold-pmu N" occupies N hardware counters of CPU 0 with pinned events until it is killed, in the
 * way that the NMI watchdog occupies one.
 */
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.pinned = 1,
	};

	if (argc != 2)
		errx(2, "give the number of counters to hold");
	for (long n = strtol(argv[1], NULL, 10); n > 0; n--)
		if (syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) < 0)
			err(1, "perf_event_open");

	dprintf(STDOUT_FILENO, "holding\n");
	pause();
	return 0;
}
