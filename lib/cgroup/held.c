/* SPDX-License-Identifier: MIT */
#include "lib/cgroup/held.h"

bool held_files_read(struct held_files *held, int hierarchy, const char *name,
		     struct file_text *buffer)
{
	for (struct held_file *file = held->files; file < held->files + held->n; file++) {
		if (file->hierarchy != hierarchy || !streq(file->name, name))
			continue;
		if (file_reread_attribute(file->fd, buffer) == 0)
			return true;
		close(file->fd);
		*file = held->files[--held->n];
		break;
	}
	return false;
}

void held_files_add(struct held_files *held, int hierarchy, int dir_fd, const char *name)
{
	int fd =
		held->n < ARRAY_SIZE(held->files) ? openat(dir_fd, name, O_RDONLY | O_CLOEXEC) : -1;

	if (fd >= 0)
		held->files[held->n++] = (struct held_file){ name, hierarchy, fd };
}

void held_files_done(struct held_files *held)
{
	while (held->n > 0)
		close(held->files[--held->n].fd);
}
