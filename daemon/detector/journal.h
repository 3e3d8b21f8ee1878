/* SPDX-License-Identifier: MIT */
#pragma once

#include "proto/schema.h"

/* Logs one word on an incident as a sentence, with fields for the journal. */
void journal_incident(const Cgperf__V1__Incident *incident);
