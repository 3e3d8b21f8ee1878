/* SPDX-License-Identifier: MIT */
/* Checks the stored file before every save, so that nothing that may be wanted is overwritten. */
#include "daemon/detector/norms_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <zlib.h>

#include "lib/detector/job_norms.h"
#include "lib/util/alloc.h"

#define NORMS "norms"
#define SET_ASIDE NORMS ".damaged"

/* Norms are saved when either of these has passed, so that a crash loses little. */
#define EVALUATIONS_PER_SAVE 60
#define SAVE_EVERY_NS (300 * NS_PER_S)

/* Far more than any version is likely to write. */
#define MAX_NORMS_BYTES (64 << 20)

struct norms_store_job {
	char *folder;
	char *to_save; /* NULL to load */

	bool has_read; /* so the two below are all that is stored */
	char *text;    /* NULL unless the file is there and valid */
	struct job_norms stored;
	struct problem failure, notice; /* either may stay empty */
};

static void free_job(void *data)
{
	struct norms_store_job *job = data;

	job_norms_done(&job->stored);
	free(job->text);
	free(job->to_save);
	free(job->folder);
	free(job);
}

static int write_new_file(int dir_fd, const char *name, const char *text)
{
	CLEANUP(closep)
	int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int r = fd < 0 ? last_error() : io_job_write(fd, text, strlen(text));

	if (r < 0)
		return r;
	return fsync(fd) < 0 || close(TAKE_FD(fd)) < 0 ? last_error() : 0;
}

/* Leaves the old text or the new under the name, whenever the process or the machine may die. */
static int replace_file(int dir_fd, const char *name, const char *text)
{
	CLEANUP(freep) char *draft = xasprintf("%s.new", name);
	int r;

	unlinkat(dir_fd, draft, 0); /* A writer that was killed may have left one. */
	r = write_new_file(dir_fd, draft, text);
	if (r == 0 && renameat(dir_fd, draft, dir_fd, name) < 0)
		r = last_error();
	if (r < 0) {
		unlinkat(dir_fd, draft, 0);
		return r;
	}
	/* Some file systems cannot sync a folder. */
	return fsync(dir_fd) < 0 && errno != EINVAL ? last_error() : 0;
}

/* Reads the stored norms, or sets them aside if damaged. Returns whether they may be replaced. */
static bool read_stored(struct norms_store_job *job, int dir_fd)
{
	CLEANUP(freep) char *text = NULL;
	struct problem why;
	size_t size;
	int r = io_job_read_file(dir_fd, NORMS, MAX_NORMS_BYTES, &text, &size);

	if (r < 0) {
		if (r != -ENOENT)
			problem_format(&job->failure,
				       "cannot read %s/" NORMS ": %s; no norms are saved until it "
				       "can be read, or is moved away",
				       job->folder, io_job_strerror(r));
		return r == -ENOENT;
	}

	r = job_norms_load(&job->stored, NULL, text, size, &why);
	if (r == 0)
		job->text = TAKE_PTR(text);
	else if (r == -EPROTONOSUPPORT)
		problem_format(&job->failure,
			       "%s/" NORMS " is from a later version (%s), so it is left alone and "
			       "no norms are saved; upgrade cgperfd, or move the file away",
			       job->folder, why.text);
	else if (renameat(dir_fd, NORMS, dir_fd, SET_ASIDE) < 0)
		problem_format(&job->failure,
			       "%s/" NORMS " is damaged (%s), and cannot be set aside: %m; "
			       "remove it",
			       job->folder, why.text);
	else
		problem_format(&job->notice,
			       "%s/" NORMS " was damaged (%s), and is set aside as " SET_ASIDE
			       "; norms are learned anew",
			       job->folder, why.text);
	return !job->failure.text[0];
}

/* Keeps a copy of norms for other events or another CPU model, under a hash of those two. */
static int back_up_if_dropped(struct norms_store_job *job, int dir_fd)
{
	CLEANUP(job_norms_done) struct job_norms newer = {};
	CLEANUP(freep) char *name = NULL;
	struct problem why;
	int r;

	if (!job->text ||
	    job_norms_load(&newer, NULL, job->to_save, strlen(job->to_save), &why) < 0 ||
	    !job_norms_would_drop(&job->stored, &newer))
		return 0;
	problem_format(&why, "measure %scpu_model %s", job->stored.measure,
		       job->stored.cpu_model ?: "");
	name = xasprintf(NORMS ".%08lx", crc32(0, (const Bytef *)why.text, strlen(why.text)));
	r = replace_file(dir_fd, name, job->text);
	if (r == 0)
		problem_format(&job->notice,
			       "%s/" NORMS " was for other events or another CPU model, "
			       "so efficiency is learned anew; the old file is kept as %s",
			       job->folder, name);
	return r;
}

/* Returns 0, or an error that stands in the way of saving. */
static int read_and_save(struct norms_store_job *job)
{
	int r = mkdir(job->folder, 0700) < 0 && errno != EEXIST ? last_error() : 0;
	CLEANUP(closep) int dir_fd = open(job->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0)
		return r ?: last_error();

	/* Another daemon may use the same folder. Not every file system has locks. */
	flock(dir_fd, LOCK_EX);
	job->has_read = read_stored(job, dir_fd);
	if (!job->has_read)
		return 0;

	/* With nothing to save yet, find out now whether saving will work. */
	if (!job->to_save)
		return faccessat(dir_fd, ".", W_OK, AT_EACCESS) < 0 ? last_error() : 0;
	if (job->text && streq(job->text, job->to_save))
		return 0;
	return back_up_if_dropped(job, dir_fd) ?: replace_file(dir_fd, NORMS, job->to_save);
}

static void run_job(void *data)
{
	struct norms_store_job *job = data;
	int r = read_and_save(job);

	if (r < 0)
		problem_format(
			&job->failure, "cannot save norms in %s: %s; %s", job->folder, strerror(-r),
			r == -ENOSPC || r == -EDQUOT ?
				"make room there" :
				"make it a folder that the daemon can write, or change state-dir");
}

static void finish_job(void *data, void *owner)
{
	struct norms_store_job *job = data;
	struct norms_store *store = owner;

	if (!store->is_loaded && job->has_read)
		store->is_loaded =
			!job->text || detector_load(store->detector, job->text, strlen(job->text),
						    &job->failure) == 0;
	if (job->notice.text[0])
		health_raise(store->health, HEALTH_NORMS_DAMAGED, "%s", job->notice.text);
	if (job->failure.text[0]) {
		health_raise(store->health, HEALTH_NORMS_NOT_STORED, "%s", job->failure.text);
		return;
	}
	health_clear(store->health, HEALTH_NORMS_NOT_STORED);
	if (job->to_save)
		store->saved_ns = monotonic_ns();
}

static void warn(struct norms_store *store, const char *cause)
{
	health_raise(store->health, HEALTH_NORMS_NOT_STORED, "norms are not being saved in %s: %s",
		     store->folder, cause);
}

static void start_job(struct norms_store *store)
{
	static const struct io_job_type type = { run_job, finish_job, free_job };
	struct norms_store_job *job = xcalloc(1, sizeof(*job));
	int r;

	job->folder = xstrdup(store->folder);
	if (store->is_loaded)
		detector_save(store->detector, &job->to_save);
	r = io_job_start(&store->slot, &type, job);
	if (r < 0)
		warn(store, strerror(-r));
}

void norms_store_poll(struct norms_store *store, uint64_t evaluations)
{
	if (io_job_age_ns(&store->slot) >= IO_JOB_OVERDUE_NS)
		warn(store, "its disk does not answer; check it, or change state-dir");
	if (store->slot.job ||
	    (monotonic_ns() < store->next_ns && evaluations < store->next_evaluations))
		return;
	store->next_ns = monotonic_ns() + SAVE_EVERY_NS;
	store->next_evaluations = evaluations + EVALUATIONS_PER_SAVE;
	start_job(store);
}

void norms_store_flush(struct norms_store *store, uint64_t deadline_ns)
{
	/* What stood in the way of loading may have been put right since. */
	if (io_job_wait(&store->slot, deadline_ns) && !store->is_loaded)
		start_job(store);
	if (io_job_wait(&store->slot, deadline_ns) && store->is_loaded)
		start_job(store);
	if (!io_job_wait(&store->slot, deadline_ns))
		warn(store, "its disk did not answer in time; those saved before stand");
}
