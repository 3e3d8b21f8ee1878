/* SPDX-License-Identifier: MIT */
/* Writes each snapshot as a line of JSON, through zlib, and flushes it. */
#include "client/cgperf/recording/writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "lib/util/alloc.h"
#include "proto/json.h"

#define HEADER_START \
	"{\"" RECORDING_KEY "\":" STRINGIFY(RECORDING_VERSION) ",\"cgperf\":\"" PACKAGE_VERSION "\""
#define BUFFER_BYTES 65536

struct recording_writer {
	gzFile file;
};

/* Returns a descriptor. A device, a pipe or an empty file, as mktemp makes, is always accepted. */
static int open_output(const char *path, unsigned flags)
{
	/* A recording holds what only the daemon's group may ask for. */
	mode_t mode = flags & RECORDING_ANONYMIZED ? 0666 : 0640;
	int truncation = flags & RECORDING_REPLACE ? O_TRUNC : 0;
	CLEANUP(closep) int fd = -1;
	struct stat file;

	if (streq(path, "-")) {
		fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
		return fd < 0 ? last_error() : TAKE_FD(fd);
	}

	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | truncation, mode);
	if (fd < 0 || fstat(fd, &file) < 0)
		return last_error();
	return S_ISREG(file.st_mode) && file.st_size > 0 ? -EEXIST : TAKE_FD(fd);
}

/* A sync flush keeps the dictionary, so it costs only a few bytes. */
static int write_line(gzFile file, const char *text)
{
	if (gzputs(file, text) < 0 || gzputc(file, '\n') < 0 || gzflush(file, Z_SYNC_FLUSH) != Z_OK)
		return last_error();
	return 0;
}

int recording_create(const char *path, unsigned flags, struct recording_writer **ret)
{
	CLEANUP(recording_finishp) struct recording_writer *writer = xcalloc(1, sizeof(*writer));
	const char *suffix = strrchr(path, '.'), *header = HEADER_START "}";
	int r, fd = open_output(path, flags);

	if (fd < 0)
		return fd;

	/* With T, zlib passes the text through as it is. */
	writer->file =
		ALLOC_CHECK(gzdopen(fd, suffix && strcasecmp(suffix, ".gz") == 0 ? "w" : "wT"));
	gzbuffer(writer->file, BUFFER_BYTES);

	if (flags & RECORDING_ANONYMIZED)
		header = HEADER_START ",\"anonymized\":true}";
	r = write_line(writer->file, header);
	if (r < 0)
		return r;

	*ret = TAKE_PTR(writer);
	return 0;
}

int recording_write(struct recording_writer *writer, const Cgperf__V1__Snapshot *snapshot)
{
	CLEANUP(freep) char *json = NULL;

	return json_from_message(&snapshot->base, &json) ?: write_line(writer->file, json);
}

int recording_finish(struct recording_writer *writer)
{
	int r = writer && writer->file && gzclose(writer->file) != Z_OK ? last_error() : 0;

	free(writer);
	return r;
}
