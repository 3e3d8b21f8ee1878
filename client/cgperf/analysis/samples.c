/* SPDX-License-Identifier: MIT */
#include "client/cgperf/analysis/samples.h"

#include "client/cgperf/recording/siphash.h"

uint64_t sample_key(const char *id)
{
	static const struct siphash_key key;

	return id ? siphash(&key, id, strlen(id)) : 0;
}

uint64_t snapshot_instant_ns(const Cgperf__V1__Snapshot *snapshot)
{
	return snapshot->has_monotonic_ns ? snapshot->monotonic_ns : snapshot->time_ns;
}

const Cgperf__V1__Counter *counter_named(const Cgperf__V1__Container *container, const char *event)
{
	for (size_t i = 0; i < container->n_counters; i++) {
		const Cgperf__V1__Counter *counter = container->counters[i];

		if (counter->has_total && counter->event && strcasecmp(counter->event, event) == 0)
			return counter;
	}
	return NULL;
}

static uint64_t total_of(const Cgperf__V1__Container *container, const char *event)
{
	const Cgperf__V1__Counter *counter = counter_named(container, event);

	return counter ? counter->total : SAMPLE_ABSENT;
}

int samples_write(FILE *file, const Cgperf__V1__Snapshot *snapshot, const char *cost,
		  const char *work)
{
	for (size_t i = 0; i <= snapshot->n_containers; i++) {
		bool is_host = i == snapshot->n_containers;
		const Cgperf__V1__Container *container =
			is_host ? snapshot->host : snapshot->containers[i];
		const Cgperf__V1__Usage *usage;
		struct sample sample;

		if (!container || (!is_host && !container->id))
			continue;
		usage = container->usage;
		sample = (struct sample){
			.key = sample_key(is_host ? NULL : container->id),
			.time_ns = snapshot->has_time_ns ? snapshot->time_ns : snapshot->monotonic_ns,
			.instant_ns = snapshot_instant_ns(snapshot),
			.since_ns = container->since_ns,
			.totals = {
				[TOTAL_COST] = total_of(container, cost),
				[TOTAL_WORK] = total_of(container, work),
				[TOTAL_CPU_NS] = usage && usage->has_cpu_ns ? usage->cpu_ns : SAMPLE_ABSENT,
				[TOTAL_WAIT_NS] = usage && usage->has_cpu_wait_ns ? usage->cpu_wait_ns : SAMPLE_ABSENT,
			},
		};
		if (fwrite(&sample, sizeof(sample), 1, file) != 1)
			return last_error();
	}
	return 0;
}
