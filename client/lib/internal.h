/* SPDX-License-Identifier: MIT */
#pragma once

#include "cgperf.h"
#include "common/strv.h"
#include "proto/schema.h"

struct cgperf_query {
	Cgperf__V1__SnapshotRequest request; /* points into the rest */
	struct strv selectors;
	Cgperf__V1__SnapshotRequest__Field fields[32];
};

/* A record is a protobuf-c message under another name. */
static inline const struct cgperf_record *record_of(const ProtobufCMessage *message)
{
	return (const struct cgperf_record *)message;
}
