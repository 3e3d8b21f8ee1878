/* SPDX-License-Identifier: MIT */
/* Compares what a profile needs with the process's effective capabilities. */
#include "lib/profiler/capabilities.h"

#include <fcntl.h>
#include <sys/capability.h>

#include "lib/util/file.h"

static const struct {
	cap_value_t value;
	const char *name;
} capabilities[] = {
	{ CAP_PERFMON, "CAP_PERFMON" },	      { CAP_SYS_ADMIN, "CAP_SYS_ADMIN" },
	{ CAP_SYS_PTRACE, "CAP_SYS_PTRACE" }, { CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH" },
	{ CAP_SYSLOG, "CAP_SYSLOG" },
};

uint64_t capabilities_missing(uint64_t wanted)
{
	cap_t held = cap_get_proc();
	long level;

	/* Level 3 comes from a patch in Debian and Android, which ignores CAP_PERFMON. */
	if ((wanted & BIT(CAP_PERFMON)) &&
	    file_read_long(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &level) == 0 &&
	    level > 2)
		wanted = (wanted & ~BIT(CAP_PERFMON)) | BIT(CAP_SYS_ADMIN);

	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
		cap_flag_value_t flag;

		if (cap_get_flag(held, capabilities[i].value, CAP_EFFECTIVE, &flag) == 0 && flag)
			wanted &= ~BIT(capabilities[i].value);
	}
	cap_free(held);
	return wanted;
}

struct problem capabilities_remedy(uint64_t missing)
{
	const char *separator = "";
	struct problem remedy;

	problem_format(&remedy, "%sadd ", geteuid() == 0 ? "" : "run as root, or ");
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
		if (!(missing & BIT(capabilities[i].value)))
			continue;
		problem_format(&remedy, "%s%s%s", remedy.text, separator, capabilities[i].name);
		missing &= ~BIT(capabilities[i].value);
		separator = missing & (missing - 1) ? ", " : " and ";
	}
	return remedy;
}
