/* SPDX-License-Identifier: MIT */
#include "daemon/privileges.h"

#include <sys/capability.h>
#include <sys/prctl.h>

DEFINE_CLEANUP(cap_t, cap_free)

/* In the order in which they are tried. */
static const struct {
	cap_value_t value;
	bool always;
} wanted[] = {
	{ CAP_DAC_READ_SEARCH, true }, /* a tenant can make its cgroups unreadable */
	{ CAP_PERFMON, true },	       /* for new containers, and CPUs that come online */
	{ CAP_SYS_ADMIN, false },      /* in its place, under perf_event_paranoid=3 */
	{ CAP_BPF, false },
};

static void set_flag(cap_t caps, cap_flag_t flag, cap_value_t value, bool on)
{
	cap_set_flag(caps, flag, 1, &value, on ? CAP_SET : CAP_CLEAR);
}

int privileges_drop(bool (*still_works)(void *context), void *context)
{
	CLEANUP(cap_freep) cap_t held = cap_get_proc();
	CLEANUP(cap_freep) cap_t kept = cap_init();

	if (!held || !kept)
		return last_error();

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		cap_flag_value_t have = CAP_CLEAR;

		cap_get_flag(held, wanted[i].value, CAP_PERMITTED, &have);
		set_flag(kept, CAP_PERMITTED, wanted[i].value, have);
		set_flag(kept, CAP_EFFECTIVE, wanted[i].value, have);
	}

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		cap_flag_value_t have = CAP_CLEAR;

		cap_get_flag(kept, wanted[i].value, CAP_PERMITTED, &have);
		if (wanted[i].always || !have)
			continue;

		set_flag(kept, CAP_EFFECTIVE, wanted[i].value, false);
		if (cap_set_proc(kept) < 0)
			return last_error();

		bool needed = !still_works(context);
		set_flag(kept, CAP_PERMITTED, wanted[i].value, needed);
		set_flag(kept, CAP_EFFECTIVE, wanted[i].value, needed);
	}

	/* This also empties the ambient set. The flag keeps root from regaining any. */
	if (cap_set_proc(kept) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return last_error();
	return 0;
}
