/* SPDX-License-Identifier: MIT */
#include "proto/mesos.h"

int mesos_json(const Cgperf__V1__Snapshot *snapshot, char **ret)
{
	return -ENOSYS;
}

int mesos_protobuf(const Cgperf__V1__Snapshot *snapshot, void **ret, size_t *ret_size)
{
	return -ENOSYS;
}
