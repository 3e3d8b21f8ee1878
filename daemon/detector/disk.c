/* SPDX-License-Identifier: MIT */
#include "daemon/detector/disk.h"

#include <fcntl.h>
#include <limits.h>

void contents_done(struct contents *contents)
{
	free(TAKE(*contents, (struct contents){}).text);
}

/* A file that grows meanwhile is read as far as it went at first. */
int disk_read(int dir_fd, const char *path, size_t max_bytes, struct contents *ret)
{
	CLEANUP(contents_done) struct contents contents = {};
	CLEANUP(closep) int fd = -1;
	struct stat st;
	ssize_t n;

	if (fstatat(dir_fd, path, &st, 0) < 0)
		return last_error();
	if (!S_ISREG(st.st_mode))
		return -EBADFD;
	fd = openat(dir_fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return last_error();
	if ((uint64_t)st.st_size > max_bytes)
		return -EFBIG;

	contents.text = malloc(st.st_size + 1);
	if (!contents.text)
		return -ENOMEM;
	while ((n = read(fd, contents.text + contents.size, st.st_size - contents.size)) > 0)
		contents.size += n;
	if (n < 0)
		return last_error();

	contents.text[contents.size] = '\0';
	*ret = TAKE(contents, (struct contents){});
	return 0;
}

const char *disk_error(int error)
{
	return error == -EBADFD ? "it is not a regular file" : strerror(-error);
}

static int write_new(int dir_fd, const char *name, const char *text)
{
	CLEANUP(closep)
	int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return last_error();
	for (size_t left = strlen(text); left > 0;) {
		ssize_t n = write(fd, text, left);

		if (n <= 0)
			return last_error();
		text += n;
		left -= n;
	}
	return fsync(fd) < 0 || close(TAKE_FD(fd)) < 0 ? last_error() : 0;
}

int disk_replace(int dir_fd, const char *name, const char *text)
{
	char draft[NAME_MAX + 1];
	int r;

	snprintf(draft, sizeof(draft), "%s.new", name);
	unlinkat(dir_fd, draft, 0); /* what a writer that was killed has left */

	r = write_new(dir_fd, draft, text);
	if (r == 0 && renameat(dir_fd, draft, dir_fd, name) < 0)
		r = last_error();
	if (r < 0) {
		unlinkat(dir_fd, draft, 0);
		return r;
	}
	/* Some file systems cannot sync a folder. */
	return fsync(dir_fd) < 0 && errno != EINVAL ? last_error() : 0;
}
