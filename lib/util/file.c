/* SPDX-License-Identifier: MIT */
/* Reads small files into a buffer that grows as needed. */
#include "lib/util/file.h"

#include <sys/stat.h>

#define MIN_CAPACITY 8192	/* enough for nearly every cgroup file in one read */
#define MAX_CAPACITY (16 << 20) /* so that an endless file is an error */

/* This must not abort, since the profiler reads files under its memory cap. */
static int read_text(int fd, bool is_attribute, struct file_text *buffer)
{
	size_t length = 0;

	for (;;) {
		if (length + 1 >= buffer->capacity) {
			size_t capacity = 2 * buffer->capacity ?: MIN_CAPACITY;
			char *text =
				capacity <= MAX_CAPACITY ? realloc(buffer->text, capacity) : NULL;

			if (!text)
				return capacity > MAX_CAPACITY ? -EFBIG : -ENOMEM;
			*buffer = (struct file_text){ text, capacity };
		}

		size_t room = buffer->capacity - length - 1;
		ssize_t n = is_attribute ? pread(fd, buffer->text + length, room, (off_t)length) :
					   read(fd, buffer->text + length, room);
		if (n < 0)
			return last_error();

		length += n;
		if (n == 0 || (is_attribute && (size_t)n < room))
			break;
	}
	buffer->text[length] = '\0';
	return 0;
}

int file_read(int dir_fd, const char *path, struct file_text *buffer)
{
	CLEANUP(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? last_error() : read_text(fd, false, buffer);
}

int file_read_attribute(int dir_fd, const char *path, struct file_text *buffer)
{
	CLEANUP(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? last_error() : read_text(fd, true, buffer);
}

int file_reread_attribute(int fd, struct file_text *buffer)
{
	return read_text(fd, true, buffer);
}

int file_read_long(int dir_fd, const char *path, long *ret)
{
	CLEANUP(file_text_done) struct file_text file = {};
	char *end;
	long value;
	int r;

	r = file_read(dir_fd, path, &file);
	if (r < 0)
		return r;

	value = strtol(file.text, &end, 10);
	if (end == file.text)
		return -EINVAL;

	*ret = value;
	return 0;
}

bool file_exists(int dir_fd, const char *path)
{
	struct stat st;

	return fstatat(dir_fd, path, &st, 0) == 0;
}

void file_text_done(struct file_text *buffer)
{
	free(buffer->text);
	*buffer = (struct file_text){};
}
