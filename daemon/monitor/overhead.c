/* SPDX-License-Identifier: MIT */
/* Keeps the earlier readings from which the daemon's own rates are taken. */
#include "daemon/monitor/overhead.h"

#include "lib/util/clock.h"

/* Long enough to even out scrapes and the detector's evaluations. */
#define CPU_WINDOW_NS (60 * NS_PER_S)

static double rate_since(struct overhead_reading before, struct overhead_reading now)
{
	return (double)(now.total - before.total) / (double)(now.at_ns - before.at_ns);
}

static struct overhead_reading read_cpu_time(void)
{
	return (struct overhead_reading){ monotonic_ns(), clock_ns(CLOCK_PROCESS_CPUTIME_ID) };
}

void overhead_update(struct overhead *overhead, uint64_t charges)
{
	struct overhead_reading now = { monotonic_ns(), charges };

	overhead->has_rates = overhead->charges.at_ns != 0;
	if (overhead->has_rates)
		overhead->charges_per_second = rate_since(overhead->charges, now) * NS_PER_S;
	else
		overhead->older_cpu = overhead->newer_cpu = read_cpu_time();
	overhead->charges = now;

	if (saturating_sub(now.at_ns, overhead->newer_cpu.at_ns) >= CPU_WINDOW_NS)
		overhead->older_cpu = TAKE(overhead->newer_cpu, read_cpu_time());
}

double overhead_cpus(const struct overhead *overhead)
{
	return rate_since(overhead->older_cpu, read_cpu_time());
}
