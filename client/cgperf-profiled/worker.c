/* SPDX-License-Identifier: MIT */
#include "client/cgperf-profiled/worker.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "client/cgperf-profiled/order.h"
#include "client/lookup.h"
#include "lib/profiler/report.h"
#include "lib/util/clock.h"
#include "lib/util/escape.h"

#define FREQUENCY_HZ 99
/* Where the worker finds report_fd. profile_fd is its standard output. */
#define REPORT_FD 3

DEFINE_CLEANUP(struct cgperf *, cgperf_close)
DEFINE_CLEANUP(struct cgperf_query *, cgperf_query_free)

struct job {
	struct order order;
	struct cgperf_reply *reply;
	const char *name; /* the container's, in the reply */
	struct target target;
	struct sampling sampling;
	struct recorder *recorder;
	struct profile profile;
	struct strv report;
	struct problem why;
};

static void job_done(struct job *job)
{
	strv_done(&job->report);
	profile_done(&job->profile);
	recorder_free(job->recorder);
	target_done(&job->target);
	cgperf_reply_free(job->reply);
	order_done(&job->order);
}

/* These return a worker_status, and with any but WORKER_DONE say why. */
static int ask_daemon(struct job *job, const char *socket)
{
	CLEANUP(cgperf_query_freep) struct cgperf_query *query = NULL;
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	int r;

	if (lookup_query(job->order.container, &query) < 0)
		return problem_set(&job->why, WORKER_FAILED, "out of memory");
	r = cgperf_connect(socket, &client);
	if (r < 0)
		return problem_set(&job->why, WORKER_NO_DAEMON,
				   "cannot reach cgperfd at %s, which names the containers: %s",
				   socket, strerror(-r));
	r = cgperf_snapshot(client, query, &job->reply);
	if (r < 0)
		return problem_set(&job->why, r == -EINVAL ? WORKER_BAD_ORDER : WORKER_NO_DAEMON,
				   "the request to cgperfd failed: %s", cgperf_error(client));
	return WORKER_DONE;
}

/* Only what the daemon calls a container can be profiled: no other cgroup, and no pid. */
static int open_container(struct job *job)
{
	int r = lookup_target(job->reply, job->order.container, true, &job->why, &job->name,
			      &job->target);

	if (r == -ENOTUNIQ)
		return WORKER_MANY_MATCHES;
	if (r == -ENOENT || r == -ESTALE)
		return WORKER_NO_MATCH;
	return r < 0 ? WORKER_FAILED : WORKER_DONE;
}

static int prepare(struct job *job)
{
	int r;

	job->sampling = (struct sampling){
		.event = job->order.event,
		.frequency_hz = FREQUENCY_HZ,
		.stack_kib = job->order.frame_pointers ? 0 : MAX_STACK_KIB,
	};
	r = recorder_new(&job->target, &job->sampling, &job->why, &job->recorder);
	if (r == 0)
		return WORKER_DONE;
	if (target_is_removed(&job->target))
		return WORKER_NO_MATCH;

	/* An event that is misspelt, or that this host does not have. */
	if (job->order.event && (r == -EINVAL || r == -ENOENT || r == -ENODEV || r == -EOPNOTSUPP))
		return WORKER_BAD_ORDER;
	return WORKER_FAILED;
}

static int record(struct job *job)
{
	struct recorder *recorder = job->recorder;
	uint64_t end_ns;
	int r = 0;

	recorder_start(recorder);
	end_ns = monotonic_ns() + job->order.duration_ns;
	while (r == 0 && monotonic_ns() < end_ns && !recorder_target_is_gone(recorder))
		r = recorder_work(recorder, -1, end_ns);

	job->profile.target = job->name;
	r = r ?: recorder_finish(recorder, &job->profile);
	r = r	  ?:
		    report_lines(&job->sampling, recorder_facts(recorder), recorder_tally(recorder),
				 job->profile.duration_ns, &job->report);
	if (r < 0)
		return problem_set(&job->why, WORKER_FAILED, "the recording failed: %s",
				   strerror(-r));
	if (job->profile.n_samples == 0)
		return problem_set(&job->why, WORKER_NO_SAMPLES,
				   "no samples, so no profile: %s was idle, or nearly", job->name);
	return WORKER_DONE;
}

static int write_profile(struct job *job)
{
	CLEANUP(profile_output_freep) struct profile_output *output = NULL;
	const struct profile_format *format = job->order.format;
	FILE *stream = NULL;
	int r = profile_output_open("-", &output);

	r = r ?: profile_output_begin(output, format->binary || job->order.gzip, &stream);
	r = r ?: format->write(&job->profile, stream);
	r = r ?: profile_output_commit(output);
	if (r < 0)
		return problem_set(&job->why, WORKER_FAILED, "cannot write the profile: %s",
				   strerror(-r));
	return WORKER_DONE;
}

static void report(const char *line)
{
	CLEANUP(freep) char *printable = escape_leniently(line);

	dprintf(REPORT_FD, "%s\n", printable ?: "out of memory");
}

enum worker_status worker_run(const char *socket, const char *query)
{
	CLEANUP(job_done) struct job job = { .target = TARGET_NONE };
	int status = order_parse(query, UINT_MAX, &job.why, &job.order) < 0 ? WORKER_BAD_ORDER : 0;

	prctl(PR_SET_NAME, "cgperf-worker");
	status = status ?: ask_daemon(&job, socket);
	status = status ?: open_container(&job);
	status = status ?: prepare(&job);
	status = status ?: record(&job);
	status = status ?: write_profile(&job);

	if (status != WORKER_DONE)
		report(job.why.text);
	for (size_t i = 0; status == WORKER_DONE && i < job.report.n; i++)
		report(job.report.items[i]);
	return status;
}

static _Noreturn void become_worker(const struct worker *worker, pid_t parent, const char *socket,
				    const char *query)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
	    dup2(worker->profile_fd, STDOUT_FILENO) >= 0 &&
	    dup2(worker->report_fd, REPORT_FD) >= 0 && fcntl(REPORT_FD, F_SETFD, 0) == 0)
		execl("/proc/self/exe", program_invocation_name, WORKER_OPTION, socket, query,
		      NULL);
	dprintf(worker->report_fd, "cannot start a worker: %m\n");
	_exit(WORKER_FAILED);
}

int worker_start(const char *socket, const char *query, struct worker *ret)
{
	CLEANUP(worker_done) struct worker worker = WORKER_NONE;
	pid_t parent = getpid(), pid;

	if ((worker.profile_fd = memfd_create("profile", MFD_CLOEXEC)) < 0 ||
	    (worker.report_fd = memfd_create("report", MFD_CLOEXEC)) < 0 || (pid = fork()) < 0)
		return last_error();
	if (pid == 0)
		become_worker(&worker, parent, socket, query);

	worker.pid = pid;
	*ret = TAKE(worker, WORKER_NONE);
	return 0;
}

void worker_done(struct worker *worker)
{
	if (worker->pid > 0)
		kill(TAKE(worker->pid, 0), SIGKILL);
	closep(&worker->profile_fd);
	closep(&worker->report_fd);
}
