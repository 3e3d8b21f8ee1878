/* SPDX-License-Identifier: MIT */
/* Names, appends to and removes the files of segments. They are ordered by number, not by time. */
#include "daemon/archive/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/util/alloc.h"
#include "lib/util/hash.h"
#include "lib/util/io_job.h"
#include "lib/util/parse.h"

#define BLOCK_BYTES 4096

/* Incidents are few, and a reader takes all their segments. */
#define INCIDENTS_SPAN_NS (3600 * NS_PER_S)

/* Segments go whole, so none spans more than this part of the age. */
#define SPAN_DIVISOR 8

/*
 * Seconds take ten times the room of snapshots, so they get only a part of it. Incidents have a
 * part from which nothing else can push them.
 */
#define SECONDS_DIVISOR 4
#define INCIDENTS_DIVISOR 8

/* A kill can leave the last segment without a whole record, but not the one before. */
#define POSITION_SEGMENTS 2

static const char *const suffixes[SEGMENT_KINDS] = {
	[SEGMENT_KIND(SNAPSHOTS)] = ".snapshots.zst",
	[SEGMENT_KIND(SECONDS)] = ".seconds.zst",
	[SEGMENT_KIND(INCIDENTS)] = ".incidents.zst",
};

struct folder_file {
	Cgperf__V1__Segment segment;
	uint64_t bytes;
	uint64_t expires_ns; /* monotonic, so that a step of the wall clock removes nothing */
	struct folder_file *prev, *next;
};

struct folder_name {
	char text[64];
};

static struct folder_name name_of(const Cgperf__V1__Segment *segment)
{
	struct folder_name name;

	snprintf(name.text, sizeof(name.text), "%010ju-%ju%s", (uintmax_t)segment->number,
		 (uintmax_t)segment->time_ns, suffixes[segment->kind]);
	return name;
}

static Cgperf__V1__Segment segment_of(int kind, uint64_t number, uint64_t time_ns)
{
	Cgperf__V1__Segment segment = CGPERF__V1__SEGMENT__INIT;

	PROTO_SET(&segment, kind, kind);
	PROTO_SET(&segment, number, number);
	PROTO_SET(&segment, time_ns, time_ns);
	return segment;
}

static bool parse_name(const char *name, Cgperf__V1__Segment *ret)
{
	const char *rest = name;
	uint64_t number, time_ns;

	if (parse_digits(&rest, &number) < 0 || *rest++ != '-' || parse_digits(&rest, &time_ns) < 0)
		return false;
	for (int kind = SEGMENT_KIND(SNAPSHOTS); kind < SEGMENT_KINDS; kind++) {
		*ret = segment_of(kind, number, time_ns);
		if (streq(name, name_of(ret).text))
			return true;
	}
	return false;
}

int folder_list(const char *path, struct arena *arena, Cgperf__V1__History *ret)
{
	struct dirent **entries;
	int n = scandir(path, &entries, NULL, alphasort);

	if (n < 0)
		return errno == ENOENT ? 0 : last_error();
	ret->segments = arena_alloc(arena, n, sizeof(Cgperf__V1__Segment *));
	for (int i = 0; i < n; i++) {
		Cgperf__V1__Segment *segment = arena_alloc(arena, 1, sizeof(*segment));

		if (parse_name(entries[i]->d_name, segment))
			ret->segments[ret->n_segments++] = segment;
		free(entries[i]);
	}
	free(entries);
	return 0;
}

int folder_read(const char *path, const Cgperf__V1__Segment *segment, struct arena *arena,
		Cgperf__V1__History *ret)
{
	CLEANUP(freep) char *file = xasprintf("%s/%s", path, name_of(segment).text);
	CLEANUP(freep) char *bytes = NULL;
	size_t size;
	int r = io_job_read_file(AT_FDCWD, file, SEGMENT_MAX_BYTES, &bytes, &size);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	ret->has_bytes = true;
	ret->bytes =
		(ProtobufCBinaryData){ size, memcpy(arena_alloc(arena, size + 1, 1), bytes, size) };
	return 0;
}

Cgperf__V1__Resume folder_read_position(const char *path)
{
	Cgperf__V1__History history = CGPERF__V1__HISTORY__INIT;
	Cgperf__V1__Resume position = CGPERF__V1__RESUME__INIT;
	CLEANUP(arena_done) struct arena arena = {};
	size_t i = folder_list(path, &arena, &history) == 0 ? history.n_segments : 0;

	for (int tries = 0; !position.has_since_ns && tries < POSITION_SEGMENTS && i-- > 0;) {
		Cgperf__V1__ArchiveRecord *record;
		struct segment_reader reader;

		if (history.segments[i]->kind != SEGMENT_KIND(SNAPSHOTS) ||
		    folder_read(path, history.segments[i], &arena, &history) < 0)
			continue;
		segment_reader_init(&reader, history.bytes.data, history.bytes.len);
		while (segment_reader_next(&reader, &record) > 0)
			if (record->resume)
				position = *record->resume;
		tries++;
	}
	position.base.n_unknown_fields = 0;
	return position;
}

uint64_t folder_span_ns(const struct archive_limits *limits, Cgperf__V1__Segment__Kind kind)
{
	return min_u64(limits->max_age_ns / SPAN_DIVISOR,
		       kind == SEGMENT_KIND(INCIDENTS) ? INCIDENTS_SPAN_NS : SEGMENT_MAX_SPAN_NS);
}

static uint64_t on_disk(uint64_t bytes)
{
	return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static struct folder_file *add_file(struct folder *folder, Cgperf__V1__Segment segment,
				    uint64_t age_ns)
{
	struct folder_file *file = xcalloc(1, sizeof(*file));
	uint64_t kept_ns =
		folder->limits.max_age_ns + folder_span_ns(&folder->limits, segment.kind);

	file->segment = segment;
	file->expires_ns = monotonic_ns() + saturating_sub(kept_ns, age_ns);
	DL_APPEND(folder->files, file);
	folder->next_number = max_u64(folder->next_number, segment.number + 1);
	return file;
}

static void set_size(struct folder *folder, struct folder_file *file, uint64_t bytes)
{
	folder->bytes += on_disk(bytes) - on_disk(TAKE(file->bytes, bytes));
}

static void free_files(struct folder_file *files)
{
	while (files)
		free(TAKE(files, files->next));
}

static void close_folder(struct folder *folder)
{
	if (folder->is_locked)
		close(folder->fd);
	for (int kind = 0; kind < SEGMENT_KINDS; kind++)
		ZSTD_freeCCtx(TAKE(folder->open[kind], (struct folder_open_segment){}).compressor);
	folder->is_locked = false;
}

/* Only a file that is new to this run has its age taken from the wall clock. */
static void list_files(struct folder *folder, int fd, const Cgperf__V1__History *list)
{
	struct folder_file *before = TAKE_PTR(folder->files), *known, *file;
	struct stat st;

	folder->bytes = 0;
	for (size_t i = 0; i < list->n_segments; i++) {
		const Cgperf__V1__Segment *segment = list->segments[i];

		if (fstatat(fd, name_of(segment).text, &st, 0) < 0)
			continue;
		file = add_file(folder, *segment,
				saturating_sub(clock_ns(CLOCK_REALTIME), segment->time_ns));
		set_size(folder, file, st.st_size);
		LL_SEARCH_SCALAR(before, known, segment.number, segment->number);
		if (known)
			file->expires_ns = known->expires_ns;
	}
	free_files(before);
}

static int open_folder(struct folder *folder)
{
	CLEANUP(freep) char *above = xstrdup(folder->path);
	CLEANUP(arena_done) struct arena arena = {};
	Cgperf__V1__History list = CGPERF__V1__HISTORY__INIT;
	CLEANUP(closep) int fd = -1;
	int r;

	mkdir(dirname(above), 0700);
	if (mkdir(folder->path, 0700) < 0 && errno != EEXIST)
		return last_error();
	fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK ? -EBUSY : last_error();
	r = folder_list(folder->path, &arena, &list);
	if (r < 0)
		return r;

	list_files(folder, fd, &list);
	folder->fd = TAKE_FD(fd);
	folder->is_locked = true;
	return 0;
}

static void remove_file(struct folder *folder, struct folder_file *file)
{
	unlinkat(folder->fd, name_of(&file->segment).text, 0);
	set_size(folder, file, 0);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list */
	DL_DELETE(folder->files, file);
	free(file);
}

static bool is_open(const struct folder *folder, const struct folder_file *file)
{
	const struct folder_open_segment *open = &folder->open[file->segment.kind];

	return open->compressor && open->number == file->segment.number;
}

static void limit_kind(struct folder *folder, Cgperf__V1__Segment__Kind kind, uint64_t max_bytes)
{
	struct folder_file *file, *next;
	uint64_t bytes = 0;

	DL_FOREACH (folder->files, file)
		bytes += file->segment.kind == kind ? on_disk(file->bytes) : 0;
	DL_FOREACH_SAFE (folder->files, file, next)
		if (file->segment.kind == kind && !is_open(folder, file) && bytes > max_bytes) {
			bytes -= on_disk(file->bytes);
			remove_file(folder, file);
		}
}

/* Removes the oldest, until the rest are within the limits. Returns whether they are. */
static bool make_room(struct folder *folder, const struct folder_file *kept)
{
	uint64_t max_bytes = folder->limits.max_bytes;
	struct folder_file *file, *next;

	limit_kind(folder, SEGMENT_KIND(SECONDS), max_bytes / SECONDS_DIVISOR);
	limit_kind(folder, SEGMENT_KIND(INCIDENTS), max_bytes / INCIDENTS_DIVISOR);
	folder->oldest_ns = 0;
	DL_FOREACH_SAFE (folder->files, file, next)
		if ((file != kept && monotonic_ns() >= file->expires_ns) ||
		    (folder->bytes > max_bytes && !is_open(folder, file) &&
		     file->segment.kind != SEGMENT_KIND(INCIDENTS)))
			remove_file(folder, file);
		else if (!folder->oldest_ns && file->segment.kind == SEGMENT_KIND(SNAPSHOTS))
			folder->oldest_ns = file->segment.time_ns;
	return folder->bytes <= max_bytes;
}

static int append_bytes(const struct folder *folder, const struct folder_file *file,
			const struct packer *bytes, bool is_new)
{
	CLEANUP(closep)
	int fd = openat(folder->fd, name_of(&file->segment).text,
			O_WRONLY | O_APPEND | O_CLOEXEC | (is_new ? O_CREAT | O_EXCL : 0), 0600);
	int r = fd < 0 ? last_error() : io_job_write(fd, bytes->bytes, bytes->size);

	if (r < 0)
		return r;

	/* Some file systems cannot sync a folder. */
	if (fdatasync(fd) < 0 || (is_new && fsync(folder->fd) < 0 && errno != EINVAL))
		return last_error();
	return 0;
}

static int write_records(struct folder *folder, int kind, const struct folder_write *records)
{
	struct folder_open_segment *open = &folder->open[kind];
	CLEANUP(packer_done) struct packer bytes = {};
	struct folder_file *file;
	int r;

	if (records->begins_ns) {
		ZSTD_freeCCtx(open->compressor);
		*open = (struct folder_open_segment){ segment_compressor_new(),
						      folder->next_number };
		add_file(folder, segment_of(kind, open->number, records->begins_ns), 0);
	}
	LL_SEARCH_SCALAR(folder->files, file, segment.number, open->number);
	if (!file || !open->compressor)
		return -ENOENT;

	segment_compress(open->compressor, &records->framed, &bytes);
	set_size(folder, file, open->bytes += bytes.size);
	r = make_room(folder, file) ? append_bytes(folder, file, &bytes, records->begins_ns) :
				      -EFBIG;
	if (r < 0 && records->begins_ns)
		remove_file(folder, file);
	return r;
}

int folder_write(struct folder *folder, const struct folder_write writes[SEGMENT_KINDS])
{
	int r = folder->is_locked ? 0 : open_folder(folder);

	for (int kind = 0; r == 0 && kind < SEGMENT_KINDS; kind++)
		if (writes[kind].framed.size > 0)
			r = write_records(folder, kind, &writes[kind]);
	if (r < 0)
		close_folder(folder);
	return r;
}

void folder_done(struct folder *folder)
{
	close_folder(folder);
	free_files(folder->files);
	free(folder->path);
}
