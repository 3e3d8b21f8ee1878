/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/processes.h"

int processes_new(const uint32_t *pids, size_t n_pids, usage_fields fields, bool wants_counters,
		  struct processes **ret)
{
	return -ENOSYS;
}

void processes_free(struct processes *processes)
{
}

int processes_work(struct processes *processes, const struct deriver *deriver, uint64_t deadline_ns,
		   Cgperf__V1__Snapshot *snapshot)
{
	return -ENOSYS;
}
