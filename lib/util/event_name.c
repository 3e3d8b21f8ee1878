/* SPDX-License-Identifier: MIT */
/* Reduces libpfm4's spellings of each generic event to one. */
#include "lib/util/event_name.h"

#include <ctype.h>

#include "lib/util/util.h"

static const char *const aliases[][2] = {
	{ "cpu_cycles", "cycles" },
	{ "ref_cpu_cycles", "ref_cycles" },
	{ "idle_cycles_frontend", "stalled_cycles_frontend" },
	{ "idle_cycles_backend", "stalled_cycles_backend" },
	{ "branch_instructions", "branches" },
	{ "faults", "page_faults" },
	{ "page_faults_min", "minor_faults" },
	{ "page_faults_maj", "major_faults" },
	{ "cs", "context_switches" },
	{ "migrations", "cpu_migrations" },
};

struct event_name event_name_take(const char **cursor)
{
	size_t pmu_length = strncasecmp(*cursor, "perf::", strlen("perf::")) ? 0 : strlen("perf::");
	const char *text = *cursor + pmu_length, *name;
	size_t length = strcspn(text, ":./");
	struct event_name lower = {}, result;

	*cursor = text + length;
	/* The modifier "u=1" means "u". */
	if (length > 2 && skip_prefix(*cursor - 2, "=1"))
		length -= 2;
	for (size_t i = 0; i < min_u64(length, sizeof(lower.text) - 1); i++)
		lower.text[i] = text[i] == '-' ? '_' : tolower((unsigned char)text[i]);

	name = skip_prefix(lower.text, "perf_count_hw_") ?: lower.text;
	name = skip_prefix(name, "perf_count_sw_") ?: name;
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (streq(name, aliases[i][0]))
			name = aliases[i][1];
	memcpy(result.text, name, strlen(name) + 1);
	return result;
}
