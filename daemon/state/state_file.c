/* SPDX-License-Identifier: MIT */
/* Wraps a message with its version, checksum and boot, and moves it to and from the disk. */
#include "daemon/state/state_file.h"

#include <sys/capability.h>
#include <sys/stat.h>
#include <zlib.h>

#include "lib/util/alloc.h"
#include "lib/util/file.h"
#include "lib/util/log.h"

#define FORMAT_VERSION 1
#define BOOT_ID_FILE "/proc/sys/kernel/random/boot_id"

/* The most containers, with the most events and long names, take about a third of this. */
#define MAX_FILE_BYTES (128 << 20)

/* How long a start or a stop waits for the disk. */
#define WAIT_NS (2 * NS_PER_S)

struct state_file_job {
	char *folder, *path;
	bool removes; /* after reading */
	char *bytes;
	size_t size;
	int error;
};

static void free_job(void *data)
{
	struct state_file_job *job = data;

	if (!job)
		return;
	free(job->bytes);
	free(job->path);
	free(job->folder);
	free(job);
}

static struct state_file_job *new_job(const struct state_file *file)
{
	struct state_file_job *job = xcalloc(1, sizeof(*job));

	job->folder = xstrdup(file->folder);
	job->path = xasprintf("%s/%s", file->folder, file->name);
	return job;
}

/* Returns "" if it is unknown. */
static char *read_boot_id(void)
{
	CLEANUP(file_text_done) struct file_text id = {};

	return file_read(AT_FDCWD, BOOT_ID_FILE, &id) < 0 ?
		       xstrdup("") :
		       xstrndup(id.text, strcspn(id.text, "\n"));
}

/* This thread starts before the daemon has dropped its capabilities, and may hang on the disk. */
static void run_load(void *data)
{
	struct state_file_job *job = data;
	cap_t none = ALLOC_CHECK(cap_init());

	job->error = cap_set_proc(none) < 0 ? last_error() :
					      io_job_read_file(AT_FDCWD, job->path, MAX_FILE_BYTES,
							       &job->bytes, &job->size);
	cap_free(none);
	if (job->removes && job->error != -ENOENT && unlink(job->path) < 0)
		job->error = job->error ?: last_error();
}

static void finish_load(void *data, void *ret)
{
	struct state_file_job *job = data, *loaded = ret;

	*loaded = (struct state_file_job){ .bytes = TAKE_PTR(job->bytes), job->size, job->error };
}

static int unwrap(const struct state_file_job *loaded, const ProtobufCMessageDescriptor *type,
		  struct arena *arena, ProtobufCMessage **ret)
{
	ProtobufCAllocator allocator = ARENA_PROTOBUF_ALLOCATOR(arena);
	const Cgperf__State__File *file =
		cgperf__state__file__unpack(&allocator, loaded->size, (uint8_t *)loaded->bytes);
	CLEANUP(freep) char *boot_id = read_boot_id();

	if (file && file->version > FORMAT_VERSION)
		return -EPROTONOSUPPORT;
	if (!file || file->crc32 != crc32_z(0, file->content.data, file->content.len))
		return -EBADMSG;
	*ret = protobuf_c_message_unpack(type, &allocator, file->content.len, file->content.data);
	return !*ret ? -EBADMSG : !boot_id[0] || !streq(file->boot_id, boot_id);
}

int state_file_load(struct state_file *file, const ProtobufCMessageDescriptor *type, bool removes,
		    struct arena *arena, ProtobufCMessage **ret)
{
	static const struct io_job_type loading = { run_load, finish_load, free_job };
	struct state_file_job *job = new_job(file), loaded = { .error = -ETIMEDOUT };
	struct io_job_slot slot = { file->slot.base, &loaded };
	int r;

	job->removes = removes;
	r = io_job_start(&slot, &loading, job);
	io_job_wait(&slot, monotonic_ns() + WAIT_NS);
	io_job_cancel(&slot);

	r = r ?: loaded.error ?: unwrap(&loaded, type, arena, ret);
	free(loaded.bytes);
	if (r < 0 && r != -ENOENT && r != -ENOTDIR)
		log_warning("service", "%s/%s is not used: %s", file->folder, file->name,
			    r == -EBADMSG	  ? "it is damaged" :
			    r == -EPROTONOSUPPORT ? "it is from a later version" :
			    r == -ETIMEDOUT	  ? "its disk does not answer" :
						    io_job_strerror(r));
	return r;
}

static int write_new_file(const char *path, const char *bytes, size_t size)
{
	CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int r = fd < 0 ? last_error() : io_job_write(fd, bytes, size);

	if (r < 0)
		return r;
	return close(TAKE_FD(fd)) < 0 ? last_error() : 0;
}

/* A file that cannot be replaced is removed, since it is out of date. */
static void run_save(void *data)
{
	struct state_file_job *job = data;
	CLEANUP(freep) char *draft = xasprintf("%s.new", job->path);

	unlink(draft); /* A writer that was killed may have left one. */
	if (job->bytes) {
		mkdir(job->folder, 0700);
		job->error = write_new_file(draft, job->bytes, job->size);
		if (job->error == 0 && rename(draft, job->path) == 0)
			return;
		job->error = job->error ?: last_error();
		unlink(draft);
	}
	unlink(job->path);
}

static void note_result(struct state_file *file, int error)
{
	if (TAKE(file->error, error) != error && error)
		log_warning("service", "cannot save %s/%s, so a restart starts anew: %s",
			    file->folder, file->name, strerror(-error));
}

static void finish_save(void *data, void *file)
{
	note_result(file, ((struct state_file_job *)data)->error);
}

void state_file_poll(struct state_file *file)
{
	static const struct io_job_type saving = { run_save, finish_save, free_job };
	int r;

	if (!file->waiting || file->slot.job)
		return;
	r = io_job_start(&file->slot, &saving, TAKE_PTR(file->waiting));
	if (r < 0)
		note_result(file, r);
}

static char *pack(const ProtobufCMessage *message, size_t *ret_size)
{
	char *bytes = xmalloc(protobuf_c_message_get_packed_size(message) + 1);

	*ret_size = protobuf_c_message_pack(message, (uint8_t *)bytes);
	return bytes;
}

void state_file_save(struct state_file *file, const ProtobufCMessage *message)
{
	free_job(TAKE(file->waiting, new_job(file)));
	if (message) {
		Cgperf__State__File wrapped = CGPERF__STATE__FILE__INIT;
		CLEANUP(freep) char *content = pack(message, &wrapped.content.len);
		CLEANUP(freep) char *boot_id = read_boot_id();

		wrapped.version = FORMAT_VERSION;
		wrapped.boot_id = boot_id;
		wrapped.content.data = (uint8_t *)content;
		wrapped.crc32 = crc32_z(0, wrapped.content.data, wrapped.content.len);
		file->waiting->bytes = pack(&wrapped.base, &file->waiting->size);
	}
	state_file_poll(file);
}

int state_file_flush(struct state_file *file)
{
	uint64_t deadline_ns = monotonic_ns() + WAIT_NS;

	while (io_job_wait(&file->slot, deadline_ns) && file->waiting)
		state_file_poll(file);
	if (file->slot.job)
		note_result(file, -ETIMEDOUT);
	return file->error;
}

void state_file_init(struct state_file *file, struct event_base *base, const char *folder,
		     const char *name)
{
	*file = (struct state_file){ { base, file }, folder, name };
}

void state_file_done(struct state_file *file)
{
	io_job_cancel(&file->slot);
	free_job(TAKE_PTR(file->waiting));
}
