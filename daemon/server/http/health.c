/* SPDX-License-Identifier: MIT */
#include "daemon/server/http/health.h"

#include "lib/util/clock.h"
#include "lib/util/parse.h"

/* One tick that fails or is late is no reason to have the daemon restarted. */
#define GRACE_TICKS 3
#define GRACE_NS (2 * NS_PER_S)

bool health_is_good(const Cgperf__V1__Status *status, uint64_t now_ns, struct problem *why)
{
	uint64_t age_ns = status->uptime_ns;

	/* A host often sets its clock just after it has started its services. */
	if (status->has_last_success_ns)
		age_ns = min_u64(age_ns, saturating_sub(now_ns, status->last_success_ns));
	if (age_ns <= GRACE_TICKS * status->interval_ns + GRACE_NS)
		return true;

	problem_format(why, "no tick has read every CPU for %s; %ju of %ju have failed",
		       format_duration(age_ns).text, (uintmax_t)status->failed_ticks,
		       (uintmax_t)status->ticks);
	return false;
}
