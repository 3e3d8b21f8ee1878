/* SPDX-License-Identifier: MIT */
#include "daemon/detector/norms_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include "daemon/detector/disk.h"
#include "daemon/detector/warning.h"
#include "lib/detector/jobs.h"
#include "lib/util/clock.h"

#define NORMS "norms"
#define SET_ASIDE NORMS ".damaged"
#define MAX_NORMS_BYTES (64 << 20)
#define DAMAGE_SHOWN_NS (600 * NS_PER_S)

/* What an errand is given, and what it brings back. */
struct visit {
	char *folder;
	char *to_save; /* NULL to load */

	struct contents stored; /* sound norms, or nothing */
	bool has_looked;	/* and so knows that there are no others */
	struct problem trouble, damage;
};

static void visit_free(void *context)
{
	struct visit *visit = context;

	contents_done(&visit->stored);
	free(visit->to_save);
	free(visit->folder);
	free(visit);
}

static void cannot_save(struct visit *visit, int error)
{
	problem_format(&visit->trouble, "cannot save norms in %s: %s; %s", visit->folder,
		       strerror(-error),
		       error == -ENOSPC || error == -EDQUOT ?
			       "make room there" :
			       "make it a folder that the daemon can write, or change state-dir");
}

static int check_norms(const struct contents *contents, struct problem *why)
{
	CLEANUP(detector_freep) struct detector *scratch = NULL;

	return detector_new(&(struct detector_options){}, &scratch) ?:
		       detector_load(scratch, contents->text, contents->size, why);
}

static bool set_aside(struct visit *visit, int dir_fd, const struct problem *why)
{
	if (renameat(dir_fd, NORMS, dir_fd, SET_ASIDE) < 0) {
		problem_format(&visit->trouble,
			       "%s/" NORMS
			       " is damaged (%s), and cannot be set aside: %m; remove it",
			       visit->folder, why->text);
		return false;
	}
	problem_format(&visit->damage,
		       "%s/" NORMS " was damaged (%s), and is set aside as " SET_ASIDE
		       "; norms are learned anew",
		       visit->folder, why->text);
	return true;
}

/* Before every save too, since another version may have been here. Says if one may follow. */
static bool look(struct visit *visit, int dir_fd)
{
	CLEANUP(contents_done) struct contents found = {};
	struct problem why;
	int r = disk_read(dir_fd, NORMS, MAX_NORMS_BYTES, &found);

	if (r == -ENOENT)
		return true;
	if (r == 0)
		r = check_norms(&found, &why);
	if (r == 0) {
		SWAP(visit->stored, found);
		return true;
	}
	if (r == -EBADMSG && found.text)
		return set_aside(visit, dir_fd, &why);

	if (r == -EPROTONOSUPPORT)
		problem_format(&visit->trouble,
			       "%s/" NORMS " is from a later version (%s), so it is left alone and "
			       "no norms are saved; upgrade cgperfd, or move the file away",
			       visit->folder, why.text);
	else
		problem_format(&visit->trouble,
			       "cannot read %s/" NORMS ": %s; no norms are saved until it can be "
			       "read, or is moved away",
			       visit->folder, disk_error(r));
	return false;
}

static int keep_what_would_be_dropped(struct visit *visit, int dir_fd)
{
	char name[NAME_MAX + 1];
	unsigned long tag;
	int r;

	if (!visit->stored.text || !jobs_would_drop(visit->stored.text, visit->to_save, &tag))
		return 0;
	snprintf(name, sizeof(name), NORMS ".%08lx", tag);
	r = disk_replace(dir_fd, name, visit->stored.text);
	if (r == 0)
		problem_format(&visit->damage,
			       "%s/" NORMS
			       " was for other events or another CPU model, so efficiency "
			       "is learned anew; the old file is kept as %s",
			       visit->folder, name);
	return r;
}

static int save(struct visit *visit, int dir_fd)
{
	/* With nothing to save yet, find out now whether that will work. */
	if (!visit->to_save)
		return faccessat(dir_fd, ".", W_OK, AT_EACCESS) < 0 ? last_error() : 0;
	if (visit->stored.text && streq(visit->stored.text, visit->to_save))
		return 0;
	return keep_what_would_be_dropped(visit, dir_fd) ?:
		       disk_replace(dir_fd, NORMS, visit->to_save);
}

static void run_visit(void *context)
{
	struct visit *visit = context;
	int r = mkdir(visit->folder, 0700) < 0 && errno != EEXIST ? last_error() : 0;
	CLEANUP(closep) int dir_fd = open(visit->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0) {
		cannot_save(visit, r ?: last_error());
		return;
	}

	/* Against another daemon with the same folder. Not every file system has locks. */
	flock(dir_fd, LOCK_EX);
	visit->has_looked = look(visit, dir_fd);
	r = visit->has_looked ? save(visit, dir_fd) : 0;
	if (r < 0)
		cannot_save(visit, r);
}

static int start_visit(struct store *store, const struct detector *detector)
{
	struct visit *visit = calloc(1, sizeof(*visit));

	if (!visit)
		return -ENOMEM;
	visit->folder = strdup(store->folder);
	if (!visit->folder || (store->is_loaded && detector_save(detector, &visit->to_save) < 0)) {
		visit_free(visit);
		return -ENOMEM;
	}
	return errand_start(&store->owner, run_visit, visit_free, visit, &store->errand);
}

static void warn_of_folder(struct store *store, const char *cause)
{
	struct problem why;

	problem_format(&why, "norms are not being saved in %s: %s", store->folder, cause);
	warning_set(&store->trouble, why.text);
}

void store_visit(struct store *store, const struct detector *detector)
{
	int r = store->errand ? 0 : start_visit(store, detector);

	if (r < 0)
		warn_of_folder(store, strerror(-r));
}

static void take_visit(struct store *store, struct detector *detector, struct visit *visit)
{
	const struct contents *stored = &visit->stored;
	struct problem why;

	if (visit->to_save && !visit->trouble.text[0])
		store->saved_ns = monotonic_ns();
	if (!store->is_loaded && visit->has_looked) {
		store->is_loaded = !stored->text ||
				   detector_load(detector, stored->text, stored->size, &why) == 0;
		if (!store->is_loaded)
			problem_format(&visit->trouble, "cannot load %s/" NORMS ": out of memory",
				       store->folder);
	}

	warning_set(&store->trouble, visit->trouble.text);
	if (visit->damage.text[0]) {
		warning_set(&store->damage, visit->damage.text);
		store->damaged_ns = monotonic_ns();
	}
}

/* Returns whether no visit is under way by the deadline. */
static bool await_visit(struct store *store, struct detector *detector, uint64_t deadline_ns)
{
	struct visit *visit = store->errand ? errand_result(store->errand, deadline_ns) : NULL;

	if (visit) {
		take_visit(store, detector, visit);
		errand_free(TAKE_PTR(store->errand));
	}
	return !store->errand;
}

void store_tend(struct store *store, struct detector *detector)
{
	if (!await_visit(store, detector, 0) && errand_is_overdue(store->errand))
		warn_of_folder(store, "its disk does not answer; check it, or change state-dir");
	if (monotonic_ns() - store->damaged_ns > DAMAGE_SHOWN_NS)
		warning_set(&store->damage, "");
}

void store_flush(struct store *store, struct detector *detector, uint64_t deadline_ns)
{
	/* What stood in the way of loading may have been put right since. */
	if (await_visit(store, detector, deadline_ns) && !store->is_loaded)
		store_visit(store, detector);
	if (await_visit(store, detector, deadline_ns) && store->is_loaded)
		store_visit(store, detector);
	if (!await_visit(store, detector, deadline_ns))
		warn_of_folder(store, "its disk did not answer in time; those saved before stand");
}

void store_done(struct store *store)
{
	errand_free(TAKE_PTR(store->errand));
}
