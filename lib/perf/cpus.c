/* SPDX-License-Identifier: MIT */
/* Reads lists of CPUs and the cores' PMUs from sysfs, and their model and time from /proc. */
#include "lib/perf/cpus.h"

#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/file.h"
#include "lib/util/parse.h"

int cpu_mask_next(const struct cpu_mask *mask, int from)
{
	for (; from < MAX_CPUS; from = (from / 64 + 1) * 64) {
		uint64_t rest = mask->bits[from / 64] >> (from % 64);

		if (rest)
			return from + __builtin_ctzll(rest);
	}
	return -1;
}

int cpu_mask_parse(const char *text, struct cpu_mask *ret)
{
	struct cpu_mask mask = {};

	while (*(text += strspn(text, ", \t\n"))) {
		uint64_t first = 0, last;
		int r = parse_digits(&text, &first);

		last = first;
		if (r == 0 && *text == '-') {
			text++;
			r = parse_digits(&text, &last);
		}
		if (r < 0 || first > last)
			return r ?: -EINVAL;
		if (last >= MAX_CPUS)
			return -ERANGE;
		for (uint64_t cpu = first; cpu <= last; cpu++)
			cpu_mask_add(&mask, (int)cpu);
	}
	*ret = mask;
	return 0;
}

char *cpu_mask_format(const struct cpu_mask *mask)
{
	char text[MAX_CPUS * sizeof("8191")], *end = text;

	for (int first = cpu_mask_next(mask, 0), last; first >= 0;
	     first = cpu_mask_next(mask, last + 1)) {
		for (last = first; last + 1 < MAX_CPUS && cpu_mask_has(mask, last + 1);)
			last++;
		end += sprintf(end, last > first ? "%d-%d," : "%d,", first, last);
	}
	end[end > text ? -1 : 0] = '\0';
	return xstrdup(text);
}

static int read_mask(int dir_fd, const char *name, struct cpu_mask *ret)
{
	CLEANUP(file_text_done) struct file_text file = {};
	int r = file_read_attribute(dir_fd, name, &file);

	return r < 0 ? r : cpu_mask_parse(file.text, ret);
}

int cpu_mask_reread(const char *which, int *fd, struct cpu_mask *ret)
{
	CLEANUP(file_text_done) struct file_text file = {};
	char path[64];
	int r;

	if (*fd < 0) {
		snprintf(path, sizeof(path), "/sys/devices/system/cpu/%s", which);
		*fd = open(path, O_RDONLY | O_CLOEXEC);
	}
	r = *fd < 0 ? last_error() : file_reread_attribute(*fd, &file);
	return r < 0 ? r : cpu_mask_parse(file.text, ret);
}

int cpu_mask_read(const char *which, struct cpu_mask *ret)
{
	CLEANUP(closep) int fd = -1;

	return cpu_mask_reread(which, &fd, ret);
}

/* A core's PMU has a file "cpus", whereas that of a whole socket has "cpumask". */
static bool read_core_pmu(int folder_fd, const char *name, struct cpu_pmu *ret)
{
	CLEANUP(closep) int fd = openat(folder_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	long type;

	if (fd < 0 || read_mask(fd, "cpus", &ret->cpus) < 0 ||
	    file_read_long(fd, "type", &type) < 0)
		return false;
	ret->type = type;
	return true;
}

static bool kvm_mediates(const char *folder, const char *module)
{
	CLEANUP(file_text_done) struct file_text value = {};
	CLEANUP(freep)
	char *path =
		xasprintf("%s/../../../module/%s/parameters/enable_mediated_pmu", folder, module);

	return file_read_attribute(AT_FDCWD, path, &value) == 0 && value.text[0] == 'Y';
}

void cpu_pmus_read(const char *folder, struct cpu_pmus *ret)
{
	CLEANUP(closedirp) DIR *dir = opendir(folder);
	struct dirent *entry;
	long watchdog;

	ret->n = 0;
	while (dir && ret->n < CPU_MAX_PMUS && (entry = readdir(dir)))
		if (entry->d_name[0] != '.')
			ret->n += read_core_pmu(dirfd(dir), entry->d_name, &ret->items[ret->n]);

	/* x86 calls its PMU "cpu" where there is one kind, and lists no CPUs for it. */
	ret->any = ret->n > 0 || (dir && faccessat(dirfd(dir), "cpu", F_OK, 0) == 0);
	ret->mediated = kvm_mediates(folder, "kvm_intel") || kvm_mediates(folder, "kvm_amd");
	ret->has_watchdog =
		file_read_long(AT_FDCWD, "/proc/sys/kernel/nmi_watchdog", &watchdog) == 0 &&
		watchdog;
}

struct cpu_busy cpu_busy_read(const char *path, const struct cpu_mask *cpus)
{
	enum {
		CPU,
		USER,
		NICE,
		SYSTEM,
		IDLE,
		IOWAIT,
		IRQ,
		SOFTIRQ,
		STEAL,
		GUEST,
		GUEST_NICE,
		N
	};
	uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	CLEANUP(file_text_done) struct file_text file = {};
	struct cpu_busy busy = {};

	if (file_read(AT_FDCWD, path, &file) < 0)
		return busy;
	for (const char *line = file.text; line && skip_prefix(line, "cpu");
	     line = next_line(line)) {
		const char *cursor = line + strlen("cpu");
		uint64_t ticks[N] = {};
		int n = 0;

		while (n < N && parse_digits(&cursor, &ticks[n]) == 0) {
			cursor += strspn(cursor, " ");
			n++;
		}
		if (n == 0 || ticks[CPU] >= MAX_CPUS || !cpu_mask_has(cpus, (int)ticks[CPU]))
			continue;
		busy.user_ns += tick_ns * saturating_sub(ticks[USER] + ticks[NICE],
							 ticks[GUEST] + ticks[GUEST_NICE]);
		busy.kernel_ns += tick_ns * (ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ]);
	}
	return busy;
}

/* Finds "key\t: value", and returns the value's length. */
static int cpuinfo_value(const char *cpuinfo, const char *key, const char **ret)
{
	for (const char *line = cpuinfo; line; line = next_line(line)) {
		const char *rest = skip_prefix(line, key);

		if (rest && (rest = skip_prefix(rest + strspn(rest, " \t"), ": "))) {
			*ret = rest;
			return (int)strcspn(rest, "\n");
		}
	}
	return 0;
}

int cpu_model_parse(const char *cpuinfo, char **ret)
{
	const char *name, *part;
	int length, part_length;

	/* Arm has no model name, or one that all its CPUs share. */
	if ((length = cpuinfo_value(cpuinfo, "CPU implementer", &name)) > 0 &&
	    (part_length = cpuinfo_value(cpuinfo, "CPU part", &part)) > 0)
		*ret = xasprintf("arm %.*s:%.*s", length, name, part_length, part);
	else if ((length = cpuinfo_value(cpuinfo, "model name", &name)) > 0 ||
		 (length = cpuinfo_value(cpuinfo, "cpu", &name)) > 0)
		*ret = xstrndup(name, length);
	else
		return -ENODATA;
	return 0;
}

static bool cpuinfo_number(const char *cpuinfo, const char *key, unsigned long *ret)
{
	const char *value;

	if (cpuinfo_value(cpuinfo, key, &value) == 0)
		return false;
	*ret = strtoul(value, NULL, 0);
	return true;
}

int cpu_id_parse(const char *cpuinfo, char **ret)
{
	unsigned long family, model;
	const char *vendor;
	int length = cpuinfo_value(cpuinfo, "vendor_id", &vendor);

	if (length > 0 && cpuinfo_number(cpuinfo, "cpu family", &family) &&
	    cpuinfo_number(cpuinfo, "model", &model))
		*ret = xasprintf("%.*s-%lX-%02lX", length, vendor, family, model);
	else if (cpuinfo_number(cpuinfo, "CPU implementer", &family) &&
		 cpuinfo_number(cpuinfo, "CPU part", &model))
		*ret = xasprintf("Arm-%lX-%02lX", family, model);
	else
		return -ENODATA;
	return 0;
}
