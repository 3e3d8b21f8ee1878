/* SPDX-License-Identifier: MIT */
/* Gives each job a detached thread, which tells the loop through an eventfd that it has ended. */
#include "lib/util/io_job.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "lib/util/alloc.h"

struct io_job {
	const struct io_job_type *type;
	void *data;
	uint64_t started_ns;
	int event_fd;
	struct event *on_end;
	atomic_bool has_ended;
	atomic_int references; /* of the slot and the thread */
};

static void unref(struct io_job *job)
{
	if (--job->references > 0)
		return;
	if (job->type->free_data)
		job->type->free_data(job->data);
	closep(&job->event_fd);
	free(job);
}

static void *run_thread(void *context)
{
	struct io_job *job = context;

	job->type->run(job->data);
	job->has_ended = true;
	eventfd_write(job->event_fd, 1);
	unref(job);
	return NULL;
}

static void on_end(evutil_socket_t fd, short what, void *slot)
{
	io_job_wait(slot, 0);
}

static int start_thread(struct io_job *job)
{
	sigset_t all, before;
	pthread_t thread;
	int r;

	/* Signals are for the loop. This also makes a limit on file size an error of write(). */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	job->references++;
	r = pthread_create(&thread, NULL, run_thread, job);
	pthread_sigmask(SIG_SETMASK, &before, NULL);

	if (r == 0)
		pthread_detach(thread);
	else
		job->references--;
	return -r;
}

int io_job_start(struct io_job_slot *slot, const struct io_job_type *type, void *data)
{
	struct io_job *job = slot->job = xmalloc(sizeof(*job));
	int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), r = fd < 0 ? last_error() : 0;

	*job = (struct io_job){ type, data, monotonic_ns(), fd, .references = 1 };
	job->on_end = ALLOC_CHECK(event_new(slot->base, fd, EV_READ, on_end, slot));
	if (r == 0)
		r = event_add(job->on_end, NULL) < 0 ? last_error() : start_thread(job);
	if (r < 0)
		io_job_cancel(slot);
	return r;
}

void io_job_cancel(struct io_job_slot *slot)
{
	if (!slot->job)
		return;
	event_free(slot->job->on_end);
	unref(TAKE_PTR(slot->job));
}

bool io_job_wait(struct io_job_slot *slot, uint64_t deadline_ns)
{
	struct io_job *job = slot->job;
	uint64_t left_ns;

	while (job && !job->has_ended &&
	       (left_ns = saturating_sub(deadline_ns, monotonic_ns())) > 0)
		poll(&(struct pollfd){ job->event_fd, POLLIN }, 1, (int)(left_ns / NS_PER_MS) + 1);
	if (job && job->has_ended) {
		event_free(job->on_end);
		slot->job = NULL;
		if (job->type->finish)
			job->type->finish(job->data, slot->owner);
		unref(job);
	}
	return !slot->job;
}

uint64_t io_job_age_ns(const struct io_job_slot *slot)
{
	return slot->job && !slot->job->has_ended ? monotonic_ns() - slot->job->started_ns : 0;
}

uint64_t io_job_file_stamp(const char *path, uint64_t seed)
{
	struct stat st;

	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return 0;

	/* Unlike the time of modification, that of the last change cannot be set back. */
	const uint64_t parts[] = { st.st_dev, st.st_ino, st.st_size, st.st_ctim.tv_sec,
				   st.st_ctim.tv_nsec };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		seed = seed * UINT64_C(0x9e3779b97f4a7c15) + parts[i];
	return seed ?: 1;
}

/* A file that grows meanwhile is read as far as it went when it was opened. */
int io_job_read_file(int dir_fd, const char *path, size_t max_bytes, char **ret, size_t *ret_size)
{
	CLEANUP(freep) char *text = NULL;
	CLEANUP(closep) int fd = -1;
	size_t size = 0;
	struct stat st;
	ssize_t n = 0;

	fd = openat(dir_fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return last_error();
	if (!S_ISREG(st.st_mode))
		return -EBADFD;
	if ((uint64_t)st.st_size > max_bytes)
		return -EFBIG;

	text = xcalloc(st.st_size + 1, 1);
	while (size < (size_t)st.st_size && (n = read(fd, text + size, st.st_size - size)) > 0)
		size += n;
	if (n < 0)
		return last_error();
	*ret = TAKE_PTR(text);
	*ret_size = size;
	return 0;
}

int io_job_write(int fd, const void *bytes, size_t size)
{
	for (ssize_t n, done = 0; done < (ssize_t)size; done += n)
		if ((n = write(fd, (const char *)bytes + done, size - done)) <= 0)
			return last_error();
	return 0;
}

const char *io_job_strerror(int error)
{
	return error == -EBADFD ? "it is not a regular file" : strerror(-error);
}
