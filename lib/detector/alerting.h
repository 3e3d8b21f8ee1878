/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/incident.h"
#include "lib/detector/jobs.h"

/* What watches need besides their own container. */
struct court {
	struct scene scene;
	struct jobs jobs;
	const struct fleet *fleet; /* NULL unless it has norms for the measure */
	struct outlet outlet;
};

/*
 * Takes in the latest window, whether or not the container ran in it, and closes an incident that
 * is over. Returns 1 and the norm if the cause of harm is to be looked for, else 0, or -ENOMEM.
 */
MUST_CHECK int watch_update(struct court *court, struct dossier *dossier, enum harm harm,
			    struct norm *ret);

/* Opens or updates an incident, if the verdict calls for that. Returns 0 or -ENOMEM. */
MUST_CHECK int watch_conclude(struct court *court, struct dossier *dossier, enum harm harm,
			      const struct verdict *verdict);

/* Closes the open incident, if there is one. */
void watch_close(struct court *court, struct watch *watch);
