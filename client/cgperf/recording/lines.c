/* SPDX-License-Identifier: MIT */
/*
 * Inflates gzip members and splits lines. zlib's gzgets() is not used, since it silently drops
 * plain text after a member, and the good lines that share a buffer with damage.
 */
#include "client/cgperf/recording/lines.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "lib/util/alloc.h"

#define CHUNK_BYTES 65536
#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_ONLY 16 /* added to zlib's window bits */

struct lines {
	int fd;
	z_stream stream; /* its input is what has been read and not used, also outside gzip */
	bool in_gzip;
	bool damaged;

	const uint8_t *piece; /* text that is in no line yet */
	size_t piece_bytes;

	char *line;
	size_t capacity;

	uint8_t input[CHUNK_BYTES];
	uint8_t inflated[CHUNK_BYTES];
};

DEFINE_CLEANUP(struct lines *, lines_close)

int lines_open(const char *path, struct lines **ret)
{
	CLEANUP(lines_closep) struct lines *lines = xcalloc(1, sizeof(*lines));

	lines->fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) :
			   fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	if (lines->fd < 0)
		return last_error();

	lines->stream.next_in = lines->input;
	if (inflateInit2(&lines->stream, GZIP_ONLY + MAX_WBITS) != Z_OK)
		alloc_fail();

	*ret = TAKE_PTR(lines);
	return 0;
}

void lines_close(struct lines *lines)
{
	if (!lines)
		return;
	inflateEnd(&lines->stream);
	closep(&lines->fd);
	free(lines->line);
	free(lines);
}

/* Reads until there are so many bytes of input, or the file ends. */
static int fill(struct lines *lines, size_t want_bytes)
{
	z_stream *stream = &lines->stream;

	while (stream->avail_in < want_bytes) {
		ssize_t n;

		stream->next_in = memmove(lines->input, stream->next_in, stream->avail_in);
		n = TEMP_FAILURE_RETRY(read(lines->fd, lines->input + stream->avail_in,
					    sizeof(lines->input) - stream->avail_in));
		if (n <= 0)
			return n < 0 ? last_error() : 0;
		stream->avail_in += n;
	}
	return 0;
}

/* These return 1 and set the piece, which may be empty, or 0 at the end of the file. */
static int next_inflated(struct lines *lines)
{
	z_stream *stream = &lines->stream;
	int code, r = lines->damaged ? -EILSEQ : fill(lines, 1);

	if (r < 0)
		return r;

	stream->next_out = lines->inflated;
	stream->avail_out = sizeof(lines->inflated);
	code = inflate(stream, Z_SYNC_FLUSH);
	if (code == Z_MEM_ERROR)
		alloc_fail();

	lines->piece = lines->inflated;
	lines->piece_bytes = sizeof(lines->inflated) - stream->avail_out;
	lines->damaged = code == Z_DATA_ERROR;
	lines->in_gzip = code != Z_STREAM_END;
	return code != Z_BUF_ERROR;
}

static int next_piece(struct lines *lines, bool starts_line)
{
	z_stream *stream = &lines->stream;
	const uint8_t *newline;
	int r;

	if (lines->in_gzip)
		return next_inflated(lines);

	r = fill(lines, strlen(GZIP_MAGIC));
	if (r < 0 || stream->avail_in == 0)
		return r;

	/* total_in is not 0 right after a member, and members may split a line. */
	lines->in_gzip = (starts_line || stream->total_in > 0) &&
			 stream->avail_in >= strlen(GZIP_MAGIC) &&
			 memcmp(stream->next_in, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0;
	if (stream->total_in > 0)
		inflateReset(stream);
	if (lines->in_gzip)
		return next_inflated(lines);

	newline = memchr(stream->next_in, '\n', stream->avail_in);
	lines->piece = stream->next_in;
	lines->piece_bytes = newline ? (size_t)(newline + 1 - lines->piece) : stream->avail_in;
	stream->next_in += lines->piece_bytes;
	stream->avail_in -= lines->piece_bytes;
	return 1;
}

static bool is_too_long(uint64_t length)
{
	return length > LINES_MAX_MIB * BIT(20);
}

/* Moves the piece into the line, up to a newline. Returns true if there was one. */
static bool take(struct lines *lines, uint64_t *length)
{
	const uint8_t *newline = memchr(lines->piece, '\n', lines->piece_bytes);
	size_t n = newline ? (size_t)(newline - lines->piece) : lines->piece_bytes;

	if (!is_too_long(*length + n)) {
		if (*length + n >= lines->capacity) {
			lines->capacity = min_u64(2 * (*length + n), LINES_MAX_MIB * BIT(20)) + 1;
			lines->line = xreallocarray(lines->line, lines->capacity, 1);
		}
		*(char *)mempcpy(lines->line + *length, lines->piece, n) = '\0';
	}

	*length += n;
	lines->piece += n + !!newline;
	lines->piece_bytes -= n + !!newline;
	return newline != NULL;
}

int lines_next(struct lines *lines, struct lines_line *ret)
{
	uint64_t length = 0;
	bool ended = false;

	while (!ended) {
		int r = lines->piece_bytes > 0 ? 1 : next_piece(lines, length == 0);

		if (r < 0)
			return r;
		if (r == 0)
			break;
		ended = take(lines, &length);
	}

	if (is_too_long(length))
		return -EMSGSIZE;
	/* A member that lacks its end counts once, as an unfinished line of no length. */
	if (!ended && length == 0 && !TAKE(lines->in_gzip, false))
		return 0;

	*ret = (struct lines_line){ length > 0 ? lines->line : "", length, !ended };
	return 1;
}

double lines_progress(const struct lines *lines)
{
	struct stat file;

	if (fstat(lines->fd, &file) < 0 || !S_ISREG(file.st_mode) || file.st_size == 0)
		return -1;
	return (double)(lseek(lines->fd, 0, SEEK_CUR) - lines->stream.avail_in) /
	       (double)file.st_size;
}
