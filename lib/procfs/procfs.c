/* SPDX-License-Identifier: MIT */
#include "lib/procfs/procfs.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "lib/util/parse.h"

#define KIB 1024
#define MAX_REREADS 8

/* One read() gives at most a page, and the next would have to find its place again by counting. */
#define MAX_CHILDREN_BYTES 4000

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

/* readdir() asks for a thousand processes at a time, which takes the kernel milliseconds. */
#define LISTING_BYTES 4096

struct procfs_listing {
	int fd;
	size_t at, size;
	_Alignas(struct dirent64) char entries[LISTING_BYTES];
};

struct path {
	char text[sizeof("task/4294967295/children")];
};

static struct path path_of(const char *before, uint32_t id, const char *after)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s%" PRIu32 "%s", before, id, after);
	return path;
}

/* A process that goes gives either error, depending on when. */
static int gone_as_esrch(int error)
{
	return error == -ENOENT ? -ESRCH : error;
}

static int open_folder(int proc_fd, uint32_t pid)
{
	int fd = openat(proc_fd, path_of("", pid, "").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? gone_as_esrch(last_error()) : fd;
}

int procfs_open(int proc_fd, uint32_t pid)
{
	int r;

	if (pid == 0 || pid > INT32_MAX)
		return -ESRCH;

	r = open_folder(proc_fd, pid);
	if (r != -ESRCH || (getpgid((pid_t)pid) < 0 && errno == ESRCH))
		return r;

	/* It exists, so it was either born just now, or hidepid=invisible denies it. */
	r = open_folder(proc_fd, pid);
	return r == -ESRCH ? -EACCES : r;
}

/* Finds the fields from the state up to `last`. */
static int split_stat(const char *text, int last, const char **fields)
{
	/* The name may hold anything, brackets and newlines too, but nothing after it does. */
	text = strrchr(text, ')');

	for (int i = STAT_STATE; i <= last; i++) {
		text = text ? strchr(text, ' ') : NULL;
		if (!text)
			return -EBADMSG;
		fields[i] = ++text;
	}
	return 0;
}

static bool take_number(const char *field, uint64_t *ret)
{
	return parse_digits(&field, ret) == 0 && *field == ' ';
}

static int parse_stat(const char *text, bool in_full, struct process_stat *ret)
{
	const char *fields[STAT_EXIT_SIGNAL + 1];
	struct process_stat stat = {};
	uint64_t parent;

	if (split_stat(text, in_full ? STAT_EXIT_SIGNAL : STAT_START, fields) < 0 ||
	    !take_number(fields[STAT_PARENT], &parent) ||
	    !take_number(fields[STAT_THREADS], &stat.threads) ||
	    !take_number(fields[STAT_START], &stat.start_ticks))
		return -EBADMSG;
	if (in_full && !(take_number(fields[STAT_USER], &stat.own.user) &&
			 take_number(fields[STAT_SYSTEM], &stat.own.system) &&
			 take_number(fields[STAT_REAPED_USER], &stat.reaped.user) &&
			 take_number(fields[STAT_REAPED_SYSTEM], &stat.reaped.system)))
		return -EBADMSG;

	stat.parent = (uint32_t)parent;
	stat.is_thread = in_full && *fields[STAT_EXIT_SIGNAL] == '-';
	/* One that is released while the kernel writes the line has its old state, and zeros. */
	stat.being_reaped = *fields[STAT_STATE] == 'X' || stat.threads == 0;
	*ret = stat;
	return 0;
}

int procfs_read_stat(int process_fd, struct file_text *buffer, struct process_stat *ret)
{
	int r = file_read_attribute(process_fd, "stat", buffer);

	return r < 0 ? gone_as_esrch(r) : parse_stat(buffer->text, true, ret);
}

int procfs_read_lineage(int proc_fd, uint32_t pid, struct file_text *buffer,
			struct process_stat *ret)
{
	int r = file_read_attribute(proc_fd, path_of("", pid, "/stat").text, buffer);

	return r < 0 ? gone_as_esrch(r) : parse_stat(buffer->text, false, ret);
}

/* Moves the cursor past the key's number. The kernel escapes newlines in the name here. */
static bool take_keyed(const char **cursor, const char *key, uint64_t *ret)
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
		       struct process_memory *ret)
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
		if (!take_keyed(&cursor, "\nThreads:", &threads))
			return -EBADMSG;
		if (threads > 1)
			return -ENODATA;
		*ret = (struct process_memory){};
		return 0;
	}

	if (!take_keyed(&cursor, "\nRssAnon:", &anon) ||
	    !take_keyed(&cursor, "\nRssFile:", &file) ||
	    !take_keyed(&cursor, "\nRssShmem:", &shared) ||
	    !take_keyed(&cursor, "\nVmSwap:", &swap))
		return -EBADMSG;
	*ret = (struct process_memory){ anon * KIB, (file + shared) * KIB, swap * KIB };
	return 0;
}

/* Returns the first result of visit that is not 0, or else 0, or -E2BIG past the limit. */
static int visit_threads(int process_fd, int (*visit)(int process_fd, uint32_t id, void *context),
			 void *context)
{
	CLEANUP(procfs_listing_freep) struct procfs_listing *threads = NULL;
	uint32_t id;
	int r;

	r = procfs_list(process_fd, "task", &threads);
	if (r < 0)
		return r;

	for (int n = 0; (r = procfs_listing_next(threads, &id)) > 0; n++) {
		r = n < PROCFS_MAX_THREADS ? visit(process_fd, id, context) : -E2BIG;
		if (r != 0)
			break;
	}
	return r;
}

struct memory_search {
	struct file_text *buffer;
	struct process_memory found;
};

static int ask_thread_for_memory(int process_fd, uint32_t id, void *context)
{
	struct memory_search *search = context;
	int r = read_status(process_fd, path_of("task/", id, "/status").text, search->buffer,
			    &search->found);

	return r == -ENODATA || r == -ESRCH ? 0 : r ?: 1;
}

int procfs_read_memory(int process_fd, struct file_text *buffer, struct process_memory *ret)
{
	struct memory_search search = { buffer };
	int r = read_status(process_fd, "status", buffer, &search.found);

	if (r == -ENODATA)
		r = visit_threads(process_fd, ask_thread_for_memory, &search);
	if (r < 0)
		return r == -E2BIG ? -EBUSY : r;

	*ret = search.found;
	return 0;
}

int procfs_read_resident(int process_fd, struct file_text *buffer, struct process_memory *ret)
{
	uint64_t page_bytes = getpagesize(), mapped, resident, shared;
	const char *cursor;
	int r;

	r = file_read_attribute(process_fd, "statm", buffer);
	if (r < 0)
		return gone_as_esrch(r);

	cursor = buffer->text;
	if (parse_digits(&cursor, &mapped) < 0 || !take_keyed(&cursor, " ", &resident) ||
	    !take_keyed(&cursor, " ", &shared) || shared > resident)
		return -EBADMSG;
	if (mapped == 0)
		return -ENODATA;
	*ret = (struct process_memory){ (resident - shared) * page_bytes, shared * page_bytes };
	return 0;
}

static int parse_children(const char *text, struct process_children *children)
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
static int add_children(int process_fd, uint32_t thread, struct process_children *children)
{
	CLEANUP(closep)
	int fd = openat(process_fd, path_of("task/", thread, "/children").text,
			O_RDONLY | O_CLOEXEC);
	char texts[2][MAX_CHILDREN_BYTES];

	if (fd < 0)
		return gone_as_esrch(last_error());

	for (int i = 0; i <= MAX_REREADS; i++) {
		char *text = texts[i % 2];
		ssize_t n = pread(fd, text, MAX_CHILDREN_BYTES, 0);

		if (n < 0)
			return gone_as_esrch(last_error());
		if (n == MAX_CHILDREN_BYTES)
			return -E2BIG;
		text[n] = '\0';
		if (n == 0 || (i > 0 && skip_prefix(text, texts[(i - 1) % 2])))
			return parse_children(text, children);
	}
	return -EBUSY;
}

struct children_search {
	uint32_t pid;
	struct process_children *found;
};

static int ask_thread_for_children(int process_fd, uint32_t id, void *context)
{
	const struct children_search *search = context;
	int r = add_children(process_fd, id, search->found);

	return r == -ESRCH && id != search->pid ? 0 : r;
}

int procfs_read_children(int process_fd, uint32_t pid, struct process_children *ret)
{
	struct stat st;

	/* The folder has two links, and one for each thread. */
	if (fstatat(process_fd, "task", &st, 0) < 0)
		return gone_as_esrch(last_error());
	if (st.st_nlink > 2 + PROCFS_MAX_THREADS)
		return -E2BIG;

	ret->n = 0;
	ret->threaded = st.st_nlink != 3;
	if (!ret->threaded)
		return add_children(process_fd, pid, ret);
	return visit_threads(process_fd, ask_thread_for_children,
			     &(struct children_search){ pid, ret });
}

int procfs_list(int dir_fd, const char *path, struct procfs_listing **ret)
{
	CLEANUP(procfs_listing_freep) struct procfs_listing *listing = calloc(1, sizeof(*listing));

	if (!listing)
		return -ENOMEM;
	listing->fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (listing->fd < 0)
		return gone_as_esrch(last_error());

	*ret = TAKE_PTR(listing);
	return 0;
}

void procfs_listing_free(struct procfs_listing *listing)
{
	if (!listing)
		return;
	closep(&listing->fd);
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
