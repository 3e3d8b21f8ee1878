/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/util.h"
#include "proto/schema.h"

/* A snapshot in the shapes of Mesos. The caller frees the result. Each returns 0 or -ENOMEM. */

/* As the agent's /monitor/statistics, with each container's id. */
MUST_CHECK int mesos_json(const Cgperf__V1__Snapshot *snapshot, char **ret);

/* Length-delimited protobuf, with Mesos's field numbers. */
MUST_CHECK int mesos_protobuf(const Cgperf__V1__Snapshot *snapshot, void **ret, size_t *ret_size);
