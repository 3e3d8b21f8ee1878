/* SPDX-License-Identifier: MIT */
/* Writes incidents to the log. Only an open one that names a suspect is a warning. */
#pragma once

#include "proto/schema.h"

void journal_incident(const Cgperf__V1__Incident *incident);
