/* SPDX-License-Identifier: MIT */
/*
 * Inflates gzip members and splits lines. zlib's gzgets() is not used, since it silently drops
 * plain text after a member, and the good lines that share a buffer with damage.
 */
#include "lib/util/lines.h"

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
	bool in_gzip, damaged, allows_padding;

	char *text; /* from start to end, what is in no line yet */
	size_t start, end, capacity, max_bytes;

	uint8_t input[CHUNK_BYTES];
};

int lines_open(const char *path, size_t max_bytes, bool allows_padding, struct lines **ret)
{
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) :
			fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	struct lines *lines;

	if (fd < 0)
		return last_error();
	lines = *ret = xmalloc(sizeof(*lines));
	*lines = (struct lines){ fd, { lines->input }, .text = xmalloc(1), .max_bytes = max_bytes };
	lines->allows_padding = allows_padding;
	if (inflateInit2(&lines->stream, GZIP_ONLY + MAX_WBITS) != Z_OK)
		alloc_fail();
	return 0;
}

void lines_close(struct lines *lines)
{
	if (!lines)
		return;
	inflateEnd(&lines->stream);
	closep(&lines->fd);
	free(lines->text);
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

static int inflate_more(struct lines *lines)
{
	z_stream *stream = &lines->stream;
	int code;

	stream->next_out = (uint8_t *)lines->text + lines->end;
	stream->avail_out = CHUNK_BYTES;
	code = inflate(stream, Z_SYNC_FLUSH);
	if (code == Z_MEM_ERROR)
		alloc_fail();

	lines->end += CHUNK_BYTES - stream->avail_out;
	lines->damaged = code == Z_DATA_ERROR;
	lines->in_gzip = code != Z_STREAM_END;
	return code != Z_BUF_ERROR;
}

/* Reads a piece of text, which may be empty. Returns 1, 0 at the end, or a negative errno. */
static int read_more(struct lines *lines)
{
	z_stream *stream = &lines->stream;
	bool follows_member = !lines->in_gzip && stream->total_in > 0;
	const uint8_t *newline;
	size_t n;
	int r = lines->damaged ? -EILSEQ : fill(lines, lines->in_gzip ? 1 : strlen(GZIP_MAGIC));

	if (r < 0)
		return r;
	if (lines->start > 0) {
		lines->end -= lines->start;
		memmove(lines->text, lines->text + TAKE(lines->start, 0), lines->end);
	}
	if (lines->capacity <= lines->end + CHUNK_BYTES) {
		lines->capacity = min_u64(2 * lines->end, lines->max_bytes) + CHUNK_BYTES + 1;
		lines->text = xreallocarray(lines->text, lines->capacity, 1);
	}

	if (follows_member && lines->allows_padding && stream->avail_in > 0 && !*stream->next_in) {
		for (; stream->avail_in > 0 && !*stream->next_in; stream->avail_in--)
			stream->next_in++;
		return 1;
	}
	if (follows_member)
		inflateReset(stream);
	if (!lines->in_gzip && (follows_member || lines->end == 0))
		lines->in_gzip = stream->avail_in >= strlen(GZIP_MAGIC) &&
				 memcmp(stream->next_in, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0;
	if (lines->in_gzip)
		return inflate_more(lines);

	newline = memchr(stream->next_in, '\n', stream->avail_in);
	n = newline ? (size_t)(newline + 1 - stream->next_in) : stream->avail_in;
	memcpy(lines->text + lines->end, stream->next_in, n);
	lines->end += n;
	stream->next_in += n;
	stream->avail_in -= n;
	return n > 0;
}

int lines_peek(struct lines *lines, size_t min_bytes, struct lines_text *ret)
{
	int r = 1;

	while (r > 0 && lines->end - lines->start < min_bytes)
		r = lines->end - lines->start > lines->max_bytes ? -EMSGSIZE : read_more(lines);
	*ret = (struct lines_text){ lines->text + lines->start, lines->end - lines->start, r == 0,
				    r == 0 && lines->in_gzip };
	return r < 0 ? r : 0;
}

int lines_next(struct lines *lines, struct lines_text *ret)
{
	const char *newline;
	size_t seen = 0;

	do {
		int r = lines_peek(lines, seen + 1, ret);

		if (r < 0)
			return r;
		newline = memchr(ret->text + seen, '\n', ret->length - seen);
		seen = ret->length;
	} while (!newline && !ret->unfinished);

	ret->length = newline ? (size_t)(newline - ret->text) : ret->length;
	ret->text[ret->length] = '\0';
	lines->start += ret->length + (newline != NULL);
	if (ret->length > lines->max_bytes)
		return -EMSGSIZE;
	if (newline || ret->length > 0)
		return 1;
	/* A member that is cut short gives its empty line only once. */
	return TAKE(lines->in_gzip, false);
}

double lines_progress(const struct lines *lines)
{
	struct stat file;

	if (fstat(lines->fd, &file) < 0 || !S_ISREG(file.st_mode) || file.st_size == 0)
		return -1;
	return (double)(lseek(lines->fd, 0, SEEK_CUR) - lines->stream.avail_in) /
	       (double)file.st_size;
}
