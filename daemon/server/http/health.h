/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/problem.h"
#include "proto/schema.h"

/* Whether a tick has lately read every CPU, as of the wall clock's now_ns. If not, sets why. */
bool health_is_good(const Cgperf__V1__Status *status, uint64_t now_ns, struct problem *why);
