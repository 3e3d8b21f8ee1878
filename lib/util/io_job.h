/* SPDX-License-Identifier: MIT */
/* Disk I/O on a worker thread, so that a disk that hangs does not hold up the event loop. */
#pragma once

#include "lib/util/clock.h"
#include "lib/util/util.h"

/* A healthy disk reads or writes a few megabytes well within this. */
#define IO_JOB_OVERDUE_NS (10 * NS_PER_S)

struct event_base;

/* Only run() is required. It can outlive the owner, so it must touch nothing but the data. */
struct io_job_type {
	void (*run)(void *data); /* on the thread */
	void (*finish)(void *data,
		       void *owner); /* on the loop, unless cancelled; the slot is empty */
	void (*free_data)(void *data);
};

/* Holds one job at a time. Set the first two fields. */
struct io_job_slot {
	struct event_base *base;
	void *owner;
	struct io_job *job; /* NULL unless one is under way */
};

/*
 * Starts a job in an empty slot, and takes the data even on failure. The thread has the
 * capabilities that the caller has now. Returns 0 or a negative errno.
 */
MUST_CHECK int io_job_start(struct io_job_slot *slot, const struct io_job_type *type, void *data);

/* Empties the slot at once. The data is freed when run() returns, if it ever does. */
void io_job_cancel(struct io_job_slot *slot);

/* Finishes the job if it ends by the monotonic deadline. Returns whether the slot is empty. */
bool io_job_wait(struct io_job_slot *slot, uint64_t deadline_ns);

/* Returns for how long the job has been running, or 0 if none is. */
uint64_t io_job_age_ns(const struct io_job_slot *slot);

/* For run(): returns a hash that changes with a regular file, or 0 if there is no such file. */
uint64_t io_job_file_stamp(const char *path, uint64_t seed);

/*
 * For run(): reads a whole file, and adds a NUL. The caller frees the text. Returns 0, -EFBIG past
 * the limit, -EBADFD for a pipe, device or folder, or another negative errno.
 */
MUST_CHECK int io_job_read_file(int dir_fd, const char *path, size_t max_bytes, char **ret,
				size_t *ret_size);

/* For run(): writes all the bytes. Returns 0 or a negative errno. */
MUST_CHECK int io_job_write(int fd, const void *bytes, size_t size);

/* Describes an error of io_job_read_file(). */
const char *io_job_strerror(int error);
