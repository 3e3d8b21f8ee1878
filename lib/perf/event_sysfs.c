/* SPDX-License-Identifier: MIT */
/* Reads PMUs from sysfs, and tracepoints from tracefs. */
#include "lib/perf/event_sysfs.h"

#include <fnmatch.h>

#include "lib/perf/cpus.h"
#include "lib/util/file.h"

/* A core's PMU on Arm has some seventy aliases, which would hide the rest of a message. */
#define MAX_CHOICES 24

static const char *const tracefs_mounts[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };

/* Returns the entries of folder/below that fit a glob, in the order of their names. */
static struct strv list_folder(const char *folder, const char *below, const char *glob)
{
	CLEANUP(freep) char *path = xasprintf("%s/%s", folder, below);
	struct dirent **entries = NULL;
	struct strv names = {};
	int n = scandir(path, &entries, NULL, alphasort);

	for (int i = 0; i < n; i++) {
		const char *name = entries[i]->d_name;

		if (name[0] != '.' && fnmatch(glob, name, FNM_CASEFOLD) == 0)
			strv_add(&names, name);
		free(entries[i]);
	}
	free(entries);
	return names;
}

/* Returns the first line of a file in one of a PMU's folders, or NULL. */
static char *read_entry(const struct event_sysfs_pmu *pmu, const char *below, const char *name)
{
	CLEANUP(strv_done) struct strv found = list_folder(pmu->folder, below, name);
	CLEANUP(file_text_done) struct file_text file = {};
	CLEANUP(freep) char *path = NULL;

	if (!pmu->folder[0] || found.n != 1)
		return NULL;
	path = xasprintf("%s/%s/%s", pmu->folder, below, found.items[0]);
	if (file_read(AT_FDCWD, path, &file) < 0)
		return NULL;
	return xstrndup(file.text, strcspn(file.text, "\n"));
}

char *event_sysfs_alias(const struct event_sysfs_pmu *pmu, const char *alias)
{
	/* Files such as "energy-pkg.scale" only describe an alias. */
	return strchr(alias, '.') ? NULL : read_entry(pmu, "events", alias);
}

static bool read_pmu(const char *folder, const char *name, struct event_sysfs_pmu *ret)
{
	CLEANUP(closep) int fd = -1;
	struct cpu_pmus cores;
	long type;

	snprintf(ret->folder, sizeof(ret->folder), "%s/%s", folder, name);
	fd = open(ret->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || file_read_long(fd, "type", &type) < 0)
		return false;

	ret->type = type;
	if (streq(name, "cpu") || file_exists(fd, "cpus")) {
		cpu_pmus_read(folder, &cores);
		ret->kind = cores.n > 1 ? EVENT_SYSFS_CORE_KIND : EVENT_SYSFS_CORE;
	} else {
		ret->kind = file_exists(fd, "cpumask") ? EVENT_SYSFS_UNCORE : EVENT_SYSFS_OTHER;
	}
	return true;
}

bool event_sysfs_find_pmu(const char *root, const char *glob, const char *alias,
			  struct event_sysfs_pmu *ret)
{
	CLEANUP(freep) char *folder = xasprintf("%s" CPU_PMUS_FOLDER, root);
	CLEANUP(strv_done) struct strv names = list_folder(folder, "", glob);

	for (size_t i = 0; i < names.n; i++) {
		CLEANUP(freep) char *terms = NULL;
		struct event_sysfs_pmu pmu;

		if (read_pmu(folder, names.items[i], &pmu) &&
		    (!alias || (terms = event_sysfs_alias(&pmu, alias)))) {
			*ret = pmu;
			return true;
		}
	}
	return false;
}

/* Returns the index of "config", "config1" or "config2", or -1. */
static int word_of(const char *name)
{
	static const char *const words[] = { "config", "config1", "config2" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strcasecmp(name, words[i]) == 0)
			return (int)i;
	return -1;
}

int event_sysfs_set_term(const struct event_sysfs_pmu *pmu, const char *term, uint64_t value,
			 uint64_t config[3])
{
	CLEANUP(freep) char *format = NULL;
	struct cpu_mask bits;
	int word = word_of(term);
	char *list;

	if (word >= 0) {
		config[word] = value;
		return 0;
	}

	/* A format such as "config:0-7,32-35" lists its bits as the kernel lists CPUs. */
	list = format = read_entry(pmu, "format", term);
	if (!format)
		return -ENOENT;
	word = word_of(strsep(&list, ":"));
	if (word < 0 || !list || cpu_mask_parse(list, &bits) < 0)
		return -EOPNOTSUPP;

	for (int bit = 0; bit < 64; bit++)
		if (cpu_mask_has(&bits, bit)) {
			config[word] = (config[word] & ~BIT(bit)) | (value & 1) << bit;
			value >>= 1;
		}
	return value ? -ERANGE : 0;
}

char *event_sysfs_choices(const char *root, const struct event_sysfs_pmu *pmu)
{
	CLEANUP(strv_done)
	struct strv names = pmu ? list_folder(pmu->folder, "format", "*") :
				  list_folder(root, &CPU_PMUS_FOLDER[1], "*");
	CLEANUP(strv_done) struct strv aliases = {};
	char *text = xstrdup("none");

	if (pmu)
		aliases = list_folder(pmu->folder, "events", "*");
	for (size_t i = 0; i < aliases.n; i++)
		if (!strchr(aliases.items[i], '.'))
			strv_add(&names, aliases.items[i]);

	for (size_t i = 0; i < names.n && i <= MAX_CHOICES; i++)
		free(TAKE(text, xasprintf("%s%s%s", i > 0 ? text : "", i > 0 ? ", " : "",
					  i < MAX_CHOICES ? names.items[i] : "...")));
	return text;
}

static long find_tracepoints(const char *folder, const char *system, const char *glob,
			     struct strv *names)
{
	CLEANUP(strv_done) struct strv found = list_folder(folder, system, glob);
	long id = -ENOENT;

	for (size_t i = 0; i < found.n; i++) {
		CLEANUP(freep)
		char *path = xasprintf("%s/%s/%s/id", folder, system, found.items[i]);

		if (file_read_long(AT_FDCWD, path, &id) == 0 && names)
			strv_addf(names, "%s:%s", system, found.items[i]);
	}
	return id;
}

long event_sysfs_tracepoints(const char *root, const char *glob, struct strv *names)
{
	CLEANUP(freep) char *system = xstrndup(glob, strcspn(glob, ":"));
	const char *event = strchr(glob, ':');

	if (!event || strchr(++event, ':'))
		return -ENOENT;

	for (size_t i = 0; i < ARRAY_SIZE(tracefs_mounts); i++) {
		CLEANUP(freep) char *folder = xasprintf("%s%s/events", root, tracefs_mounts[i]);
		CLEANUP(strv_done) struct strv systems = list_folder(folder, "", system);
		long id = -ENOENT;

		for (size_t j = 0; j < systems.n; j++) {
			long found = find_tracepoints(folder, systems.items[j], event, names);

			id = found >= 0 ? found : id;
		}
		if (file_exists(AT_FDCWD, folder))
			return id;
	}
	return -ENODEV;
}
