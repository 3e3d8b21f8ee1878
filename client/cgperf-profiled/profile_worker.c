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
#include "lib/profiler/profiler.h"
#include "lib/util/clock.h"
#include "lib/util/escape.h"
#include "lib/util/http_server.h"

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

/* Each step returns 0, or the HTTP status code of its failure, and then sets `why`. */
static int ask_daemon(struct profile_worker_job *job, const char *socket)
{
	CLEANUP(cgperf_query_freep)
	struct cgperf_query *query = lookup_query(job->request.container);
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	int r = cgperf_connect(socket, &client);

	if (r < 0)
		return problem_set(&job->why, HTTP_SERVUNAVAIL,
				   "cannot reach cgperfd at %s, which names the containers: %s",
				   socket, strerror(-r));
	r = cgperf_snapshot(client, query, &job->reply);
	if (r < 0)
		return problem_set(&job->why, r == -EINVAL ? HTTP_BADREQUEST : HTTP_SERVUNAVAIL,
				   "the request to cgperfd failed: %s", cgperf_error(client));
	return 0;
}

/* Only what the daemon calls a container can be profiled: no other cgroup, and no pid. */
static int open_container(struct profile_worker_job *job)
{
	int r = lookup_target(job->reply, job->request.container, true, &job->why, &job->name,
			      &job->target);

	if (r == -ENOTUNIQ)
		return HTTP_CONFLICT;
	if (r == -ENOENT || r == -ESTALE)
		return HTTP_NOTFOUND;
	return r < 0 ? HTTP_INTERNAL : 0;
}

static int code_of_refusal(const struct profile_worker_job *job, int error)
{
	if (profile_target_is_removed(&job->target))
		return HTTP_NOTFOUND;

	/* The event is misspelt, or this host does not have it. */
	if (job->request.event &&
	    (error == -EINVAL || error == -ENOENT || error == -ENODEV || error == -EOPNOTSUPP))
		return HTTP_BADREQUEST;
	return HTTP_INTERNAL;
}

static int record(struct profile_worker_job *job)
{
	const struct perf_sampler_options sampling = {
		.event = job->request.event,
		.frequency_hz = FREQUENCY_HZ,
		.stack_kib = job->request.frame_pointers ? 0 : PERF_SAMPLER_MAX_STACK_KIB,
	};
	int r = profiler_new(&job->target, &sampling, &job->why, &job->profiler);
	struct profiler *profiler = job->profiler;
	uint64_t end_ns;

	if (r < 0)
		return code_of_refusal(job, r);
	profiler_start(profiler);
	end_ns = monotonic_ns() + job->request.duration_ns;
	while (monotonic_ns() < end_ns && !profiler_target_is_gone(profiler))
		profiler_poll(profiler, -1, end_ns);

	job->profile = profiler_finish(profiler, job->name);
	profiler_report_lines(profiler_get_stats(profiler), &job->report);
	if (job->profile->n_samples == 0)
		return problem_set(&job->why, HTTP_UNPROCESSABLE,
				   "no samples, so no profile: %s was idle, or nearly", job->name);
	return 0;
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
		return problem_set(&job->why, HTTP_INTERNAL, "cannot write the profile: %s",
				   strerror(-r));
	return 0;
}

int profile_worker_run(const char *socket, const char *query)
{
	CLEANUP(job_done) struct profile_worker_job job = { .target = PROFILE_TARGET_NONE };
	int code = profile_request_parse(query, UINT_MAX, &job.why, &job.request) < 0 ?
			   HTTP_BADREQUEST :
			   0;

	prctl(PR_SET_NAME, "cgperf-worker");
	code = code ?: ask_daemon(&job, socket);
	code = code ?: open_container(&job);
	code = code ?: record(&job);
	code = code ?: write_profile(&job);

	if (code) {
		strv_done(&job.report);
		strv_add(&job.report, job.why.text);
	}
	dprintf(REPORT_FD, "%d\n", code ?: HTTP_OK);
	for (size_t i = 0; i < job.report.n; i++) {
		CLEANUP(freep) char *printable = escape_leniently(job.report.items[i]);

		dprintf(REPORT_FD, "%s\n", printable);
	}
	return EXIT_SUCCESS;
}

int profile_worker_start(const char *socket, const char *query, struct profile_worker *ret)
{
	pid_t parent = getpid();

	*ret = (struct profile_worker){ 0, memfd_create("profile", MFD_CLOEXEC),
					memfd_create("report", MFD_CLOEXEC) };
	if (ret->profile_fd < 0 || ret->report_fd < 0 || (ret->pid = fork()) < 0)
		return last_error();
	if (ret->pid > 0)
		return 0;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
	    dup2(ret->profile_fd, STDOUT_FILENO) >= 0 && dup2(ret->report_fd, REPORT_FD) >= 0 &&
	    fcntl(REPORT_FD, F_SETFD, 0) == 0)
		execl("/proc/self/exe", program_invocation_name, PROFILE_WORKER_OPTION, socket,
		      query, NULL);
	dprintf(ret->report_fd, "%d\ncannot start a worker: %m\n", HTTP_INTERNAL);
	_exit(EXIT_SUCCESS);
}

void profile_worker_done(struct profile_worker *worker)
{
	if (worker->pid > 0)
		kill(TAKE(worker->pid, 0), SIGKILL);
	closep(&worker->profile_fd);
	closep(&worker->report_fd);
}
