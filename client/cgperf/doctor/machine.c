/* SPDX-License-Identifier: MIT */
/* Describes the CPU, the hypervisor and the kernel, from /proc, /sys and CPUID. */
#include "client/cgperf/doctor/machine.h"

#include <sys/utsname.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "client/cgperf/common/human.h"
#include "lib/perf/cpus.h"
#include "lib/util/alloc.h"
#include "lib/util/file.h"

#define CPU_FOLDER "/sys/devices/system/cpu"
#define MAX_CACHE_LEVEL 4

#define CPUID_IS_GUEST BIT(31)
#define CPUID_HYPERVISOR_LEAF 0x40000000

/* A file whose first line is worth showing, after a name. */
struct fact {
	const char *name, *path;
};

/* Adds an item to a list that is separated by commas, and that starts out as NULL. */
static void add_item(char **list, const char *name, const char *value, size_t length)
{
	CLEANUP(freep) char *before = *list;

	*list = xasprintf("%s%s%s%s%.*s", before ?: "", before ? ", " : "", name, *name ? " " : "",
			  (int)length, value);
}

static void add_facts(char **list, const struct fact *facts, size_t n)
{
	CLEANUP(file_text_done) struct file_text file = {};

	for (size_t i = 0; i < n; i++)
		if (file_read(AT_FDCWD, facts[i].path, &file) == 0 && strcspn(file.text, "\n") > 0)
			add_item(list, facts[i].name, file.text, strcspn(file.text, "\n"));
}

char *machine_cpu(int cpu)
{
	static const char *const keys[] = { "model name",      "vendor_id", "cpu family",
					    "model",	       "stepping",  "microcode",
					    "CPU implementer", "CPU part",  "CPU variant",
					    "CPU revision",    "cpu" };
	static const struct fact smt = { "SMT", CPU_FOLDER "/smt/control" };
	CLEANUP(file_text_done) struct file_text file = {};
	char *rest = file_read(AT_FDCWD, "/proc/cpuinfo", &file) == 0 ? file.text : NULL;
	char *list = NULL;
	long present = -1;

	for (char *line; (line = strsep(&rest, "\n"));) {
		const char *key = strsep(&line, "\t"), *value = line ? strstr(line, ": ") : NULL;

		if (value && streq(key, "processor"))
			present = strtol(value + 2, NULL, 10);
		for (size_t i = 0; value && present == cpu && i < ARRAY_SIZE(keys); i++)
			if (streq(key, keys[i]))
				add_item(&list, key, value + 2, strlen(value + 2));
	}
	add_facts(&list, &smt, 1);
	return list ?: xstrdup("unknown");
}

size_t machine_cache_bytes(int cpu, int level)
{
	CLEANUP(file_text_done) struct file_text file = {};

	for (int index = 0;; index++) {
		CLEANUP(freep)
		char *path = xasprintf(CPU_FOLDER "/cpu%d/cache/index%d", cpu, index);
		CLEANUP(closep) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		long found;

		if (fd < 0 || file_read_long(fd, "level", &found) < 0)
			return 0;
		/* The kernel lists data before instructions, and gives sizes in KiB. */
		if (found == level && file_read(fd, "size", &file) == 0)
			return strtoul(file.text, NULL, 10) << 10;
	}
}

char *machine_caches(int cpu)
{
	char *list = NULL;

	for (int level = 1; level <= MAX_CACHE_LEVEL; level++) {
		size_t bytes = machine_cache_bytes(cpu, level);
		struct short_text size = human_bytes(bytes);
		char name[] = { 'L', (char)('0' + level), '\0' };

		if (bytes > 0)
			add_item(&list, name, size.text, strlen(size.text));
	}
	return list ?: xstrdup("unknown");
}

char *machine_pmus(void)
{
	static const struct fact model = { "which the kernel takes for",
					   CPU_PMUS_FOLDER "/cpu/caps/pmu_name" };
	CLEANUP(closedirp) DIR *dir = opendir(CPU_PMUS_FOLDER);
	char *list = NULL;

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		CLEANUP(freep) char *cpus = xasprintf("%s/cpus", entry->d_name);

		if (streq(entry->d_name, "cpu") || file_exists(dirfd(dir), cpus))
			add_item(&list, "", entry->d_name, strlen(entry->d_name));
	}
	add_facts(&list, &model, 1);
	return list ?: xstrdup("none");
}

/* Only x86 can ask. Elsewhere the firmware's name for the machine is the best hint. */
char *machine_hypervisor(void)
{
	static const struct fact facts[] = {
		{ "type", "/sys/hypervisor/type" },
		{ "vendor", "/sys/class/dmi/id/sys_vendor" },
		{ "product", "/sys/class/dmi/id/product_name" },
		{ "machine", "/sys/firmware/devicetree/base/compatible" },
	};
	char *list = NULL;

#ifdef __x86_64__
	unsigned eax, ebx, ecx, edx, name[3];

	__cpuid(1, eax, ebx, ecx, edx);
	__cpuid(CPUID_HYPERVISOR_LEAF, eax, name[0], name[1], name[2]);
	list = ecx & CPUID_IS_GUEST ? xstrndup((char *)name, sizeof(name)) : xstrdup("none");
#endif
	add_facts(&list, facts, ARRAY_SIZE(facts));
	return list ?: xstrdup("unknown");
}

char *machine_kernel(void)
{
	static const struct fact facts[] = {
		{ "perf_event_paranoid", "/proc/sys/kernel/perf_event_paranoid" },
		{ "nmi_watchdog", "/proc/sys/kernel/nmi_watchdog" },
		{ "lockdown", "/sys/kernel/security/lockdown" },
	};
	struct utsname names = {};
	char *list;

	uname(&names);
	list = xasprintf("%s %s %s %s", names.sysname, names.release, names.version, names.machine);
	add_facts(&list, facts, ARRAY_SIZE(facts));
	return list;
}
