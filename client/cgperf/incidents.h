/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"
#include "proto/schema.h"

/* As a line of JSON, or as a sentence after its local time and state. Returns an exit status. */
MUST_CHECK int incident_print(const Cgperf__V1__Incident *incident, bool json);
