/* SPDX-License-Identifier: MIT */
/* Parses /proc/PID/stat, status, statm and children, and lists processes and threads. */
#include "lib/procfs/procfs.h"

#include <dirent.h>
#include <sys/stat.h>

#include "lib/util/alloc.h"
#include "lib/util/parse.h"

#define KIB 1024

/* A list of children that changes in so many reads in a row gives -EBUSY. */
#define MAX_REREADS 8

/* One read() gives at most a page, and the next would have to find its place again by counting. */
#define MAX_CHILDREN_BYTES 4000

/* readdir() asks for a thousand processes at a time, which takes the kernel milliseconds. */
#define LISTING_BYTES 4096

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_USER = 14,
	STAT_SYSTEM = 15,
	STAT_REAPED_USER = 16,
	STAT_REAPED_SYSTEM = 17,
	STAT_THREADS = 20,
	STAT_START = 22,
	STAT_EXIT_SIGNAL = 38,
};

struct procfs_listing {
	int fd;
	size_t at, size;
	_Alignas(struct dirent64) char entries[LISTING_BYTES];
};

struct procfs_path {
	char text[sizeof("task/4294967295/children")];
};

/* snprintf() would add some 2% to a walk. */
static struct procfs_path path_of(const char *before, uint32_t id, const char *after)
{
	char digits[sizeof("4294967295")] = "", *first = digits + sizeof(digits) - 1;
	struct procfs_path path;

	do
		*--first = (char)('0' + id % 10);
	while ((id /= 10) > 0);
	stpcpy(stpcpy(stpcpy(path.text, before), first), after);
	return path;
}

/* A process that exits gives either error, depending on when. */
static int gone_as_esrch(int error)
{
	return error == -ENOENT ? -ESRCH : error;
}

static int open_process(int proc_fd, uint32_t pid)
{
	int fd = openat(proc_fd, path_of("", pid, "/task").text, O_PATH | O_CLOEXEC);

	return fd < 0 ? gone_as_esrch(last_error()) : fd;
}

int procfs_open(int proc_fd, uint32_t pid)
{
	int r;

	if (pid == 0 || pid > INT32_MAX)
		return -ESRCH;

	r = open_process(proc_fd, pid);
	if (r != -ESRCH || (getpgid((pid_t)pid) < 0 && errno == ESRCH))
		return r;

	/* It exists, so it was either born just now, or hidepid=invisible hides it. */
	r = open_process(proc_fd, pid);
	return r == -ESRCH ? -EACCES : r;
}

void procfs_process_done(struct procfs_process *process)
{
	closep(&process->children_fd);
	closep(&process->stat_fd);
	closep(&process->fd);
	*process = procfs_process(0, -1);
}

/* Opens a file into *fd, unless that is open already. */
static int open_once(int dir_fd, const char *path, int *fd)
{
	if (*fd < 0)
		*fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	return *fd < 0 ? gone_as_esrch(last_error()) : 0;
}

static bool parse_field(const char *field, uint64_t *ret)
{
	return parse_digits(&field, ret) == 0 && *field == ' ';
}

static int read_stat(int dir_fd, const char *path, int *fd, struct file_text *buffer,
		     struct procfs_stat *ret)
{
	const char *fields[STAT_EXIT_SIGNAL + 1], *text;
	struct procfs_stat stat = {};
	uint64_t parent;
	int r = open_once(dir_fd, path, fd) ?: file_reread_attribute(*fd, buffer);

	if (r < 0)
		return gone_as_esrch(r);

	/* The name may hold anything, brackets and newlines too, but nothing after it does. */
	text = strrchr(buffer->text, ')');
	for (int i = STAT_STATE; i <= STAT_EXIT_SIGNAL; text++) {
		if (!text || !*text)
			return -EBADMSG;
		fields[i] = text + 1;
		i += *text == ' ';
	}
	if (!parse_field(fields[STAT_PARENT], &parent) ||
	    !parse_field(fields[STAT_THREADS], &stat.threads) ||
	    !parse_field(fields[STAT_START], &stat.start_ticks) ||
	    !parse_field(fields[STAT_USER], &stat.own.user) ||
	    !parse_field(fields[STAT_SYSTEM], &stat.own.system) ||
	    !parse_field(fields[STAT_REAPED_USER], &stat.reaped.user) ||
	    !parse_field(fields[STAT_REAPED_SYSTEM], &stat.reaped.system))
		return -EBADMSG;

	stat.parent = (uint32_t)parent;
	stat.is_thread = *fields[STAT_EXIT_SIGNAL] == '-';
	/* One that is released while the kernel writes the line has its old state, and zeros. */
	stat.being_reaped = *fields[STAT_STATE] == 'X' || stat.threads == 0;
	*ret = stat;
	return 0;
}

int procfs_read_stat(struct procfs_process *process, struct file_text *buffer,
		     struct procfs_stat *ret)
{
	return read_stat(process->fd, "../stat", &process->stat_fd, buffer, ret);
}

int procfs_read_stat_by_pid(int proc_fd, uint32_t pid, struct file_text *buffer,
			    struct procfs_stat *ret)
{
	CLEANUP(closep) int fd = -1;

	return read_stat(proc_fd, path_of("", pid, "/stat").text, &fd, buffer, ret);
}

/* Parses the number after a key, and moves past it. In status, a name cannot forge a newline. */
static bool parse_keyed(const char **cursor, const char *key, uint64_t *ret)
{
	const char *line = strstr(*cursor, key);

	if (!line)
		return false;
	line += strlen(key);
	*cursor = line + strspn(line, " \t");
	return parse_digits(cursor, ret) == 0;
}

/* Returns -ENODATA if this thread has no memory but others may, which is so once it has exited. */
static int read_status(int dir_fd, const char *path, struct file_text *buffer,
		       struct procfs_memory *ret)
{
	uint64_t anon, file, shared, swap, threads;
	const char *cursor;
	int r;

	r = file_read_attribute(dir_fd, path, buffer);
	if (r < 0)
		return gone_as_esrch(r);

	cursor = strstr(buffer->text, "\nVmRSS:");
	if (!cursor) {
		cursor = buffer->text;
		if (!parse_keyed(&cursor, "\nThreads:", &threads))
			return -EBADMSG;
		if (threads > 1)
			return -ENODATA;
		*ret = (struct procfs_memory){};
		return 0;
	}

	if (!parse_keyed(&cursor, "\nRssAnon:", &anon) ||
	    !parse_keyed(&cursor, "\nRssFile:", &file) ||
	    !parse_keyed(&cursor, "\nRssShmem:", &shared) ||
	    !parse_keyed(&cursor, "\nVmSwap:", &swap))
		return -EBADMSG;
	*ret = (struct procfs_memory){ anon * KIB, (file + shared) * KIB, swap * KIB };
	return 0;
}

int procfs_read_memory(int process_fd, struct file_text *buffer, struct procfs_memory *ret)
{
	CLEANUP(procfs_listing_freep) struct procfs_listing *threads = NULL;
	uint32_t thread;
	int r = read_status(process_fd, "../status", buffer, ret);

	if (r != -ENODATA)
		return r;

	/* The main thread has exited, but any other shows the memory of the whole process. */
	r = procfs_list(process_fd, ".", &threads);
	for (int n = 0; threads && (r = procfs_listing_next(threads, &thread)) > 0; n++) {
		if (n > PROCFS_MAX_THREADS)
			return -EBUSY;
		r = read_status(process_fd, path_of("", thread, "/status").text, buffer, ret);
		if (r != -ENODATA && r != -ESRCH)
			return r;
	}
	if (r == 0)
		*ret = (struct procfs_memory){};
	return r;
}

int procfs_read_resident(int process_fd, struct file_text *buffer, struct procfs_memory *ret)
{
	uint64_t page_bytes = getpagesize(), mapped, resident, shared;
	const char *cursor;
	int r;

	r = file_read_attribute(process_fd, "../statm", buffer);
	if (r < 0)
		return gone_as_esrch(r);

	cursor = buffer->text;
	if (parse_digits(&cursor, &mapped) < 0 || !parse_keyed(&cursor, " ", &resident) ||
	    !parse_keyed(&cursor, " ", &shared) || shared > resident)
		return -EBADMSG;
	if (mapped == 0)
		return -ENODATA;
	*ret = (struct procfs_memory){ (resident - shared) * page_bytes, shared * page_bytes };
	return 0;
}

static int parse_children(const char *text, struct procfs_children *children)
{
	for (uint64_t pid; *text; text++) {
		if (parse_digits(&text, &pid) < 0 || *text != ' ')
			return -EBADMSG;
		if (children->n == PROCFS_MAX_CHILDREN)
			return -E2BIG;
		children->pids[children->n++] = (uint32_t)pid;
	}
	return 0;
}

/*
 * The kernel loses its place, and skips a child, if the one that it has just listed is reaped. New
 * children come last, so a list is known to be whole once the next one begins with it.
 */
static int add_children(struct procfs_process *process, uint32_t thread, bool draft,
			struct procfs_children *children)
{
	CLEANUP(closep) int other_fd = -1;
	int *fd = thread == process->pid ? &process->children_fd : &other_fd;
	int r = open_once(process->fd, path_of("", thread, "/children").text, fd);
	char texts[2][MAX_CHILDREN_BYTES];

	if (r < 0)
		return r;

	for (int i = 0; i <= MAX_REREADS; i++) {
		char *text = texts[i % 2];
		ssize_t n = pread(*fd, text, MAX_CHILDREN_BYTES, 0);

		if (n < 0)
			return gone_as_esrch(last_error());
		if (n == MAX_CHILDREN_BYTES)
			return -E2BIG;
		text[n] = '\0';
		if (n == 0 || draft || (i > 0 && skip_prefix(text, texts[(i - 1) % 2])))
			return parse_children(text, children);
	}
	return -EBUSY;
}

int procfs_read_children(struct procfs_process *process, bool draft, struct procfs_children *ret)
{
	CLEANUP(procfs_listing_freep) struct procfs_listing *threads = NULL;
	uint32_t thread;
	struct stat st;
	int r;

	/* The directory has two links, and one for each thread. */
	if (fstat(process->fd, &st) < 0)
		return gone_as_esrch(last_error());
	if (st.st_nlink > 2 + PROCFS_MAX_THREADS)
		return -E2BIG;

	ret->n = 0;
	ret->threaded = st.st_nlink != 3;
	if (!ret->threaded)
		return add_children(process, process->pid, draft, ret);

	r = procfs_list(process->fd, ".", &threads);
	for (int n = 0; threads && (r = procfs_listing_next(threads, &thread)) > 0; n++) {
		r = n < PROCFS_MAX_THREADS ? add_children(process, thread, false, ret) : -E2BIG;
		if (r < 0 && (r != -ESRCH || thread == process->pid))
			return r;
	}
	return r;
}

int procfs_list(int dir_fd, const char *path, struct procfs_listing **ret)
{
	int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return gone_as_esrch(last_error());
	*ret = xcalloc(1, sizeof(**ret));
	(*ret)->fd = fd;
	return 0;
}

void procfs_listing_free(struct procfs_listing *listing)
{
	if (listing)
		close(listing->fd);
	free(listing);
}

int procfs_listing_next(struct procfs_listing *listing, uint32_t *ret)
{
	for (;;) {
		const struct dirent64 *entry;
		const char *name;
		uint64_t id;

		if (listing->at == listing->size) {
			ssize_t n = getdents64(listing->fd, listing->entries, LISTING_BYTES);
			if (n <= 0)
				return n < 0 ? gone_as_esrch(last_error()) : 0;
			listing->at = 0;
			listing->size = n;
		}
		entry = (const void *)(listing->entries + listing->at);
		listing->at += entry->d_reclen;

		name = entry->d_name;
		if (parse_digits(&name, &id) == 0 && !*name) {
			*ret = (uint32_t)id;
			return 1;
		}
	}
}
