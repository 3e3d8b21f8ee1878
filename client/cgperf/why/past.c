/* SPDX-License-Identifier: MIT */
/* Finds the window's end, and then its start, from which stalls are taken. */
#include "client/cgperf/why/past.h"

#include "client/cgperf/archive/selectors.h"

static const Cgperf__V1__Snapshot *select_from(const Cgperf__V1__Snapshot *all,
					       const char *selector, struct arena *arena)
{
	Cgperf__V1__SnapshotRequest request = CGPERF__V1__SNAPSHOT_REQUEST__INIT;

	request.selectors = (char **)&selector;
	request.n_selectors = selector != NULL;
	return selectors_apply(&request, all, arena);
}

int why_past_fetch(struct why_past *past, const char *socket, uint64_t at_ns, const char *selector,
		   struct report *report)
{
	int r;

	past->start.catalog = past->end.catalog = &past->catalog;
	r = catalog_init(&past->catalog, socket)		     ?:
		    moment_find(&past->end, at_ns, report->asked_ns) ?:
		    past_incidents_read(&past->stored, &past->catalog);
	if (catalog_report(&past->catalog, r))
		return EXIT_FAILURE;

	report->all = playback_snapshot(&past->end, &past->arena);
	report->snapshot = select_from(report->all, selector, &past->arena);
	past_incidents_replay(&past->stored, at_ns, &past->incidents);
	report->incidents = &past->incidents;
	report->earlier_is_stored = true;

	/* The window may reach back to where counting began, of which there is no snapshot. */
	if (past->end.window_start_ns &&
	    moment_find(&past->start, past->end.window_start_ns, report->asked_ns) == 0)
		report->earlier = report->all_earlier =
			playback_snapshot(&past->start, &past->arena);
	else
		report->all = NULL;
	return EXIT_SUCCESS;
}

void why_past_done(struct why_past *past)
{
	arena_done(&past->arena);
	incident_log_done(&past->incidents);
	past_incidents_done(&past->stored);
	playback_done(&past->start);
	playback_done(&past->end);
	catalog_done(&past->catalog);
}
