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
#define GZIP_DEFLATE_MAGIC GZIP_MAGIC "\x08"
/* This holds a member's header with a file's name, and the code tables of its first block. */
#define TRIAL_BYTES 1024
#define MAX_PREFIX_BYTES 32
#define GZIP_ONLY 16 /* added to zlib's window bits */

struct lines {
	int fd;
	z_stream stream; /* its input is what has been read and not used, also outside gzip */
	bool in_gzip, damaged, allows_padding, is_text;
	const char
		*prefix; /* of the text of a member that follows a cut; NULL if none is expected */
	bool at_cut;	 /* such a member is next, and all the text before it has been read */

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

void lines_expect_cuts(struct lines *lines, const char *prefix)
{
	lines->prefix = prefix;
}

/* The magic number also turns up by chance in compressed data, so this inflates the first bytes. */
static bool is_at_member(struct lines *lines)
{
	uint8_t text[MAX_PREFIX_BYTES];
	z_stream trial = { .next_out = text,
			   .avail_out = min_u64(strlen(lines->prefix), sizeof(text)) };

	if (fill(lines, TRIAL_BYTES) < 0)
		return false;
	if (inflateInit2(&trial, GZIP_ONLY + MAX_WBITS) != Z_OK)
		alloc_fail();
	trial.next_in = lines->stream.next_in;
	trial.avail_in = lines->stream.avail_in;
	inflate(&trial, Z_SYNC_FLUSH);
	inflateEnd(&trial);
	return trial.avail_out == 0 && memcmp(text, lines->prefix, trial.total_out) == 0;
}

/* Whether a member may start at that offset, as far as the input that has been read shows. */
static bool may_be_member(const z_stream *stream, size_t offset)
{
	return memcmp(stream->next_in + offset, GZIP_DEFLATE_MAGIC,
		      min_u64(stream->avail_in - offset, strlen(GZIP_DEFLATE_MAGIC))) == 0;
}

/*
 * Returns how many of the next n bytes surely belong to the part that is being read, which is 0
 * only if a member starts here. inflate() must not see that, since it would make wrong text of it.
 */
static size_t bytes_before_cut(struct lines *lines, size_t n)
{
	const z_stream *stream = &lines->stream;
	bool has_begun = lines->in_gzip ? stream->total_in > 0 : lines->end > 0;
	const uint8_t *at;

	if (!lines->prefix || n == 0)
		return n;
	if (has_begun && may_be_member(stream, 0) && is_at_member(lines))
		return 0;
	for (at = stream->next_in + 1; (at = memchr(at, GZIP_MAGIC[0], stream->next_in + n - at));
	     at++)
		if (may_be_member(stream, at - stream->next_in))
			return at - stream->next_in;
	return n;
}

static void leave_member(struct lines *lines)
{
	inflateReset(&lines->stream);
	lines->in_gzip = lines->damaged = lines->at_cut = false;
}

bool lines_skip_damage(struct lines *lines)
{
	z_stream *stream = &lines->stream;

	while (fill(lines, 1) == 0 && stream->avail_in > 0) {
		size_t n = bytes_before_cut(lines, stream->avail_in);

		if (n == 0) {
			leave_member(lines);
			lines->start = lines->end;
			return true;
		}
		stream->next_in += n;
		stream->avail_in -= n;
	}
	return false;
}

static int inflate_more(struct lines *lines)
{
	z_stream *stream = &lines->stream;
	size_t n = bytes_before_cut(lines, stream->avail_in);
	size_t held_back = TAKE(stream->avail_in, n) - n;
	int code;

	stream->next_out = (uint8_t *)lines->text + lines->end;
	stream->avail_out = CHUNK_BYTES;
	code = inflate(stream, Z_SYNC_FLUSH);
	if (code == Z_MEM_ERROR)
		alloc_fail();

	stream->avail_in += held_back;
	lines->at_cut = code == Z_BUF_ERROR && held_back > 0;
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

	if (r < 0 || lines->at_cut)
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
	if (!lines->in_gzip && (follows_member || lines->end == 0 ||
				(lines->is_text && lines->text[lines->end - 1] == '\n')))
		lines->in_gzip = stream->avail_in >= strlen(GZIP_MAGIC) &&
				 memcmp(stream->next_in, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0;
	if (lines->in_gzip)
		return inflate_more(lines);

	newline = memchr(stream->next_in, '\n', stream->avail_in);
	n = newline ? (size_t)(newline + 1 - stream->next_in) : stream->avail_in;
	n = bytes_before_cut(lines, n);
	lines->at_cut = n == 0 && stream->avail_in > 0;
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

int lines_peek_text(struct lines *lines, size_t min_bytes, struct lines_text *ret)
{
	lines->is_text = true;
	return lines_peek(lines, min_bytes, ret);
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
	/* A part that is cut short gives its empty line only once. */
	if (lines->at_cut) {
		leave_member(lines);
		return 1;
	}
	return TAKE(lines->in_gzip, false);
}

void lines_replace_rest(struct lines *lines, char *text, size_t length)
{
	free(TAKE(lines->text, text));
	lines->start = 0;
	lines->end = length;
	lines->capacity = length + 1;
	lines->max_bytes = max_u64(lines->max_bytes, length);
}

double lines_progress(const struct lines *lines)
{
	struct stat file;

	if (fstat(lines->fd, &file) < 0 || !S_ISREG(file.st_mode) || file.st_size == 0)
		return -1;
	return (double)(lseek(lines->fd, 0, SEEK_CUR) - lines->stream.avail_in) /
	       (double)file.st_size;
}
