/* SPDX-License-Identifier: MIT */
/* What top says of incidents. */
#pragma once

#include "client/cgperf/common/text_layout.h"
#include "client/cgperf/top/model.h"
#include "lib/detector/incident_log.h"

/* The open ones, accusations first, until the sheet has more than so many lines. */
void incident_list_write_open(struct text_layout *layout, const struct incident_log *incident_log,
			      size_t most_lines);

/* The open ones and then the recent ones, the latest first, each after its time. */
void incident_list_write_all(struct text_layout *layout, const struct incident_log *incident_log);

/* Gives each row its role, and each group its members'. Returns 0 or -ENOMEM. */
MUST_CHECK int incidents_cast(const struct incident_log *incident_log, struct model *model);
