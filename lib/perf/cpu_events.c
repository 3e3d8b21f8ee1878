/* SPDX-License-Identifier: MIT */
/*
 * The table of CPU models. Its codes and ids are those of tools/perf/pmu-events in Linux. With
 * cycles, instructions and the NMI watchdog, each model's events fit its counters.
 */
#include "lib/perf/cpu_events.h"

#include <regex.h>

#include "lib/perf/cpus.h"
#include "lib/perf/event_sysfs.h"
#include "lib/util/file.h"

/* clang-format off */
#define INTEL_CACHE "requests that reach L3", "requests that miss L3", .generic_is_last_level = true
#define INTEL_STALLS(code) .stalls = { code, "cycles stalled on a load that missed L3" }

#define ZEN_GENERIC "requests that reach L2", "misses of L2, even those that hit L3"
#define ZEN_FILLS \
	{ 0x5e44, "fills of L1D from beyond L2" }, \
	{ 0x4844, "fills of L1D from memory, past L3" }
#define ZEN_STALLS .stalls = { 0xa2d6, "cycles in which retirement waits for any load" }

#define NEOVERSE_CACHE \
	"accesses to L1D", "misses of L1D, even those that hit L2 or L3", \
	{ 0x36, "reads that reach the last level", "ll_cache_rd" }, \
	{ 0x37, "reads that miss the last level", "ll_cache_miss_rd" }
#define NEOVERSE_STALLS \
	.stalls = { 0x4005, "cycles stalled on a miss of the core's caches", "stall_backend_mem" }
/* clang-format on */

/* The first row that fits is taken. */
static const struct cpu_events models[] = {
	{ "Intel Skylake-SP or Cascade Lake", "GenuineIntel-6-55", INTEL_CACHE,
	  INTEL_STALLS(0x60006a3) },
	{ "Intel Ice Lake-SP", "GenuineIntel-6-6[AC]", INTEL_CACHE, INTEL_STALLS(0x60006a3) },
	{ "Intel Sapphire Rapids", "GenuineIntel-6-8F", INTEL_CACHE, INTEL_STALLS(0x9000947) },
	{ "Intel Emerald Rapids", "GenuineIntel-6-CF", INTEL_CACHE, INTEL_STALLS(0x9000947) },
	{ "Intel Granite Rapids", "GenuineIntel-6-A[DE]", INTEL_CACHE, INTEL_STALLS(0x9000947) },

	{ "AMD Zen 2",
	  "AuthenticAMD-17-[3-9A-F].",
	  ZEN_GENERIC,
	  { 0x5a43, "demand fills of L1D from beyond L2" },
	  { 0x4843, "demand fills of L1D from memory, past L3" } },
	{ "AMD Zen 3", "AuthenticAMD-19-[0245].", ZEN_GENERIC, ZEN_FILLS },
	{ "AMD Zen 4", "AuthenticAMD-19-..", ZEN_GENERIC, ZEN_FILLS, ZEN_STALLS },
	{ "AMD Zen 5", "AuthenticAMD-1A-[012467].", ZEN_GENERIC, ZEN_FILLS, ZEN_STALLS },

	{ "Arm Neoverse N1", "Arm-41-D0C", NEOVERSE_CACHE,
	  .stalls = { 0x24, "cycles stalled in the back end, for any reason", "stall_backend" } },
	{ "Arm Neoverse V1", "Arm-41-D40", NEOVERSE_CACHE, NEOVERSE_STALLS },
	{ "Arm Neoverse N2", "Arm-41-D49", NEOVERSE_CACHE, NEOVERSE_STALLS },
	{ "Arm Neoverse V2", "Arm-41-D4F", NEOVERSE_CACHE, NEOVERSE_STALLS },
};

static const struct cpu_events unknown = {
	.generic_references = "references to a cache of unknown level",
	.generic_misses = "misses of a cache of unknown level",
};

static const struct cpu_events *find_model(const char *root)
{
	CLEANUP(freep) char *path = xasprintf("%s/proc/cpuinfo", root), *id = NULL;
	CLEANUP(file_text_done) struct file_text cpuinfo = {};

	if (file_read(AT_FDCWD, path, &cpuinfo) < 0 || cpu_id_parse(cpuinfo.text, &id) < 0)
		return &unknown;

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		CLEANUP(freep) char *whole = xasprintf("^%s$", models[i].ids);
		regex_t regex;
		bool fits;

		if (regcomp(&regex, whole, REG_NOSUB) != 0)
			alloc_fail();
		fits = regexec(&regex, id, 0, NULL, 0) == 0;
		regfree(&regex);
		if (fits)
			return &models[i];
	}
	return &unknown;
}

static bool is_offered(const char *root, const struct cpu_event *event)
{
	struct event_sysfs_pmu pmu;

	return !event->alias || event_sysfs_find_pmu(root, "armv*", event->alias, &pmu);
}

struct cpu_events cpu_events_find(const char *root)
{
	CLEANUP(freep) char *folder = xasprintf("%s" CPU_PMUS_FOLDER, root);
	struct cpu_events events;
	struct cpu_pmus pmus;

	cpu_pmus_read(folder, &pmus);
	events = pmus.n > 1 ? unknown : *find_model(root);

	/* Firmware or a hypervisor may hide these. Their ratio needs both to be of one level. */
	if (!is_offered(root, &events.references) || !is_offered(root, &events.misses))
		events.references = events.misses = (struct cpu_event){};
	if (!is_offered(root, &events.stalls))
		events.stalls = (struct cpu_event){};
	return events;
}
