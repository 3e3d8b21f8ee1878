/* SPDX-License-Identifier: MIT */
/* Makes the self-test's cgroups, and starts the process that removes them. */
#include "client/cgperf/doctor/scratch_cgroups.h"

#include <signal.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/util/alloc.h"
#include "lib/util/file.h"

/* A process closes its files a moment before it leaves its cgroup, and on a busy host far longer.
 */
#define REMOVAL_TRIES 3000
#define REMOVAL_PAUSE_US 10000

static bool lists_perf_event(char *controllers)
{
	for (char *name; (name = strsep(&controllers, ","));)
		if (streq(name, "perf_event"))
			return true;
	return false;
}

/* Each line of /proc/self/cgroup is "ID:CONTROLLERS:PATH", and that of v2 lists no controllers. */
static int find_home(const struct mounts *mounts, char ret[PATH_MAX])
{
	CLEANUP(file_text_done) struct file_text file = {};
	bool is_v1 = mounts->of[CONTROLLER_PERF_EVENT] >= 0;
	int h = mounts_perf_hierarchy(mounts);
	int r = h < 0 ? -ENOENT : file_read(AT_FDCWD, "/proc/self/cgroup", &file);

	for (char *rest = file.text, *line; r == 0 && (line = strsep(&rest, "\n"));) {
		char *controllers = strsep(&line, ":") ? strsep(&line, ":") : NULL;

		if (line && (is_v1 ? lists_perf_event(controllers) : !*controllers))
			return mounts_hierarchy_path(&mounts->hierarchies[h], line, ret);
	}
	return r ?: -ENOENT;
}

/* It has a session of its own, so that a signal to the whole job does not end it. */
static __attribute__((noreturn)) void run_remover(const struct scratch_cgroups *cgroups, int fd)
{
	char nothing;

	setsid();
	(void)!read(fd, &nothing, 1);
	for (int i = 0, tries = 0; i < SCRATCH_CGROUPS; i++)
		while (rmdir(cgroups->folders[i]) < 0 && errno == EBUSY && tries++ < REMOVAL_TRIES)
			usleep(REMOVAL_PAUSE_US);
	_exit(EXIT_SUCCESS);
}

static int start_remover(struct scratch_cgroups *cgroups)
{
	sigset_t all, usual;
	int fds[2], r;

	if (pipe2(fds, O_CLOEXEC) < 0)
		return last_error();
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &usual);
	cgroups->remover = fork();
	if (cgroups->remover == 0) {
		close(fds[1]);
		run_remover(cgroups, fds[0]);
	}
	r = cgroups->remover < 0 ? last_error() : 0;
	sigprocmask(SIG_SETMASK, &usual, NULL);

	close(fds[0]);
	cgroups->remover_fd = fds[1];
	return r;
}

int scratch_cgroups_move(const char *folder, pid_t pid)
{
	CLEANUP(freep) char *path = xasprintf("%s/cgroup.procs", folder);
	CLEANUP(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd < 0 || dprintf(fd, "%d", pid) < 0 ? last_error() : 0;
}

int scratch_cgroups_init(struct scratch_cgroups *cgroups, const struct mounts *mounts,
			 struct problem *why)
{
	char home[PATH_MAX];
	unsigned tag = getpid();
	int r = find_home(mounts, home);

	if (r < 0)
		return problem_set(why, r,
				   "cannot find this process's cgroup; mount cgroup2, or the v1 "
				   "controller perf_event");

	/* Processes in two namespaces can have the same pid and the same cgroup. */
	(void)!getrandom(&tag, sizeof(tag), GRND_NONBLOCK);
	cgroups->home = xstrdup(home);
	for (int i = 0; i < SCRATCH_CGROUPS; i++)
		cgroups->folders[i] = xasprintf("%s/cgperf-self-test-%08x-%d", home, tag, i);

	r = start_remover(cgroups);
	for (int i = 0; r == 0 && i < SCRATCH_CGROUPS; i++)
		r = mkdir(cgroups->folders[i], 0755) < 0 ? last_error() : 0;
	r = r ?: scratch_cgroups_move(cgroups->folders[0], getpid());
	if (r < 0)
		return problem_set(why, r,
				   "cannot run in a new cgroup below %s: %s; run as root, where "
				   "the cgroups are mounted for writing",
				   home, strerror(-r));
	return 0;
}

void scratch_cgroups_done(struct scratch_cgroups *cgroups)
{
	/* If this process cannot leave, the remover finishes once it has exited. */
	bool has_left =
		cgroups->remover > 0 && (!file_exists(AT_FDCWD, cgroups->folders[0]) ||
					 scratch_cgroups_move(cgroups->home, getpid()) == 0);

	if (cgroups->remover)
		close(cgroups->remover_fd);
	if (has_left)
		waitpid(cgroups->remover, NULL, 0);
	for (int i = 0; i < SCRATCH_CGROUPS; i++)
		free(cgroups->folders[i]);
	free(cgroups->home);
}
