/* SPDX-License-Identifier: MIT */
/* What top says of incidents. */
#pragma once

#include "client/cgperf/top/model.h"
#include "client/cgperf/top/sheet.h"
#include "lib/detector/incident_log.h"

/* The open ones, accusations first, until the sheet has more than so many lines. */
void incidents_write_open(struct sheet *sheet, const struct incident_log *incident_log,
			  size_t most_lines);

/* The open ones and then the recent ones, the latest first, each after its time. */
void incidents_write_all(struct sheet *sheet, const struct incident_log *incident_log);

/* Gives each row its role, and each group its members'. Returns 0 or -ENOMEM. */
MUST_CHECK int incidents_cast(const struct incident_log *incident_log, struct model *model);
