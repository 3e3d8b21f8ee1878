/* SPDX-License-Identifier: MIT */
#include "lib/profiler/task_table.h"

#include <assert.h>
#include <sys/sysmacros.h>

#include "lib/procfs/procfs.h"
#include "lib/util/clock.h"

/* An address in no known mapping is mostly a bad frame pointer, but mremap() has no record. */
#define READ_AGAIN_NS (5 * NS_PER_S)

static void process_clear(struct task_process *process)
{
	address_space_done(&process->space);
	process->jit = NULL;
	process->in_exec = false;
}

static struct task_process *process_get(struct task_table *tasks, uint32_t pid)
{
	struct task_process *process;

	HASH_FIND(hh, tasks->processes, &pid, sizeof(pid), process);
	if (process || !(process = malloc(sizeof(*process))))
		return process;

	*process = (struct task_process){ .pid = pid, .root_fd = -1, .epoch = UINT64_MAX };
	HASH_ADD(hh, tasks->processes, pid, sizeof(pid), process);
	if (!HASH_ADDED(process->hh))
		free(TAKE_PTR(process));
	return process;
}

static void process_find_root(struct task_table *tasks, struct task_process *process)
{
	int fd = binaries_root_of(tasks->binaries, process->pid);

	if (fd >= 0)
		process->root_fd = fd;
}

static struct binary *process_jit(struct task_table *tasks, struct task_process *process)
{
	if (!process->jit)
		process->jit = binaries_add_jit(tasks->binaries, process->pid, process->root_fd);
	return process->jit;
}

static int process_map(struct task_table *tasks, struct task_process *process,
		       const struct binary_region *region)
{
	struct address_space_mapping mapping = { region->start, region->end, region->offset };

	/* [vsyscall] is at a kernel address. */
	if (region->start >= region->end || region->end > INT64_MAX)
		return 0;

	if (binary_region_is_backed(region)) {
		mapping.binary =
			binaries_of_region(tasks->binaries, process->pid, process->root_fd, region);
		if (!mapping.binary)
			return -ENOMEM;
	} else if (!process_jit(tasks, process)) {
		return -ENOMEM;
	}
	return address_space_map(&process->space, &mapping);
}

/* START-END MODE OFFSET MAJOR:MINOR INODE PATH. Returns whether it is executable. */
static bool parse_region(char *line, struct binary_region *ret)
{
	unsigned major;

	ret->start = strtoull(line, &line, 16);
	ret->end = strtoull(line + (*line == '-'), &line, 16);
	if (strnlen(line, 6) < 6 || line[3] != 'x')
		return false;
	ret->offset = strtoull(line + 5, &line, 16);
	major = strtoul(line, &line, 16);
	ret->device = makedev(major, strtoul(line + (*line == ':'), &line, 16));
	ret->inode = strtoull(line, &line, 10);
	line[strcspn(line, "\n")] = '\0';
	ret->path = line + strspn(line, " ");
	return true;
}

/* Adds to what is known, since the process may have gone on to another program by now. */
static int process_read(struct task_table *tasks, struct task_process *process, uint32_t tid)
{
	CLEANUP(fclosep) FILE *maps = NULL;
	CLEANUP(freep) char *line = NULL;
	struct binary_region region;
	size_t capacity = 0;
	char path[64];
	int r = 0;

	process->epoch = tasks->epoch;
	process->read_ns = monotonic_ns();
	process_find_root(tasks, process);

	snprintf(path, sizeof(path), "/proc/%u/task/%u/maps", process->pid, tid);
	maps = fopen(path, "re");
	while (r == 0 && maps && getline(&line, &capacity, maps) > 0)
		if (parse_region(line, &region))
			r = process_map(tasks, process, &region);
	return r;
}

static void thread_read_name(struct task_thread *thread)
{
	CLEANUP(closep) int fd = -1;
	char path[64], name[sizeof(thread->name)];
	ssize_t n;

	snprintf(path, sizeof(path), "/proc/%u/task/%u/comm", thread->process->pid, thread->tid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	n = fd < 0 ? 0 : read(fd, name, sizeof(name));
	if (n > 0)
		*(char *)mempcpy(thread->name, name, n - 1) = '\0';
}

/* A process lasts as long as its threads. */
static void thread_free(struct task_table *tasks, struct task_thread *thread)
{
	struct task_process *process = thread->process;

	free(thread);
	if (!process || --process->n_threads > 0)
		return;
	assert(tasks->processes);
	HASH_DEL(tasks->processes, process);
	process_clear(process);
	free(process);
}

static void thread_remove(struct task_table *tasks, struct task_thread *thread)
{
	HASH_DEL(tasks->threads, thread);
	thread_free(tasks, thread);
}

static struct task_thread *thread_find(const struct task_table *tasks, uint32_t tid)
{
	struct task_thread *thread;

	HASH_FIND(hh, tasks->threads, &tid, sizeof(tid), thread);
	return thread;
}

static struct task_thread *thread_get(struct task_table *tasks, uint32_t pid, uint32_t tid)
{
	struct task_thread *thread = thread_find(tasks, tid);

	if (thread && thread->process->pid == pid)
		return thread;
	if (thread)
		thread_remove(tasks, thread);

	thread = malloc(sizeof(*thread));
	if (!thread)
		return NULL;
	*thread = (struct task_thread){ .tid = tid, .process = process_get(tasks, pid) };
	if (thread->process) {
		thread->process->n_threads++;
		HASH_ADD(hh, tasks->threads, tid, sizeof(tid), thread);
	}
	if (!HASH_ADDED(thread->hh))
		thread_free(tasks, TAKE_PTR(thread));
	return thread;
}

struct task_thread *task_table_thread(struct task_table *tasks, uint32_t pid, uint32_t tid)
{
	struct task_thread *thread = thread_get(tasks, pid, tid);

	if (!thread)
		return NULL;
	if (thread->epoch != tasks->epoch || !*thread->name)
		thread_read_name(thread);
	thread->epoch = tasks->epoch;
	if (thread->process->epoch != tasks->epoch && process_read(tasks, thread->process, tid) < 0)
		return NULL;
	return thread;
}

int tasks_read(struct task_table *tasks, uint32_t pid)
{
	CLEANUP(procfs_listing_freep) struct procfs_listing *threads = NULL;
	char path[64];
	uint32_t tid;

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	if (procfs_list(AT_FDCWD, path, &threads) < 0)
		return 0;
	while (procfs_listing_next(threads, &tid) > 0)
		if (!task_table_thread(tasks, pid, tid))
			return -ENOMEM;
	return 0;
}

int task_table_fork(struct task_table *tasks, uint32_t pid, uint32_t tid, uint32_t parent_pid,
		    uint32_t parent_tid)
{
	struct task_thread *child = thread_get(tasks, pid, tid), *parent;
	struct task_process *process;

	parent = child ? task_table_thread(tasks, parent_pid, parent_tid) : NULL;
	if (!parent)
		return -ENOMEM;
	memmove(child->name, parent->name, sizeof(child->name));
	child->epoch = tasks->epoch;
	child->exit_ns = 0;
	child->event_set = 0;
	if (pid == parent_pid)
		return 0;

	process = child->process;
	process_clear(process);
	process->root_fd = parent->process->root_fd;
	process->epoch = tasks->epoch;
	return address_space_copy(&parent->process->space, &process->space);
}

int task_table_rename(struct task_table *tasks, uint32_t pid, uint32_t tid, const char *name,
		      bool exec)
{
	struct task_thread *thread = thread_get(tasks, pid, tid);

	if (!thread)
		return -ENOMEM;
	snprintf(thread->name, sizeof(thread->name), "%s", name);
	thread->epoch = tasks->epoch;
	if (!exec)
		return 0;

	/* If another thread called exec, it has taken the id of the first, which had exited. */
	thread->exit_ns = 0;
	process_clear(thread->process);
	thread->process->in_exec = true;
	process_find_root(tasks, thread->process);
	thread->process->epoch = tasks->epoch;
	return 0;
}

int task_table_map(struct task_table *tasks, uint32_t pid, uint32_t tid,
		   const struct binary_region *region)
{
	struct task_thread *thread = task_table_thread(tasks, pid, tid);

	return thread ? process_map(tasks, thread->process, region) : -ENOMEM;
}

void task_table_exit(struct task_table *tasks, uint32_t tid, uint64_t time_ns)
{
	struct task_thread *thread = thread_find(tasks, tid);

	if (thread)
		thread->exit_ns = time_ns;
}

int task_table_site(struct task_table *tasks, struct task_process *process, uint64_t address,
		    struct binary_site **ret)
{
	const struct address_space_mapping *mapping = address_space_find(&process->space, address);
	struct binary *binary;
	struct binary_site *site;

	if (!mapping && monotonic_ns() - process->read_ns > READ_AGAIN_NS) {
		if (process_read(tasks, process, process->pid) < 0)
			return -ENOMEM;
		mapping = address_space_find(&process->space, address);
	}
	if (!mapping)
		return -ENOENT;

	binary = mapping->binary;
	if (binary && !binaries_is_jit_memory(tasks->binaries, binary))
		address += mapping->offset - mapping->start;
	else
		binary = process_jit(tasks, process);

	site = binary ? binaries_site(tasks->binaries, binary, address) : NULL;
	if (!site)
		return -ENOMEM;
	*ret = site;
	return 0;
}

void task_table_reap(struct task_table *tasks, uint64_t before_ns)
{
	struct task_thread *thread, *next;

	HASH_ITER (hh, tasks->threads, thread, next)
		if (thread->exit_ns && thread->exit_ns < before_ns)
			thread_remove(tasks, thread);
}

void task_table_done(struct task_table *tasks)
{
	while (tasks->threads)
		thread_remove(tasks, tasks->threads);
}
