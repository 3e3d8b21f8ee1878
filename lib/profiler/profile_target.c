/* SPDX-License-Identifier: MIT */
/* Opens a target, lists its threads, and decides which samples belong to it. */
#include "lib/profiler/profile_target.h"

#include <sys/stat.h>

#include "lib/cgroup/mounts.h"
#include "lib/cgroup/tree.h"
#include "lib/procfs/process_table.h"
#include "lib/util/escape.h"
#include "lib/util/parse.h"

int profile_target_init_cgroup(const char *path, uint64_t id, bool children, struct problem *why,
			       struct profile_target *ret)
{
	CLEANUP(mounts_done) struct mounts mounts = {};
	CLEANUP(freep) char *shown = escape(path);
	CLEANUP(closep) int fd = -1;
	bool has_dot_dot = strstr(path, "/../") || streq(strrchr(path, '/') ?: "", "/..");
	char folder[PATH_MAX];
	struct stat st = {};
	int h, r;

	r = mounts_discover(why, &mounts);
	if (r < 0)
		return r;
	h = mounts_perf_hierarchy(&mounts);
	if (h < 0)
		return problem_set(why, -ENODEV,
				   "neither cgroup v2 nor the perf_event controller is mounted; "
				   "use --pid");

	r = has_dot_dot ? -ENOENT : mounts_hierarchy_path(&mounts.hierarchies[h], path, folder);
	if (r == 0 &&
	    ((fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 || fstat(fd, &st) < 0))
		r = last_error();
	if (r == -ENOENT && !has_dot_dot && mounts_contain_cgroup(&mounts, path))
		return problem_set(
			why, -ENXIO,
			"the cgroup %s is not in the hierarchy at %s, which sampling goes "
			"by; use --pid",
			shown, mounts.hierarchies[h].mount_point);
	if (r == -ENOENT)
		return problem_set(why, r, "there is no cgroup %s%s", shown,
				   id ? " any more" : "; name one as /proc/PID/cgroup does");
	if (r < 0)
		return problem_set(why, r, "cannot open the cgroup %s: %s", shown, strerror(-r));
	if (id && st.st_ino != id)
		return problem_set(
			why, -ESTALE,
			"the cgroup %s is no longer the one that cgperfd meant; try again", shown);

	*ret = (struct profile_target){ .cgroup_fd = TAKE_FD(fd), .children = children };
	return 0;
}

int profile_target_init_escaped(const char *shown, uint64_t id, bool children, struct problem *why,
				struct profile_target *ret)
{
	CLEANUP(freep) char *path = xstrdup(shown);

	return profile_target_init_cgroup(escape_undo(path), id, children, why, ret);
}

int profile_target_init_pid(uint32_t pid, bool children, struct problem *why,
			    struct profile_target *ret)
{
	CLEANUP(file_text_done) struct file_text buffer = {};
	CLEANUP(closep) int proc_fd = open("/proc", O_PATH | O_CLOEXEC);
	CLEANUP(procfs_process_done)
	struct procfs_process process = procfs_process(pid, procfs_open(proc_fd, pid));
	struct procfs_stat st;
	int r = process.fd < 0 ? process.fd : procfs_read_stat(&process, &buffer, &st);

	if (r == -ESRCH)
		return problem_set(why, r, "there is no process %u", pid);
	if (r < 0)
		return problem_set(why, r, "cannot read /proc/%u: %s", pid, strerror(-r));
	if (st.is_thread)
		return problem_set(why, -EINVAL, "%u is a thread; give the id of its process", pid);

	*ret = (struct profile_target){ .cgroup_fd = -1, .pid = pid, .children = children };
	return 0;
}

void profile_target_done(struct profile_target *target)
{
	closep(&target->cgroup_fd);
	free(TAKE_PTR(target->threads));
	arena_done(&target->arena);
}

/* Returns the cached answer to whether a cgroup is part of the target, which starts as false. */
static bool *membership(struct profile_target *target, uint64_t id, bool *ret_is_new)
{
	return intern(&target->cgroups, &target->arena, &id, sizeof(id), sizeof(bool), ret_is_new)
		->value;
}

/* A process that has exited has no threads, which is not an error. */
static void add_process(struct profile_target *target, uint32_t pid)
{
	CLEANUP(procfs_listing_freep) struct procfs_listing *listing = NULL;
	char path[32];
	uint32_t tid;

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	if (procfs_list(AT_FDCWD, path, &listing) < 0)
		return;
	while (procfs_listing_next(listing, &tid) > 0) {
		target->threads = xreallocarray(target->threads, target->n_threads + 1,
						sizeof(*target->threads));
		target->threads[target->n_threads++] = (struct profile_target_thread){ pid, tid };
	}
}

static void add_members(struct profile_target *target, int cgroup_fd)
{
	CLEANUP(file_text_done) struct file_text procs = {};
	uint64_t pid;

	/* The cgroup is removed or threaded. Its threads are then found at their first sample. */
	if (file_read(cgroup_fd, "cgroup.procs", &procs) < 0)
		return;
	for (const char *line = procs.text; line; line = next_line(line)) {
		if (parse_digits(&line, &pid) < 0)
			continue;
		if (pid == 0)
			target->has_foreign = true;
		else
			add_process(target, pid);
	}
}

/* Records the ids of a cgroup and of those below it, and if asked also their threads. */
static void walk_cgroup(struct profile_target *target, int parent_fd, const char *name,
			unsigned depth, bool with_threads)
{
	CLEANUP(closep) int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	CLEANUP(closedirp) DIR *folder = NULL;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return;
	*membership(target, st.st_ino, NULL) = true;
	if (with_threads)
		add_members(target, fd);

	if (!target->children || depth == TREE_MAX_DEPTH || !(folder = fdopendir(fd)))
		return;
	fd = -1;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_type == DT_DIR && !streq(entry->d_name, ".") &&
		    !streq(entry->d_name, ".."))
			walk_cgroup(target, dirfd(folder), entry->d_name, depth + 1, with_threads);
}

static bool has_cgroup(struct profile_target *target, uint64_t id)
{
	bool is_new, *inside = membership(target, id, &is_new);

	if (is_new)
		walk_cgroup(target, target->cgroup_fd, ".", 0, false);
	return *inside;
}

bool profile_target_owns(struct profile_target *target, uint32_t pid, uint64_t cgroup_id,
			 bool in_user_mode)
{
	if (target->cgroup_fd < 0)
		return target->children || pid == target->pid;

	/*
	 * The kernel enables a cgroup's events in the middle of a context switch, while a neighbour
	 * is still the current task. That cannot happen in user mode, so such a sample counts even
	 * if its cgroup has since been removed.
	 */
	return (target->children && in_user_mode) || has_cgroup(target, cgroup_id);
}

bool profile_target_is_removed(const struct profile_target *target)
{
	return !file_exists(target->cgroup_fd, "cgroup.procs");
}

static void walk_processes(struct profile_target *target, const struct process_table_entry *process)
{
	/* The target may be the shell that runs the profiler, which would then never see it end. */
	if (!process || process->pid == (uint32_t)getpid())
		return;
	add_process(target, process->pid);
	for (process = process->children; process; process = process->next)
		walk_processes(target, process);
}

static int add_descendants(struct profile_target *target)
{
	CLEANUP(closep) int proc_fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	CLEANUP(file_text_done) struct file_text buffer = {};
	CLEANUP(process_table_done) struct process_table process_table = {};
	int r;

	while ((r = process_table_step(&process_table, proc_fd, &buffer)) == 0)
		continue;
	if (r < 0)
		return r;
	walk_processes(target, process_table_find(&process_table, target->pid));
	return 0;
}

int profile_target_list_threads(struct profile_target *target)
{
	target->n_threads = 0;
	if (target->cgroup_fd >= 0)
		walk_cgroup(target, target->cgroup_fd, ".", 0, true);
	else if (target->children)
		return add_descendants(target);
	else
		add_process(target, target->pid);
	return 0;
}
