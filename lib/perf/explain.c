/* SPDX-License-Identifier: MIT */
/* Says why an event or a cgroup is not counted, and what to do about it. */
#include "lib/perf/explain.h"

#include "lib/util/file.h"

static const char *why_not_permitted(void)
{
	long level;

	/* Level 3 comes from a patch in Debian and Android, which ignores CAP_PERFMON. */
	if (file_read_long(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &level) == 0 &&
	    level > 2)
		return "not permitted; with kernel.perf_event_paranoid above 2, run as root or "
		       "with CAP_SYS_ADMIN";
	return "not permitted; run as root or with CAP_PERFMON, and let any seccomp filter "
	       "pass perf_event_open";
}

static const char *why_not_open(const struct counted_event *event,
				const struct engine_event_state *state)
{
	switch (state->error) {
	case -EACCES:
	case -EPERM:
		return why_not_permitted();
	case -ENOSYS:
		return "the kernel has no perf events; use one built with CONFIG_PERF_EVENTS";
	case -ECANCELED:
		return "the PMU is yielded to other programs; SIGUSR2 takes it back";
	case -ENOSPC:
		return "left out, since the PMU has too few counters for all events at once; "
		       "list it by name to let them take turns, or turn off kernel.nmi_watchdog";
	case -EAGAIN:
		return "open, but it has not counted anything yet";
	case -ENODATA:
		return "open, but it has never counted though the host was busy, so the hypervisor "
		       "probably filters it; choose an instance type with the whole PMU, or other "
		       "events";
	case -ENODEV:
	case -ENOENT:
	case -EOPNOTSUPP:
	case -EINVAL:
		if (state->no_pmu)
			return "this machine has no hardware counters (PMU); in a virtual machine, "
			       "turn on the virtual PMU or choose an instance type that has one";
		if (event->encoding.foreign && event->stands_for)
			return "no such event is known for this CPU; give its code, as in "
			       "cpu/event=...,name=memory-stalls/";
		if (event->encoding.foreign)
			return "belongs to another model of CPU; use a generic name, or the "
			       "cpu/.../ that \"perf list --details\" shows here";
		if (strcasestr(event->name, "topdown-") && !event->in_braces)
			return "counts only in a group that slots leads; write it as in "
			       "{slots,topdown-retiring}";
		return "not offered by this CPU or kernel; take it out of the setting events";
	default:
		return strerror(-state->error);
	}
}

const char *explain_event(const struct counted_event *event, const struct engine_event_state *state)
{
	if (state->error)
		return why_not_open(event, state);
	if (state->starved)
		return "open, but never given a hardware counter; the NMI watchdog "
		       "(kernel.nmi_watchdog) or another program's pinned events may hold them";
	if (state->partial)
		return "counted on only some kinds of core; a generic name counts on all";
	return NULL;
}

const char *explain_untracked(int error)
{
	switch (error) {
	case -EMFILE:
	case -ENFILE:
		return "the perf engine has run out of descriptors; raise LimitNOFILE= or "
		       "ulimit -n, count fewer events, or use the bpf engine";
	case -ENOSPC:
		return "the BPF map is full; narrow the settings root and match";
	case -ENOENT:
		return "the perf_event controller does not reach them; on cgroup v2, enable any "
		       "controller at the root: echo +pids > /sys/fs/cgroup/cgroup.subtree_control";
	case -EACCES:
	case -EPERM:
		return why_not_permitted();
	default:
		return strerror(-error);
	}
}
