/* SPDX-License-Identifier: MIT */
/* Starts the worker process, which looks up a container, samples it and writes its profile. */
#include "client/cgperf-profiled/profile_worker.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "client/cgperf-profiled/profile_request.h"
#include "client/lookup.h"
#include "lib/profiler/profiler_report.h"
#include "lib/util/clock.h"
#include "lib/util/escape.h"

/* As in `cgperf profile`, this is not 100, so that it does not keep step with timers. */
#define FREQUENCY_HZ 99
/* The worker writes its report to this descriptor, and the profile to standard output. */
#define REPORT_FD 3

DEFINE_CLEANUP(struct cgperf *, cgperf_close)
DEFINE_CLEANUP(struct cgperf_query *, cgperf_query_free)

struct profile_worker_job {
	struct profile_request request;
	struct cgperf_reply *reply;
	const char *name; /* the container's, in the reply */
	struct profile_target target;
	struct perf_sampler_options sampling;
	struct profiler *profiler;
	const struct profile *profile; /* the profiler's */
	struct strv report;
	struct problem why;
};

static void job_done(struct profile_worker_job *job)
{
	strv_done(&job->report);
	profiler_free(job->profiler);
	profile_target_done(&job->target);
	cgperf_reply_free(job->reply);
	profile_request_done(&job->request);
}

/* These return a profile_worker_status, and set `why` if it is a failure. */
static int ask_daemon(struct profile_worker_job *job, const char *socket)
{
	CLEANUP(cgperf_query_freep)
	struct cgperf_query *query = lookup_query(job->request.container);
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	int r = cgperf_connect(socket, &client);

	if (r < 0)
		return problem_set(&job->why, PROFILE_WORKER_NO_DAEMON,
				   "cannot reach cgperfd at %s, which names the containers: %s",
				   socket, strerror(-r));
	r = cgperf_snapshot(client, query, &job->reply);
	if (r < 0)
		return problem_set(&job->why,
				   r == -EINVAL ? PROFILE_WORKER_BAD_REQUEST :
						  PROFILE_WORKER_NO_DAEMON,
				   "the request to cgperfd failed: %s", cgperf_error(client));
	return PROFILE_WORKER_DONE;
}

/* Only what the daemon calls a container can be profiled: no other cgroup, and no pid. */
static int open_container(struct profile_worker_job *job)
{
	int r = lookup_target(job->reply, job->request.container, true, &job->why, &job->name,
			      &job->target);

	if (r == -ENOTUNIQ)
		return PROFILE_WORKER_MANY_MATCHES;
	if (r == -ENOENT || r == -ESTALE)
		return PROFILE_WORKER_NO_MATCH;
	return r < 0 ? PROFILE_WORKER_FAILED : PROFILE_WORKER_DONE;
}

static int prepare(struct profile_worker_job *job)
{
	int r;

	job->sampling = (struct perf_sampler_options){
		.event = job->request.event,
		.frequency_hz = FREQUENCY_HZ,
		.stack_kib = job->request.frame_pointers ? 0 : PERF_SAMPLER_MAX_STACK_KIB,
	};
	r = profiler_new(&job->target, &job->sampling, &job->why, &job->profiler);
	if (r == 0)
		return PROFILE_WORKER_DONE;
	if (profile_target_is_removed(&job->target))
		return PROFILE_WORKER_NO_MATCH;

	/* The event is misspelt, or this host does not have it. */
	if (job->request.event &&
	    (r == -EINVAL || r == -ENOENT || r == -ENODEV || r == -EOPNOTSUPP))
		return PROFILE_WORKER_BAD_REQUEST;
	return PROFILE_WORKER_FAILED;
}

static int record(struct profile_worker_job *job)
{
	struct profiler *profiler = job->profiler;
	uint64_t end_ns;

	profiler_start(profiler);
	end_ns = monotonic_ns() + job->request.duration_ns;
	while (monotonic_ns() < end_ns && !profiler_target_is_gone(profiler))
		profiler_poll(profiler, -1, end_ns);

	job->profile = profiler_finish(profiler, job->name);
	profiler_report_lines(profiler_get_stats(profiler), &job->report);
	if (job->profile->n_samples == 0)
		return problem_set(&job->why, PROFILE_WORKER_NO_SAMPLES,
				   "no samples, so no profile: %s was idle, or nearly", job->name);
	return PROFILE_WORKER_DONE;
}

static int write_profile(struct profile_worker_job *job)
{
	CLEANUP(profile_output_freep) struct profile_output *output = NULL;
	const struct profile_format *format = job->request.format;
	FILE *stream = NULL;
	int r = profile_output_open("-", &output);

	r = r ?: profile_output_begin(output, format->binary || job->request.gzip, &stream);
	if (r == 0) {
		format->write(job->profile, stream);
		r = profile_output_commit(output);
	}
	if (r < 0)
		return problem_set(&job->why, PROFILE_WORKER_FAILED, "cannot write the profile: %s",
				   strerror(-r));
	return PROFILE_WORKER_DONE;
}

static void report(const char *line)
{
	CLEANUP(freep) char *printable = escape_leniently(line);

	dprintf(REPORT_FD, "%s\n", printable);
}

enum profile_worker_status profile_worker_run(const char *socket, const char *query)
{
	CLEANUP(job_done) struct profile_worker_job job = { .target = PROFILE_TARGET_NONE };
	int status = profile_request_parse(query, UINT_MAX, &job.why, &job.request) < 0 ?
			     PROFILE_WORKER_BAD_REQUEST :
			     0;

	prctl(PR_SET_NAME, "cgperf-worker");
	status = status ?: ask_daemon(&job, socket);
	status = status ?: open_container(&job);
	status = status ?: prepare(&job);
	status = status ?: record(&job);
	status = status ?: write_profile(&job);

	if (status != PROFILE_WORKER_DONE)
		report(job.why.text);
	for (size_t i = 0; status == PROFILE_WORKER_DONE && i < job.report.n; i++)
		report(job.report.items[i]);
	return status;
}

static _Noreturn void become_worker(const struct profile_worker *worker, pid_t parent,
				    const char *socket, const char *query)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
	    dup2(worker->profile_fd, STDOUT_FILENO) >= 0 &&
	    dup2(worker->report_fd, REPORT_FD) >= 0 && fcntl(REPORT_FD, F_SETFD, 0) == 0)
		execl("/proc/self/exe", program_invocation_name, PROFILE_WORKER_OPTION, socket,
		      query, NULL);
	dprintf(worker->report_fd, "cannot start a worker: %m\n");
	_exit(PROFILE_WORKER_FAILED);
}

int profile_worker_start(const char *socket, const char *query, struct profile_worker *ret)
{
	CLEANUP(profile_worker_done) struct profile_worker worker = PROFILE_WORKER_NONE;
	pid_t parent = getpid(), pid;

	if ((worker.profile_fd = memfd_create("profile", MFD_CLOEXEC)) < 0 ||
	    (worker.report_fd = memfd_create("report", MFD_CLOEXEC)) < 0 || (pid = fork()) < 0)
		return last_error();
	if (pid == 0)
		become_worker(&worker, parent, socket, query);

	worker.pid = pid;
	*ret = TAKE(worker, PROFILE_WORKER_NONE);
	return 0;
}

void profile_worker_done(struct profile_worker *worker)
{
	if (worker->pid > 0)
		kill(TAKE(worker->pid, 0), SIGKILL);
	closep(&worker->profile_fd);
	closep(&worker->report_fd);
}
