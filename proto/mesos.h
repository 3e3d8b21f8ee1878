/* SPDX-License-Identifier: MIT */
/* Renders a snapshot as Apache Mesos's statistics; see docs/mesos.md. */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/*
 * Renders the JSON of the agent's /monitor/statistics, with each container's id, on one line
 * without a newline. The caller frees it. Returns 0 or -ENOMEM.
 */
MUST_CHECK int mesos_json(const Cgperf__V1__Snapshot *snapshot, char **ret);

/*
 * Packs a mesos.v1.agent.Response.GetContainers.Container for each container, each after its
 * length. The caller frees the bytes. Returns 0 or -ENOMEM.
 */
MUST_CHECK int mesos_protobuf(const Cgperf__V1__Snapshot *snapshot, void **ret, size_t *ret_size);

/*
 * Writes the text of mesos_json() one container at a time; *next starts at 0. Returns 1 after the
 * last piece, 0 before it, or -ENOMEM. The caller checks the stream for errors.
 */
MUST_CHECK int mesos_write_json(const Cgperf__V1__Snapshot *snapshot, size_t *next, FILE *out);
