/* SPDX-License-Identifier: MIT */
#include <fcntl.h>

#include "lib/profiler/output/loader.h"
#include "lib/util/escape.h"

#define CHUNK_BYTES 65536
#define SNIFFED_BYTES 64
/* Of a line, or of a pprof file once it is inflated. */
#define MAX_PIECE_MIB 256

static void loader_done(struct loader *loader)
{
	if (loader->file)
		gzclose(loader->file);
	free(loader->data);
}

int loader_no_memory(struct loader *loader)
{
	return problem_set(loader->why, -ENOMEM, "out of memory");
}

int loader_refuse_line(struct loader *loader, const char *reason)
{
	return problem_set(loader->why, -EBADMSG, "line %zu: %s", loader->n_lines, reason);
}

static int make_room(struct loader *loader)
{
	size_t capacity = 2 * (loader->end - loader->start + CHUNK_BYTES);
	char *grown;

	if (loader->start > 0) {
		loader->end -= loader->start;
		memmove(loader->data, loader->data + TAKE(loader->start, 0), loader->end);
	}
	if (loader->end > (size_t)MAX_PIECE_MIB << 20)
		return problem_set(loader->why, -EFBIG,
				   "a line, or a pprof file, may have at most %d MiB",
				   MAX_PIECE_MIB);
	if (loader->capacity >= loader->end + CHUNK_BYTES)
		return 0;

	grown = realloc(loader->data, capacity);
	if (!grown)
		return loader_no_memory(loader);
	loader->data = grown;
	loader->capacity = capacity;
	return 0;
}

/* Returns how many bytes it has added, which is 0 at the end. */
static int read_more(struct loader *loader)
{
	int n = make_room(loader), error;

	if (n < 0)
		return n;
	n = gzread(loader->file, loader->data + loader->end, CHUNK_BYTES);
	gzerror(loader->file, &error);
	if (error == Z_ERRNO)
		return problem_set(loader->why, last_error(), "%s", strerror(errno));
	if (error != Z_OK)
		return problem_set(loader->why, -EBADMSG, "the gzip data is %s",
				   error == Z_BUF_ERROR ? "cut short" : "damaged");
	loader->end += n;
	return n;
}

int loader_read_all(struct loader *loader)
{
	int r;

	while ((r = read_more(loader)) > 0)
		continue;
	return r;
}

int loader_next_line(struct loader *loader)
{
	size_t seen = 0;
	char *end;

	loader->line = NULL;
	loader->n_lines++;
	while (!(end = memchr(loader->data + loader->start + seen, '\n',
			      loader->end - loader->start - seen))) {
		int r;

		seen = loader->end - loader->start;
		r = read_more(loader);
		if (r == 0 && seen > 0)
			return loader_refuse_line(loader,
						  "it has no newline, so the file is cut short");
		if (r <= 0)
			return r;
	}

	loader->line = loader->data + loader->start;
	loader->start = end + 1 - loader->data;
	if (memchr(loader->line, '\0', end - loader->line))
		return loader_refuse_line(loader, "this is not text");
	while (end > loader->line && strchr(" \t\r", end[-1]))
		end--;
	*end = '\0';
	return 0;
}

int loader_count(struct loader *loader, struct call_node *leaf, uint64_t weight)
{
	if (!leaf)
		return loader_no_memory(loader);
	if (calltree_count(loader->tree, leaf, loader->side, weight) < 0)
		return problem_set(loader->why, -ERANGE, "the counts are too large to add up");
	return 0;
}

int loader_set_event(struct loader *loader, const char *event)
{
	CLEANUP(freep) char *printable = escape_leniently(event);
	size_t length;

	if (!printable)
		return loader_no_memory(loader);

	/* A long one is cut between characters. */
	length = strnlen(printable, sizeof(loader->origin.event) - 1);
	while ((printable[length] & 0xc0) == 0x80)
		length--;
	*(char *)mempcpy(loader->origin.event, printable, length) = '\0';
	return 0;
}

static bool starts_with(const struct loader *loader, const char *prefix)
{
	return loader->end >= strlen(prefix) && memcmp(loader->data, prefix, strlen(prefix)) == 0;
}

static bool is_binary(const struct loader *loader)
{
	for (size_t i = 0; i < min_u64(loader->end, SNIFFED_BYTES); i++)
		if ((unsigned char)loader->data[i] < '\t')
			return true;
	return false;
}

static int load_text(struct loader *loader)
{
	const char *count;
	int r;

	do
		r = loader_next_line(loader);
	while (r == 0 && loader->line && (!*loader->line || *loader->line == '#'));
	if (r < 0 || !loader->line)
		return r;

	count = strrchr(loader->line, ' ');
	if (count && !count[1 + strspn(count + 1, "0123456789")])
		return folded_load(loader);
	if (stacks_is_header(loader->line))
		return stacks_load(loader);
	return problem_set(loader->why, -EBADMSG,
			   "this is not a profile as stacks, folded or pprof");
}

/* Folded stacks start with a thread's name, which can be anything, so a start proves nothing. */
static int load_any_format(struct loader *loader)
{
	const char *advice = NULL;
	int r = read_more(loader);

	if (r < 0)
		return r;
	if (starts_with(loader, "<?xml") || starts_with(loader, "<svg"))
		advice = "this is a drawing; record the profile as stacks, folded or pprof";
	if (starts_with(loader, "PERFILE2"))
		advice = "this is perf's own format; give what perf script makes of it";

	r = is_binary(loader) ? pprof_load(loader) : load_text(loader);
	return r < 0 && advice ? problem_set(loader->why, -EBADMSG, "%s", advice) : r;
}

int profile_load(const char *path, struct calltree *tree, enum side side, struct problem *why,
		 struct profile_origin *ret)
{
	CLEANUP(loader_done) struct loader loader = { tree, side, why };
	CLEANUP(closep)
	int fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
				    open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int r;

	if (fd < 0)
		return problem_set(why, last_error(), "%s", strerror(errno));
	loader.file = gzdopen(fd, "r");
	if (!loader.file)
		return loader_no_memory(&loader);
	fd = -1;

	r = load_any_format(&loader);
	if (r < 0)
		return r;
	if (tree->root.weights.total[side] == 0)
		return problem_set(why, -ENODATA, "it has no samples");

	*ret = loader.origin;
	return 0;
}
