/* SPDX-License-Identifier: MIT */
#pragma once

#include "cgperf.h"
#include "lib/util/util.h"
#include "proto/schema.h"

/* Copies a snapshot into a reply, as if the daemon had sent it. Returns 0 or a negative errno. */
MUST_CHECK int reply_from_snapshot(Cgperf__V1__Snapshot *snapshot, struct cgperf_reply **ret);
