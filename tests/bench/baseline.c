/* SPDX-License-Identifier: MIT */
/*
 * The plain ways that the daemon is measured against. Each prints the CPU time that it took, in
 * nanoseconds, and then what it found.
 *
 *   baseline files <PATHS    reads each file; finds how many could be read
 *   baseline trees <PIDS     scans /proc for each tree; finds their processes and resident pages
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>

#include "lib/util/clock.h"
#include "lib/util/util.h"

#define MAX_ITEMS 65536

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
#define STAT_STATE 3
#define STAT_PARENT 4
#define STAT_RESIDENT 24

struct findings {
	uint64_t items, pages;
};

struct process {
	long pid, parent, pages;
};

static char text[65536];

static bool read_file(int dir, const char *path)
{
	CLEANUP(closep) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t n = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);

	text[n < 0 ? 0 : n] = '\0';
	return n >= 0;
}

/* Walks to a folder once for all the files in or below it that come in a row. */
static void count_file(const char *path, struct findings *findings)
{
	static char folder[PATH_MAX];
	static int dir = -1;
	const char *name = dir < 0 ? NULL : skip_prefix(path, folder);

	if (!name) {
		name = basename(path);
		snprintf(folder, sizeof(folder), "%.*s", (int)(name - path), path);
		closep(&dir);
		dir = open(folder, O_PATH | O_CLOEXEC);
	}
	findings->items += read_file(dir, name);
}

static long stat_field(int number)
{
	const char *field = strrchr(text, ')');

	for (int i = STAT_STATE; i <= number && field; i++)
		field = strchr(field + 1, ' ');
	return field ? strtol(field, NULL, 10) : 0;
}

static void add_tree(const struct process *all, size_t n, long pid, struct findings *findings)
{
	for (size_t i = 0; i < n; i++) {
		if (all[i].parent == pid)
			add_tree(all, n, all[i].pid, findings);
		if (all[i].pid == pid) {
			findings->items++;
			findings->pages += all[i].pages;
		}
	}
}

static void count_tree(const char *pid, struct findings *findings)
{
	static struct process all[MAX_ITEMS];
	DIR *proc = opendir("/proc");
	const struct dirent *entry;
	size_t n = 0;

	if (!proc)
		err(1, "/proc");
	while (n < MAX_ITEMS && (entry = readdir(proc))) {
		long found = strtol(entry->d_name, NULL, 10);
		char path[32];

		snprintf(path, sizeof(path), "%ld/stat", found);
		if (found > 0 && read_file(dirfd(proc), path))
			all[n++] = (struct process){ found, stat_field(STAT_PARENT),
						     stat_field(STAT_RESIDENT) };
	}
	closedir(proc);
	add_tree(all, n, strtol(pid, NULL, 10), findings);
}

int main(int argc, char **argv)
{
	static char *items[MAX_ITEMS];
	struct findings findings = {};
	bool files = argc == 2 && streq(argv[1], "files");
	uint64_t began_ns;
	size_t n = 0;

	if (!files && (argc != 2 || !streq(argv[1], "trees")))
		errx(2, "usage: baseline files|trees <LIST");
	while (n < MAX_ITEMS && scanf("%ms", &items[n]) == 1)
		n++;

	began_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	for (size_t i = 0; i < n; i++)
		(files ? count_file : count_tree)(items[i], &findings);
	printf("%ju %ju %ju\n", (uintmax_t)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - began_ns),
	       (uintmax_t)findings.items, (uintmax_t)findings.pages);
	return 0;
}
