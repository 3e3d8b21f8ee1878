/* SPDX-License-Identifier: MIT */
#include "tests/unit/monitor/fake_proc.h"

#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>

#include "lib/procfs/process_trees.h"

/* Looks like the rest of a stat line, and like a line of status. */
#define NAME "a) X 1 (\nVmRSS:"

struct host host;

void publish(uint32_t pid)
{
	const struct process *p = &host.processes[pid];
	struct text children = {};

	if (!p->state || p->hidden) {
		if (inode_of(textf("proc/%u", pid).text))
			remove_tree(textf("proc/%u", pid).text);
		return;
	}

	write_file(textf("proc/%u/stat", pid).text,
		   textf("%u (" NAME ") %c %u 1 1 0 -1 0 0 0 0 0 %u %u %u %u 20 0 1 0 %u "
			 "0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 %d 0\n",
			 pid, p->state, p->parent, p->user, 2 * p->user, p->reaped, 2 * p->reaped,
			 p->start, p->is_thread ? -1 : 17)
			   .text);
	write_file(textf("proc/%u/status", pid).text,
		   p->state == 'S' ?
			   "Name:\t\\nVmRSS:\nVmRSS:\t 7 kB\nRssAnon:\t 1 kB\nRssFile:\t 2 "
			   "kB\nRssShmem:\t 4 kB\nVmSwap:\t 8 kB\nThreads:\t1\n" :
			   "Name:\t\\nVmRSS:\nThreads:\t1\n");
	make_folder(textf("proc/%u/task/%u", pid, pid).text);
	if (!host.lists_children)
		return;
	for (uint32_t i = 1; i < MAX_PID; i++)
		if (host.processes[i].state && host.processes[i].parent == pid &&
		    !host.processes[i].is_thread)
			children = textf("%s%u ", children.text, i);
	write_file(textf("proc/%u/task/%u/children", pid, pid).text, children.text);
}

void spawn(uint32_t pid, uint32_t parent, unsigned user)
{
	host.processes[pid] =
		(struct process){ 'S', parent, host.processes[parent].start + 1, user };
	publish(pid);
	publish(parent);
}

void exits(uint32_t pid)
{
	uint32_t heir = host.processes[pid].parent;

	while (!host.processes[heir].subreaper)
		heir = host.processes[heir].parent;
	for (uint32_t i = 1; i < MAX_PID; i++)
		if (host.processes[i].state && host.processes[i].parent == pid) {
			host.processes[i].parent = heir;
			publish(i);
		}
	host.processes[pid].state = 'Z';
	publish(pid);
	publish(heir);
}

void claim(uint32_t pid)
{
	exits(pid);
	host.processes[pid].state = 'X';
	publish(pid);
}

void credit(uint32_t pid)
{
	const struct process *p = &host.processes[pid];

	host.processes[p->parent].reaped += p->user + p->reaped;
	publish(p->parent);
}

void release(uint32_t pid)
{
	host.processes[pid].state = 0;
	publish(pid);
	publish(host.processes[pid].parent);
}

void reap(uint32_t pid)
{
	claim(pid);
	credit(pid);
	release(pid);
}

void boot(bool lists_children)
{
	if (inode_of("proc"))
		remove_tree("proc");
	host = (struct host){ .lists_children = lists_children };
	spawn(1, 0, 1000);
	spawn(10, 1, 1);
	spawn(11, 10, 2);
	spawn(12, 11, 4);
	spawn(13, 12, 8);
	spawn(14, 10, 16);
	spawn(20, 1, 2000);
	host.processes[1].subreaper = host.processes[10].subreaper = true;
}

static void note_access(void)
{
	host.now_ns += MS / 10;
	if (host.meanwhile)
		host.meanwhile(host.accesses);
	host.accesses++;
}

#define WATCH(function, parameters, arguments, also)    \
	int real_##function parameters REAL(function);  \
	int fake_##function parameters WRAPS(function); \
	int fake_##function parameters                  \
	{                                               \
		also;                                   \
		note_access();                          \
		return real_##function arguments;       \
	}

/* clang-format off */
WATCH(procfs_open, (int fd, uint32_t pid), (fd, pid), host.opens++)
WATCH(procfs_list, (int fd, const char *path, void *ret), (fd, path, ret), host.listings++)
WATCH(procfs_read_children, (void *p, bool draft, void *ret), (p, draft, ret), )
WATCH(procfs_read_stat_by_pid, (int fd, uint32_t pid, void *b, void *ret), (fd, pid, b, ret), )
WATCH(procfs_read_stat, (void *p, void *b, void *ret), (p, b, ret), host.full_reads++)
WATCH(procfs_read_memory, (int fd, void *b, void *ret), (fd, b, ret), host.memory_reads++)
/* clang-format on */

pid_t fake_getpgid(pid_t pid) WRAPS(getpgid);
pid_t fake_getpgid(pid_t pid)
{
	errno = ESRCH;
	return pid < MAX_PID && host.processes[pid].state ? 1 : -1;
}

int fake_sysinfo(struct sysinfo *ret) WRAPS(sysinfo);
int fake_sysinfo(struct sysinfo *ret)
{
	*ret = (struct sysinfo){ .totalswap = 1, .freeswap = host.has_free_swap };
	return 0;
}

int fake_clock_gettime(clockid_t clock, struct timespec *ret) WRAPS(clock_gettime);
int fake_clock_gettime(clockid_t clock, struct timespec *ret)
{
	uint64_t ns = host.now_ns + (clock == CLOCK_REALTIME ? 500 * SECOND + 7 * MS : 0);

	*ret = (struct timespec){ (time_t)(ns / SECOND), (long)(ns % SECOND) };
	return 0;
}

ssize_t fake_pread(int fd, void *buffer, size_t size, off_t offset) WRAPS(pread);
ssize_t fake_pread(int fd, void *buffer, size_t size, off_t offset)
{
	struct stat st;

	/* A file of a process that is gone cannot be read, even if it is open. */
	if (fstat(fd, &st) == 0 && st.st_nlink == 0) {
		errno = ESRCH;
		return -1;
	}
	if (host.children_texts && *host.children_texts)
		return snprintf(buffer, size, "%s", *host.children_texts++);
	return preadv(fd, &(struct iovec){ buffer, size }, 1, offset);
}

/* Their names with a 64-bit time_t or off_t on 32-bit systems, and with _FORTIFY_SOURCE. */
#define ALSO_WRAPS(function, symbol)                            \
	__typeof__(fake_##function) fake_##symbol WRAPS(symbol) \
		__attribute__((alias("__wrap_" #function)))
ALSO_WRAPS(clock_gettime, __clock_gettime64);
ALSO_WRAPS(pread, pread64);
ALSO_WRAPS(pread, __pread_chk);
ALSO_WRAPS(pread, __pread64_chk);

__typeof__(process_trees_new) real_process_trees_new REAL(process_trees_new);
__typeof__(process_trees_new) fake_process_trees_new WRAPS(process_trees_new);
struct process_trees *fake_process_trees_new(const char *proc, const uint32_t *pids, size_t n_pids,
					     unsigned figures)
{
	return real_process_trees_new("proc", pids, n_pids, figures);
}
