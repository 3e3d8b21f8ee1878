/* SPDX-License-Identifier: MIT */
/* Drives the freezer of cgroup v2 or v1, and tells its own writes from those of others. */
#include "client/cgperf/probe/freezer.h"

#include <fts.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/util/alloc.h"
#include "lib/util/file.h"

/* It is longer than the text of any file below. */
#define STATE_SIZE 64

#define GONE "it has exited"
#define TAKEN "somebody else has frozen or thawed it"
#define LIMITED "somebody else has changed its CPU limit"

static const struct freezer_control {
	const char *file, *frozen, *thawed;
} controls[] = {
	[FREEZER_V2] = { "cgroup.freeze", "1", "0" },
	[FREEZER_V1] = { "freezer.state", "FROZEN", "THAWED" },
};

/* These files must stay as they were found. Some also show that an ancestor is frozen. */
static const struct {
	enum freezer_hierarchy hierarchy;
	const char *file;
	const char *required; /* a part of its text */
	const char *problem;  /* if it changes */
} states[] = {
	{ FREEZER_V2, "cgroup.freeze", "0", TAKEN },
	{ FREEZER_V2, "cgroup.events", "frozen 0", "it has exited, or been frozen from above" },
	{ FREEZER_V1, "freezer.state", "THAWED", TAKEN },
	{ FREEZER_V2, "cpu.max", "", LIMITED },
	{ FREEZER_V1_CPU, "cpu.cfs_quota_us", "", LIMITED },
};

struct freezer {
	const struct freezer_control *control;
	int folders[FREEZER_HIERARCHIES], control_fd, inotify_fd;
	int *locks;
	size_t n_locks;
	char found[ARRAY_SIZE(states)][STATE_SIZE];

	/* While FREEZING, an event that is still unread may be of our own write. */
	_Atomic enum {
		THAWED,
		FREEZING,
		FROZEN
	} phase;
	struct problem problem;
};

int freezer_host_init(struct freezer_host *host, pid_t daemon, struct problem *why)
{
	const struct mounts *mounts = &host->mounts;
	int r = mounts_discover(why, &host->mounts);

	if (r < 0)
		return r;
	host->daemon = daemon;
	if (mounts->of[CONTROLLER_V2] >= 0)
		host->of[FREEZER_V2] = &mounts->hierarchies[mounts->of[CONTROLLER_V2]];
	if (mounts->of[CONTROLLER_CPU] >= 0)
		host->of[FREEZER_V1_CPU] = &mounts->hierarchies[mounts->of[CONTROLLER_CPU]];
	if (mounts_find_v1("freezer", &host->v1_freezer) == 0)
		host->of[FREEZER_V1] = &host->v1_freezer;
	if (!host->of[FREEZER_V2] && !host->of[FREEZER_V1])
		return problem_set(why, -ENOENT,
				   "this host cannot freeze a container; mount cgroup2, or the v1 "
				   "controller freezer");
	return 0;
}

void freezer_host_done(struct freezer_host *host)
{
	mounts_done(&host->mounts);
	free(host->v1_freezer.mount_point);
	free(host->v1_freezer.top);
}

/* Returns a descriptor, or a negative number. */
static int open_folder(const struct mounts_hierarchy *hierarchy, const char *cgroup)
{
	char path[PATH_MAX];

	if (!hierarchy || mounts_hierarchy_path(hierarchy, cgroup, path) < 0)
		return -1;
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool join(const struct mounts_hierarchy *hierarchy, const char *cgroup)
{
	CLEANUP(closep) int folder = open_folder(hierarchy, cgroup);
	CLEANUP(closep) int fd = openat(folder, "cgroup.procs", O_WRONLY | O_CLOEXEC);

	return write(fd, "0", 1) == 1;
}

/* On v2, only the top cgroup takes processes while it hands controllers to its children. */
void freezer_host_join(const struct freezer_host *host, const char *cgroup)
{
	struct mounts_hierarchy systemd = {};

	for (int h = 0; h < FREEZER_HIERARCHIES; h++)
		if (!join(host->of[h], cgroup))
			join(host->of[h], "/");

	/* With cgroup v1 alone, this is where systemd looks for the processes of a unit. */
	if (!host->of[FREEZER_V2] && mounts_find_v1("name=systemd", &systemd) == 0)
		join(&systemd, "/");
	free(systemd.mount_point);
	free(systemd.top);
}

/* Each hierarchy numbers its own cgroups, and the daemon prefers the one that it counts in. */
static bool has_id(const struct mounts *mounts, const char *cgroup, uint64_t id)
{
	struct cgroup_ref ref = { cgroup };

	for (int h = 0; h < mounts->n; h++) {
		CLEANUP(closep) int fd = -1;

		ref.ids[h] = id;
		fd = cgroup_open(mounts, &ref, h, O_PATH);
		if (fd >= 0)
			return true;
	}
	return false;
}

/* Returns as survey() does, for one list of processes. */
static int check_processes(const char *list, pid_t daemon, struct problem *why)
{
	if (!*list)
		return 0;
	for (const char *line = list; line; line = next_line(line)) {
		long pid = strtol(line, NULL, 10);

		if (pid > 0 && (pid == getpid() || pid == daemon))
			return problem_set(why, -EDEADLK, "%s runs in it",
					   pid == daemon ? "cgperfd" : "this command");
	}
	return 1;
}

/*
 * Returns 1 if a cgroup or any below it has a process, else 0; or a negative errno and why. Unlike
 * the paths in /proc/PID/cgroup, the lists of processes are right in any cgroup namespace.
 */
static int survey(const struct mounts_hierarchy *hierarchy, const char *cgroup, pid_t daemon,
		  struct problem *why)
{
	CLEANUP(file_text_done) struct file_text list = {};
	char path[PATH_MAX];
	FTS *walk;
	int r = 0;

	if (mounts_hierarchy_path(hierarchy, cgroup, path) < 0)
		return 0;
	walk = ALLOC_CHECK(fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
	for (const FTSENT *entry; r >= 0 && (entry = fts_read(walk));) {
		int error = -entry->fts_errno;

		if (entry->fts_info == FTS_F && streq(entry->fts_name, "cgroup.procs")) {
			error = file_read(AT_FDCWD, entry->fts_path, &list);
			if (error == 0)
				r = check_processes(list.text, daemon, why) ?: r;
		}
		/* The processes of a threaded cgroup are listed in its domain. */
		if (error < 0 && error != -ENOENT && error != -ENODEV && error != -EOPNOTSUPP)
			r = problem_set(why, error, "cannot list its processes: %s",
					strerror(-error));
	}
	fts_close(walk);
	return r;
}

/* Returns the first hierarchy that can freeze the cgroup's processes, or a negative errno. */
static int choose_hierarchy(const struct freezer *freezer, const struct freezer_host *host,
			    const char *cgroup, struct problem *why)
{
	for (int h = 0; h < (int)ARRAY_SIZE(controls); h++) {
		int r = file_exists(freezer->folders[h], controls[h].file) ?
				survey(host->of[h], cgroup, host->daemon, why) :
				0;

		if (r != 0)
			return r < 0 ? r : h;
	}
	return problem_set(why, -ESRCH, "it has no process in a cgroup that can be frozen");
}

/* Locks the cgroup for itself, and its ancestors jointly with other probes. */
static int claim(struct freezer *freezer, const struct mounts_hierarchy *hierarchy,
		 const char *cgroup, struct problem *why)
{
	CLEANUP(freep) char *path = xstrdup(cgroup);

	freezer->locks = xcalloc(strlen(path), sizeof(*freezer->locks));
	for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
		int fd = open_folder(hierarchy, path);

		if (fd < 0)
			break;
		freezer->locks[freezer->n_locks++] = fd;
		if (flock(fd, (freezer->n_locks == 1 ? LOCK_EX : LOCK_SH) | LOCK_NB) < 0)
			return problem_set(why, -EBUSY,
					   "it, or a cgroup above or below it, is being probed");
	}
	return 0;
}

/* Gives an empty text for a file that is not there. */
static void read_state(const struct freezer *freezer, size_t i, char ret[STATE_SIZE])
{
	CLEANUP(closep)
	int fd =
		openat(freezer->folders[states[i].hierarchy], states[i].file, O_RDONLY | O_CLOEXEC);
	ssize_t n = read(fd, ret, STATE_SIZE - 1);

	ret[n > 0 ? n : 0] = '\0';
}

static int open_control(struct freezer *freezer, int folder, struct problem *why)
{
	CLEANUP(freep) char *path = NULL;

	freezer->control_fd = openat(folder, freezer->control->file, O_WRONLY | O_CLOEXEC);
	if (freezer->control_fd < 0)
		return problem_set(why, last_error(),
				   "cannot open its %s: %m; run as root, where the cgroups are "
				   "mounted for writing",
				   freezer->control->file);

	path = xasprintf("/proc/self/fd/%d", freezer->control_fd);
	freezer->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (freezer->inotify_fd < 0 ||
	    inotify_add_watch(freezer->inotify_fd, path, IN_MODIFY | IN_CLOSE_WRITE) < 0)
		return problem_set(why, last_error(),
				   "cannot watch its %s: %m; raise the limits in fs.inotify",
				   freezer->control->file);

	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		read_state(freezer, i, freezer->found[i]);
		if (*freezer->found[i] && !strstr(freezer->found[i], states[i].required))
			return problem_set(why, -EBUSY, "somebody else has frozen it");
	}
	return 0;
}

DEFINE_CLEANUP(struct freezer *, freezer_free)

int freezer_new(const struct freezer_host *host, const char *cgroup, uint64_t cgroup_id,
		struct problem *why, struct freezer **ret)
{
	CLEANUP(freezer_freep)
	struct freezer *freezer = mmap(NULL, sizeof(*freezer), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int h, r;

	if (freezer == MAP_FAILED)
		alloc_fail();
	freezer->control_fd = freezer->inotify_fd = -1;
	for (h = 0; h < FREEZER_HIERARCHIES; h++)
		freezer->folders[h] = open_folder(host->of[h], cgroup);
	if (!has_id(&host->mounts, cgroup, cgroup_id))
		return problem_set(why, -ENODEV, GONE ", or its cgroup is not visible from here");

	h = choose_hierarchy(freezer, host, cgroup, why);
	if (h < 0)
		return h;
	freezer->control = &controls[h];
	r = claim(freezer, host->of[h], cgroup, why) ?:
		    open_control(freezer, freezer->folders[h], why);
	if (r == 0)
		*ret = TAKE_PTR(freezer);
	return r;
}

void freezer_free(struct freezer *freezer)
{
	if (!freezer)
		return;
	closep(&freezer->inotify_fd);
	closep(&freezer->control_fd);
	for (int h = 0; h < FREEZER_HIERARCHIES; h++)
		closep(&freezer->folders[h]);
	for (size_t i = 0; i < freezer->n_locks; i++)
		close(freezer->locks[i]);
	free(freezer->locks);
	munmap(freezer, sizeof(*freezer));
}

const char *freezer_problem(const struct freezer *freezer)
{
	return *freezer->problem.text ? freezer->problem.text : NULL;
}

/* Takes the pending events, and counts those of the given kinds. */
static int count_events(const struct freezer *freezer, uint32_t kinds)
{
	struct inotify_event event;
	int n = 0;

	while (read(freezer->inotify_fd, &event, sizeof(event)) > 0)
		n += (event.mask & kinds) != 0;
	return n;
}

/*
 * A second freeze leaves no trace in the file, so only inotify shows it. That merges a write with
 * an unread one just before it, but then the other writer gives itself away by closing the file.
 */
static bool write_alone(struct freezer *freezer, const char *value)
{
	if (write(freezer->control_fd, value, strlen(value)) < 0)
		problem_format(&freezer->problem,
			       errno == ENODEV ? GONE : "cannot write %s to its %s: %m", value,
			       freezer->control->file);
	else if (count_events(freezer, IN_MODIFY | IN_CLOSE_WRITE) > 1)
		problem_format(&freezer->problem, TAKEN);
	return !freezer_problem(freezer);
}

static bool is_as_found(struct freezer *freezer)
{
	for (size_t i = 0; i < ARRAY_SIZE(states) && !freezer_problem(freezer); i++) {
		char text[STATE_SIZE];

		read_state(freezer, i, text);
		if (!streq(text, freezer->found[i]))
			problem_format(&freezer->problem, "%s", *text ? states[i].problem : GONE);
	}
	if (!freezer_problem(freezer) && count_events(freezer, IN_MODIFY) > 0)
		problem_format(&freezer->problem, TAKEN);
	return !freezer_problem(freezer);
}

void freezer_freeze(struct freezer *freezer)
{
	if (!is_as_found(freezer))
		return;
	freezer->phase = FREEZING;
	freezer->phase = write_alone(freezer, freezer->control->frozen) ? FROZEN : THAWED;
}

void freezer_thaw(struct freezer *freezer)
{
	if (freezer->phase == THAWED)
		return;
	if (count_events(freezer, IN_MODIFY) > 0 && freezer->phase == FROZEN)
		problem_format(&freezer->problem, TAKEN);
	else
		write_alone(freezer, freezer->control->thawed);
	freezer->phase = THAWED;
}
