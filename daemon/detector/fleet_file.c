/* SPDX-License-Identifier: MIT */
/* Polls the file of fleet norms, and parses it on a worker thread when it has changed. */
#include "daemon/detector/fleet_file.h"

#include <fcntl.h>

#include "lib/detector/fleet.h"
#include "lib/util/alloc.h"
#include "lib/util/log.h"

struct fleet_file_job {
	char *path;
	uint64_t stamp;

	struct fleet *fleet; /* or NULL */
	struct problem why;  /* empty too if the file has not changed */
};

static void free_job(void *data)
{
	struct fleet_file_job *job = data;

	fleet_free(job->fleet);
	free(job->path);
	free(job);
}

static void run_job(void *data)
{
	struct fleet_file_job *job = data;
	CLEANUP(freep) char *text = NULL;
	uint64_t stamp = io_job_file_stamp(job->path, 0);
	size_t size;
	int r;

	if (stamp && stamp == job->stamp)
		return;
	r = io_job_read_file(AT_FDCWD, job->path, FLEET_MAX_MIB << 20, &text, &size);
	job->stamp = r == 0 ? stamp : 0;
	if (r == -EFBIG)
		problem_format(&job->why, "it has more than %d MiB", FLEET_MAX_MIB);
	else if (r < 0)
		problem_format(&job->why, "%s", io_job_strerror(r));
	else if (fleet_parse(text, size, &job->why, &job->fleet) == 0)
		job->why.text[0] = '\0';
}

static void warn(struct fleet_file *file, const char *cause)
{
	health_raise(file->health, HEALTH_FLEET_NORMS_UNREADABLE,
		     "cannot use fleet-norms = %s: %s; %s until it is put right", file->path, cause,
		     file->fleet ? "the last good norms stand" : "there are none");
}

static void use(struct fleet_file *file, struct fleet *fleet)
{
	const char *cpu_model = detector_cpu_model(file->detector);

	detector_use_fleet(file->detector, fleet);
	fleet_free(TAKE(file->fleet, fleet));
	file->read_ns = monotonic_ns();
	health_clear(file->health, HEALTH_FLEET_NORMS_UNREADABLE);
	if (!fleet || fleet_has_cpu_model(fleet, cpu_model))
		health_clear(file->health, HEALTH_FLEET_NORMS_MISMATCHED);
	else
		health_raise(file->health, HEALTH_FLEET_NORMS_MISMATCHED,
			     "fleet-norms has no norm for this host's cpu_model, \"%s\", so none "
			     "is used; add some",
			     cpu_model);
}

static void finish_job(void *data, void *owner)
{
	struct fleet_file_job *job = data;
	struct fleet_file *file = owner;

	if (!job->fleet && !job->why.text[0])
		return;
	file->stamp = job->stamp;
	if (job->fleet && !detector_accepts_fleet(file->detector, job->fleet))
		problem_format(&job->why, "it has norms of %s, but cost and work give %s",
			       fleet_measure(job->fleet), detector_measure(file->detector));
	if (job->why.text[0]) {
		warn(file, job->why.text);
		return;
	}
	use(file, TAKE_PTR(job->fleet));
	log_info("detector", "read the fleet's norms from %s", file->path);
}

void fleet_file_set_path(struct fleet_file *file, const char *path)
{
	io_job_cancel(&file->slot);
	file->path = path;
	file->stamp = 0;
	if (!path)
		use(file, NULL);
}

void fleet_file_poll(struct fleet_file *file)
{
	static const struct io_job_type type = { run_job, finish_job, free_job };
	int r = 0;

	if (file->path && !file->slot.job) {
		struct fleet_file_job *job = xmalloc(sizeof(*job));

		*job = (struct fleet_file_job){ xstrdup(file->path), file->stamp };
		r = io_job_start(&file->slot, &type, job);
	}

	/* Only a successful read clears the warning, so the next poll has to read the file. */
	if (r < 0 || io_job_age_ns(&file->slot) >= IO_JOB_OVERDUE_NS) {
		warn(file, r < 0 ? strerror(-r) : "its disk does not answer");
		file->stamp = 0;
	}
}
