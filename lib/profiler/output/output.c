/* SPDX-License-Identifier: MIT */
/* Holds the table of formats, and writes through zlib to a temporary file that is then renamed. */
#include "lib/profiler/output/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

#include "lib/profiler/output/formats.h"
#include "lib/util/clock.h"

#define BUFFER_BYTES 131072

static const struct profile_format formats[] = {
	{ "stacks", { ".stacks" }, false, stacks_write },
	{ "folded", { ".folded", ".collapsed" }, false, folded_write },
	{ "pprof", { ".pprof", ".pb" }, true, pprof_write },
	{ "svg", { ".svg" }, false, svg_write },
};

struct profile_output {
	int fd;
	char *path;	 /* NULL for a pipe or a device, which is written directly */
	char *temporary; /* set while that file exists */
	bool gz_suffix, is_stdout;
	gzFile file;
	FILE *stream;
	int error; /* of the first write that failed */
};

const struct profile_format *profile_format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (streq(name, formats[i].name))
			return &formats[i];
	return NULL;
}

static bool ends_with(const char *text, size_t length, const char *suffix)
{
	size_t n = strlen(suffix);

	return length >= n && strncasecmp(text + length - n, suffix, n) == 0;
}

const struct profile_format *profile_format_of_path(const char *path)
{
	bool gz = ends_with(path, strlen(path), ".gz");
	size_t length = strlen(path) - (gz ? strlen(".gz") : 0);

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		for (size_t j = 0; j < ARRAY_SIZE(formats[i].suffixes); j++)
			if (formats[i].suffixes[j] &&
			    ends_with(path, length, formats[i].suffixes[j]))
				return &formats[i];
	return gz ? profile_format_named("stacks") : NULL;
}

/* Makes a file beside the path, with the owner and mode of the one that it will replace. */
static int create_temporary(struct profile_output *output)
{
	const char *slash = strrchr(output->path, '/');
	CLEANUP(freep) char *name = NULL;
	struct stat old;
	bool replaces = stat(output->path, &old) == 0;

	name = xasprintf("%.*s.cgperf-%d-%" PRIx64, slash ? (int)(slash + 1 - output->path) : 0,
			 output->path, getpid(), monotonic_ns());
	output->fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
	if (output->fd < 0)
		return last_error();
	output->temporary = TAKE_PTR(name);

	/* Only root can give a file away. The group's rights must not pass to another group. */
	if (replaces && fchown(output->fd, old.st_uid, old.st_gid) < 0 &&
	    fchown(output->fd, -1, old.st_gid) < 0)
		old.st_mode &= ~S_IRWXG;
	if (replaces)
		fchmod(output->fd, old.st_mode & ACCESSPERMS);
	return 0;
}

static void remove_temporary(struct profile_output *output)
{
	closep(&output->fd);
	if (output->temporary)
		unlink(output->temporary);
	free(TAKE_PTR(output->temporary));
}

static bool is_standard_output(const struct stat *file)
{
	struct stat out;

	return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == file->st_dev &&
	       out.st_ino == file->st_ino;
}

static int find_destination(struct profile_output *output, const char *path)
{
	struct stat file;
	bool exists = stat(path, &file) == 0;
	int r;

	if (streq(path, "-") || (exists && is_standard_output(&file))) {
		output->is_stdout = true;
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
		return output->fd < 0 ? last_error() : 0;
	}
	if (!exists && (errno != ENOENT || !*path))
		return last_error();

	/* For a regular file, this only checks the permission. */
	if (exists) {
		output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
		if (output->fd < 0)
			return last_error();
		if (!S_ISREG(file.st_mode))
			return 0;
		closep(&output->fd);
	}

	output->path = exists ? realpath(path, NULL) : strdup(path);
	if (!output->path)
		return last_error();

	/* The file is removed again, so that a process killed while it samples leaves nothing. */
	r = create_temporary(output);
	remove_temporary(output);
	return r;
}

int profile_output_open(const char *path, struct profile_output **ret)
{
	CLEANUP(profile_output_freep) struct profile_output *output = xmalloc(sizeof(*output));
	int r;

	*output = (struct profile_output){ .fd = -1,
					   .gz_suffix = ends_with(path, strlen(path), ".gz") };
	r = find_destination(output, path);
	if (r < 0)
		return r;

	*ret = TAKE_PTR(output);
	return 0;
}

bool profile_output_is_stdout(const struct profile_output *output)
{
	return output->is_stdout;
}

bool profile_output_is_file(const struct profile_output *output)
{
	return output->path != NULL;
}

static ssize_t write_through_zlib(void *cookie, const char *data, size_t size)
{
	struct profile_output *output = cookie;

	if (!output->error && gzfwrite(data, 1, size, output->file) != size)
		output->error = last_error();
	return (ssize_t)size;
}

int profile_output_begin(struct profile_output *output, bool compress, FILE **ret)
{
	const cookie_io_functions_t functions = { .write = write_through_zlib };
	int r = output->path ? create_temporary(output) : 0;

	if (r < 0)
		return r;

	/* Level 1 is the fastest, and the user is waiting. With T, zlib does not compress. */
	output->file =
		ALLOC_CHECK(gzdopen(output->fd, compress || output->gz_suffix ? "w1" : "wT"));
	output->fd = -1;
	gzbuffer(output->file, BUFFER_BYTES);

	output->stream = ALLOC_CHECK(fopencookie(output, "w", functions));
	*ret = output->stream;
	return 0;
}

static int close_streams(struct profile_output *output)
{
	if (output->stream)
		fclose(TAKE_PTR(output->stream));
	if (output->file && gzclose(TAKE_PTR(output->file)) != Z_OK && !output->error)
		output->error = last_error();
	return output->error;
}

int profile_output_commit(struct profile_output *output)
{
	int r = close_streams(output);

	if (r < 0 || !output->temporary)
		return r;
	if (rename(output->temporary, output->path) < 0)
		return last_error();
	free(TAKE_PTR(output->temporary));
	return 0;
}

int profile_output_write(struct profile_output *output, const struct profile_format *format,
			 const struct profile *profile)
{
	FILE *stream;
	int r = profile_output_begin(output, format->binary, &stream);

	if (r < 0)
		return r;
	format->write(profile, stream);
	return profile_output_commit(output);
}

void profile_output_free(struct profile_output *output)
{
	if (!output)
		return;
	close_streams(output);
	remove_temporary(output);
	free(output->path);
	free(output);
}
