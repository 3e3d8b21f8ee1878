/* SPDX-License-Identifier: MIT */
/* Applies fork, exec, mmap and exit records, and falls back on /proc where records are missing. */
#include "lib/profiler/task_table.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/sysmacros.h>

#include "lib/util/clock.h"

/*
 * An address outside all known mappings usually comes from a bad frame pointer. But mremap() has no
 * record, so it has the mappings read again, at most this often.
 */
#define READ_AGAIN_NS (5 * NS_PER_S)

static void process_clear(struct task_process *process)
{
	address_space_done(&process->space);
	process->jit = NULL;
	process->language = LANGUAGE_OTHER;
	process->in_exec = false;
}

static struct task_process *process_get(struct task_table *tasks, uint32_t pid)
{
	struct task_process *process;

	HASH_FIND(hh, tasks->processes, &pid, sizeof(pid), process);
	if (process)
		return process;

	process = xmalloc(sizeof(*process));
	*process = (struct task_process){ .pid = pid, .root_fd = -1, .epoch = UINT64_MAX };
	HASH_ADD(hh, tasks->processes, pid, sizeof(pid), process);
	return process;
}

static void process_find_root(struct task_table *tasks, struct task_process *process)
{
	int fd = binaries_root_of(tasks->binaries, process->pid);

	if (fd >= 0 || (fd == -EACCES && process->root_fd < 0))
		process->root_fd = fd;
}

static struct binary *process_jit(struct task_table *tasks, struct task_process *process)
{
	if (!process->jit)
		process->jit = binaries_add_jit(tasks->binaries, process->pid, process->root_fd);
	if (process->jit->language != process->language)
		binaries_set_language(process->jit, process->pid, process->language);
	return process->jit;
}

static void process_map(struct task_table *tasks, struct task_process *process,
			const struct binary_region *region)
{
	struct address_space_mapping mapping = { region->start, region->end, region->offset };

	/* [vsyscall] is at a kernel address. */
	if (region->start >= region->end || region->end > INT64_MAX)
		return;

	/* The pid that names a perf map must be read while the process lives. */
	mapping.binary =
		binaries_of_region(tasks->binaries, process->pid, process->root_fd, region);
	if (!mapping.binary)
		process_jit(tasks, process);
	else if (mapping.binary->language > process->language)
		process->language = mapping.binary->language;
	address_space_map(&process->space, &mapping);
}

/* Parses "START-END MODE OFFSET MAJOR:MINOR INODE PATH". Returns whether it is executable. */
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

/* Adds /proc's mappings to the known ones, since the process may have called exec by now. */
static void process_read(struct task_table *tasks, struct task_process *process, uint32_t tid)
{
	CLEANUP(fclosep) FILE *maps = NULL;
	CLEANUP(freep) char *line = NULL;
	struct binary_region region;
	size_t capacity = 0;
	char path[64];

	process->epoch = tasks->epoch;
	process->read_ns = monotonic_ns();
	process_find_root(tasks, process);

	snprintf(path, sizeof(path), "/proc/%u/task/%u/maps", process->pid, tid);
	maps = fopen(path, "re");
	while (maps && getline(&line, &capacity, maps) > 0)
		if (parse_region(line, &region))
			process_map(tasks, process, &region);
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
static void thread_remove(struct task_table *tasks, struct task_thread *thread)
{
	struct task_process *process = thread->process;

	HASH_DEL(tasks->threads, thread);
	free(thread);
	if (--process->n_threads > 0)
		return;
	assert(tasks->processes);
	HASH_DEL(tasks->processes, process);
	process_clear(process);
	free(process);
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

	thread = xmalloc(sizeof(*thread));
	*thread = (struct task_thread){ .tid = tid, .process = process_get(tasks, pid) };
	thread->process->n_threads++;
	HASH_ADD(hh, tasks->threads, tid, sizeof(tid), thread);
	return thread;
}

struct task_thread *task_table_thread(struct task_table *tasks, uint32_t pid, uint32_t tid)
{
	struct task_thread *thread = thread_get(tasks, pid, tid);

	if (thread->epoch != tasks->epoch || !*thread->name)
		thread_read_name(thread);
	thread->epoch = tasks->epoch;
	if (thread->process->epoch != tasks->epoch)
		process_read(tasks, thread->process, tid);
	return thread;
}

static void apply_fork(struct task_table *tasks, const struct perf_record *record)
{
	struct task_thread *child = thread_get(tasks, record->pid, record->tid);
	struct task_thread *parent =
		task_table_thread(tasks, record->parent.pid, record->parent.tid);
	struct task_process *process = child->process;

	memmove(child->name, parent->name, sizeof(child->name));
	child->epoch = tasks->epoch;
	child->exit_ns = 0;
	child->event_set = 0;
	if (record->pid == record->parent.pid)
		return;

	process_clear(process);
	process->root_fd = parent->process->root_fd;
	process->language = parent->process->language;
	process->epoch = tasks->epoch;
	process->space = address_space_copy(&parent->process->space);
}

static void apply_comm(struct task_table *tasks, const struct perf_record *record)
{
	struct task_thread *thread = thread_get(tasks, record->pid, record->tid);

	snprintf(thread->name, sizeof(thread->name), "%s", record->comm.name);
	thread->epoch = tasks->epoch;
	if (!record->comm.exec)
		return;

	/* If another thread called exec, it has taken the id of the first, which had exited. */
	thread->exit_ns = 0;
	process_clear(thread->process);
	thread->process->in_exec = true;
	process_find_root(tasks, thread->process);
	thread->process->epoch = tasks->epoch;
}

void task_table_apply(struct task_table *tasks, const struct perf_record *record)
{
	struct task_thread *thread;

	if (record->type == PERF_RECORD_FORK)
		apply_fork(tasks, record);
	else if (record->type == PERF_RECORD_COMM)
		apply_comm(tasks, record);
	else if (record->type == PERF_RECORD_MMAP2)
		process_map(tasks, task_table_thread(tasks, record->pid, record->tid)->process,
			    &record->region);
	else if (record->type == PERF_RECORD_EXIT && (thread = thread_find(tasks, record->tid)))
		thread->exit_ns = record->time_ns;
}

struct binary_site *task_table_site(struct task_table *tasks, struct task_process *process,
				    uint64_t address)
{
	const struct address_space_mapping *mapping = address_space_find(&process->space, address);

	if (!mapping && monotonic_ns() - process->read_ns > READ_AGAIN_NS) {
		process_read(tasks, process, process->pid);
		mapping = address_space_find(&process->space, address);
	}
	if (!mapping)
		return NULL;
	if (!mapping->binary || binaries_is_jit_memory(tasks->binaries, mapping->binary))
		return binaries_site(tasks->binaries, process_jit(tasks, process), address);
	return binaries_site(tasks->binaries, mapping->binary,
			     address - mapping->start + mapping->offset);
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
