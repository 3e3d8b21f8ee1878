/* SPDX-License-Identifier: MIT */
#include "daemon/detector/fleet_file.h"

#include <fcntl.h>

#include "daemon/detector/disk.h"
#include "daemon/detector/warning.h"
#include "lib/detector/fleet.h"
#include "lib/util/clock.h"

/* What an errand is given, and what it brings back. */
struct check {
	char *path;
	struct stat judged;

	struct fleet *fleet; /* or NULL */
	struct problem why;  /* empty too if the file has not changed */
};

static void check_free(void *context)
{
	struct check *check = context;

	fleet_free(check->fleet);
	free(check->path);
	free(check);
}

/* Unlike the time of modification, that of the last change cannot be set back. */
static bool is_unchanged(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static void run_check(void *context)
{
	CLEANUP(contents_done) struct contents contents = {};
	struct check *check = context;
	struct stat st;
	int r = stat(check->path, &st) < 0 ? last_error() : 0;

	if (r == 0 && is_unchanged(&st, &check->judged))
		return;

	check->judged = (struct stat){};
	if (r == 0)
		r = disk_read(AT_FDCWD, check->path, FLEET_MAX_MIB << 20, &contents);
	if (r == -EFBIG)
		problem_format(&check->why, "it has more than %d MiB", FLEET_MAX_MIB);
	else if (r < 0)
		problem_format(&check->why, "%s", disk_error(r));
	else if (fleet_parse(contents.text, contents.size, &check->why, &check->fleet) != -ENOMEM)
		check->judged = st;
}

void fleet_file_choose(struct fleet_file *file, const char *path)
{
	file->path = path;
	errand_free(TAKE_PTR(file->errand));
	file->judged = (struct stat){};
}

static void warn(struct fleet_file *file, const char *cause)
{
	struct problem why;

	problem_format(&why, "cannot use fleet-norms = %s: %s; %s until it is put right",
		       file->path, cause,
		       file->fleet ? "the last good norms stand" : "there are none");
	warning_set(&file->trouble, why.text);
}

/* Only a verdict on the file takes a warning back, so the next check is to bring one. */
static void warn_of_delay(struct fleet_file *file, const char *cause)
{
	warn(file, cause);
	file->judged = (struct stat){};
}

static int start_check(struct fleet_file *file)
{
	CLEANUP(freep) struct check *check = malloc(sizeof(*check));

	if (check)
		*check = (struct check){ strdup(file->path), file->judged };
	if (!check || !check->path)
		return -ENOMEM;
	return errand_start(&file->owner, run_check, check_free, TAKE_PTR(check), &file->errand);
}

void fleet_file_check(struct fleet_file *file)
{
	int r = file->path && !file->errand ? start_check(file) : 0;

	if (r < 0)
		warn_of_delay(file, strerror(-r));
}

static void use(struct fleet_file *file, struct detector *detector, struct fleet *fleet)
{
	detector_use_fleet(detector, fleet);
	fleet_free(TAKE(file->fleet, fleet));
	file->read_ns = monotonic_ns();
	file->is_matched = false;
	warning_set(&file->trouble, "");
}

void fleet_file_tend(struct fleet_file *file, struct detector *detector)
{
	struct check *check = file->errand ? errand_result(file->errand, 0) : NULL;

	if (!file->path)
		use(file, detector, NULL);
	if (!check && file->errand && errand_is_overdue(file->errand))
		warn_of_delay(file, "its disk does not answer");
	if (!check)
		return;

	if (check->fleet || check->why.text[0])
		file->judged = check->judged;
	if (check->fleet && strcasecmp(fleet_measure(check->fleet), file->measure) != 0) {
		problem_format(&check->why, "it has norms of %s, but cost and work give %s",
			       fleet_measure(check->fleet), file->measure);
		fleet_free(TAKE_PTR(check->fleet));
	}
	if (check->fleet) {
		use(file, detector, TAKE_PTR(check->fleet));
		log_info("detector", "read the fleet's norms from %s", file->path);
	} else if (check->why.text[0]) {
		warn(file, check->why.text);
	}
	errand_free(TAKE_PTR(file->errand));
}

void fleet_file_match(struct fleet_file *file, const char *cpu_model)
{
	struct problem why = {};

	if (TAKE(file->is_matched, true))
		return;
	if (file->fleet && !fleet_has_cpu_model(file->fleet, cpu_model))
		problem_format(&why,
			       "fleet-norms has no norm for this host's cpu_model, \"%s\", so none "
			       "is used; add some",
			       cpu_model);
	warning_set(&file->misfit, why.text);
}

void fleet_file_done(struct fleet_file *file)
{
	errand_free(TAKE_PTR(file->errand));
	fleet_free(TAKE_PTR(file->fleet));
}
