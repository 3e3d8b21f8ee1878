/* SPDX-License-Identifier: MIT */
#include "lib/util/memstream.h"

static ssize_t append(void *cookie, const char *bytes, size_t size)
{
	struct memstream *stream = cookie;

	if (stream->size + size >= stream->capacity) {
		size_t capacity = 2 * stream->capacity + size + 1;
		char *text = realloc(stream->text, capacity);

		if (!text)
			return 0;
		stream->text = text;
		stream->capacity = capacity;
	}
	memcpy(stream->text + stream->size, bytes, size);
	stream->size += size;
	stream->text[stream->size] = '\0';
	return (ssize_t)size;
}

FILE *memstream_open(struct memstream *stream)
{
	stream->file = fopencookie(stream, "w", (cookie_io_functions_t){ .write = append });
	return stream->file;
}

int memstream_take(struct memstream *stream, char **ret)
{
	if (fflush(stream->file) != 0 || ferror(stream->file))
		return -ENOMEM;
	stream->text = stream->text ?: strdup("");
	if (!stream->text)
		return -ENOMEM;
	*ret = TAKE_PTR(stream->text);
	return 0;
}

void memstream_done(struct memstream *stream)
{
	if (stream->file)
		fclose(TAKE_PTR(stream->file));
	free(TAKE_PTR(stream->text));
}
