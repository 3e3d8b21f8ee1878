/* SPDX-License-Identifier: MIT */
/* Stands in for tmpfile(), which ignores $TMPDIR. */
#include "client/cgperf/common/tempfile.h"

#include <fcntl.h>

#include "lib/util/alloc.h"

const char *tempfile_folder(void)
{
	const char *folder = secure_getenv("TMPDIR");

	return folder && *folder ? folder : "/var/tmp";
}

FILE *tempfile_open(void)
{
	/* Not every file system has O_TMPFILE. */
	CLEANUP(freep) char *path = xasprintf("%s/cgperf-XXXXXX", tempfile_folder());
	CLEANUP(closep) int fd = mkostemp(path, O_CLOEXEC);

	return fd < 0 || unlink(path) < 0 ? NULL : ALLOC_CHECK(fdopen(TAKE_FD(fd), "w+"));
}
