/* SPDX-License-Identifier: MIT */
/* Finds out which capabilities counting needs on this kernel, and drops the rest. */
#include "daemon/service.h"

#include <sys/capability.h>
#include <sys/prctl.h>

DEFINE_CLEANUP(cap_t, cap_free)

/* These are tried in order, so that where either of two would do, the weaker one stays. */
static const struct {
	cap_value_t value;
	bool always;
} wanted[] = {
	{ CAP_DAC_READ_SEARCH, true }, /* a tenant can make its cgroups unreadable */
	{ CAP_PERFMON, true },	       /* for new containers, and CPUs that come online */
	{ CAP_SYS_ADMIN },	       /* in its place, as under perf_event_paranoid=3 */
	{ CAP_BPF },		       /* to use the maps, before Linux 5.19 */
};

static bool has(cap_t caps, cap_value_t value)
{
	cap_flag_value_t flag = CAP_CLEAR;

	cap_get_flag(caps, value, CAP_PERMITTED, &flag);
	return flag == CAP_SET;
}

static void grant(cap_t caps, cap_value_t value, bool on)
{
	cap_set_flag(caps, CAP_PERMITTED, 1, &value, on ? CAP_SET : CAP_CLEAR);
	cap_set_flag(caps, CAP_EFFECTIVE, 1, &value, on ? CAP_SET : CAP_CLEAR);
}

/* Removes the optional capabilities that make no difference. caps has the process's set. */
static int drop_unneeded(cap_t caps, struct monitor *monitor)
{
	bool works_with_all = monitor_has_access(monitor);

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		if (wanted[i].always || !has(caps, wanted[i].value))
			continue;

		cap_set_flag(caps, CAP_EFFECTIVE, 1, &wanted[i].value, CAP_CLEAR);
		if (cap_set_proc(caps) < 0)
			return last_error();
		grant(caps, wanted[i].value, works_with_all && !monitor_has_access(monitor));
	}
	return 0;
}

/* This needs CAP_SETPCAP. The unit does not grant that, but systemd narrows the set itself. */
static int narrow_bounding_set(cap_t kept)
{
	for (cap_value_t value = 0; has(kept, CAP_SETPCAP) && cap_get_bound(value) >= 0; value++)
		if ((value == CAP_SETPCAP || !has(kept, value)) && cap_drop_bound(value) < 0)
			return last_error();
	return 0;
}

int service_drop_privileges(struct monitor *monitor)
{
	CLEANUP(cap_freep) cap_t held = cap_get_proc();
	CLEANUP(cap_freep) cap_t kept = cap_init();
	int r;

	if (!held || !kept)
		return last_error();
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		grant(kept, wanted[i].value, has(held, wanted[i].value));
	grant(kept, CAP_SETPCAP, has(held, CAP_SETPCAP));

	/* This also empties the inheritable set, and with it the ambient one. */
	if (cap_set_proc(kept) < 0)
		return last_error();
	r = drop_unneeded(kept, monitor) ?: narrow_bounding_set(kept);
	if (r < 0)
		return r;

	/* PR_SET_NO_NEW_PRIVS keeps root from regaining any capability through exec(). */
	grant(kept, CAP_SETPCAP, false);
	if (cap_set_proc(kept) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return last_error();
	return 0;
}
