/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/* A snapshot in the shapes of Mesos. The caller frees the result. Each returns 0 or -ENOMEM. */

/* As the agent's /monitor/statistics, with each container's id. One line, with no newline. */
MUST_CHECK int mesos_json(const Cgperf__V1__Snapshot *snapshot, char **ret);

/* One mesos.v1.agent.Response.GetContainers.Container for each container, after its length. */
MUST_CHECK int mesos_protobuf(const Cgperf__V1__Snapshot *snapshot, void **ret, size_t *ret_size);

/*
 * Writes the text of mesos_json() one container a call; *next starts at 0. Returns 1 after the
 * last piece, 0 before it, or -ENOMEM. The caller checks the stream for errors.
 */
MUST_CHECK int mesos_write_json(const Cgperf__V1__Snapshot *snapshot, size_t *next, FILE *out);
