/* SPDX-License-Identifier: MIT */
#include "client/cgperf/common/tempfile.h"

#include <fcntl.h>
#include <limits.h>

const char *tempfile_folder(void)
{
	const char *folder = secure_getenv("TMPDIR");

	return folder && *folder ? folder : "/var/tmp";
}

/* Not every file system has O_TMPFILE. */
int tempfile_open(int *ret_fd)
{
	CLEANUP(closep) int fd = -1;
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/cgperf-XXXXXX", tempfile_folder()) >=
	    (int)sizeof(path))
		return -ENAMETOOLONG;
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0 || unlink(path) < 0)
		return last_error();

	*ret_fd = TAKE_FD(fd);
	return 0;
}
