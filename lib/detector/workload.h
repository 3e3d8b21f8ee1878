/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/detector/cusum.h"
#include "lib/detector/series.h"

#define MAX_SUSPECTS 4

/* What an incident calls a container by. Owns its strings, of which all but id may be NULL. */
struct identity {
	char *id, *name, *job, *cgroup, *parent;
	uint64_t cgroup_id;
};

/* Makes one the same as another, whose strings are copied. Returns 0 or -ENOMEM. */
MUST_CHECK int identity_assign(struct identity *identity, const struct identity *from);
void identity_done(struct identity *identity);

/* One kind of harm to one container. */
struct watch {
	struct gauge gauge;
	struct incident *incident; /* NULL unless one is open */
	uint64_t measured_ns;	   /* the end of its latest trusted window */
	uint64_t inquired_ns;
	uint64_t explained_ns; /* harm up to here has been put down to somebody */

	/* Its own activity of the kind that does this harm to others. */
	float peak;
	uint64_t debut_ns; /* when that last rose far above its peak */
};

/* All that is kept of a container that has been busy lately. */
struct dossier {
	struct identity identity;
	struct member *member; /* NULL once it has exited */
	uint32_t tenant; /* the same for all that one tenant has made; 0 if the host made it */
	struct dossier *prev, *next;
	struct dossier *prev_awake, *next_awake; /* prev_awake is NULL while it is not awake */
	uint64_t busy_ns, ran_ns;
	uint64_t throttled_ns;
	uint64_t started_ns;  /* the end of its first window, after its latest start when well */
	struct vitals vitals; /* of the window that ended at ran_ns */
	float misses_per_cpu; /* when they were last counted, or NAN */
	struct watch watches[N_HARMS];
	struct track track;
};

static inline bool dossier_has_incident(const struct dossier *dossier)
{
	return dossier->watches[HARM_EFFICIENCY].incident || dossier->watches[HARM_WAIT].incident;
}
