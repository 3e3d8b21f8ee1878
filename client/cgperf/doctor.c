/* SPDX-License-Identifier: MIT */
/* cgperf doctor: tries what the daemon would do, with the same code. */
#include <fcntl.h>
#include <sys/stat.h>

#include "client/cgperf/common/cli.h"
#include "client/cgperf/doctor/self_test.h"
#include "lib/cgroup/usage.h"
#include "lib/perf/explain.h"
#include "lib/util/parse.h"

/* A daemon that takes longer to give its status is stuck. */
#define DAEMON_TIMEOUT_MS 5000
/* The self-test waits less, so that it ends within 10 s. */
#define SELF_TEST_DAEMON_TIMEOUT_MS 1500
/* Events that take turns on the PMU have each had one within this time. */
#define TRIAL_NS (600 * NS_PER_MS)
#define TRIAL_STEP_US 20000
/* Each cgroup takes a watch in each hierarchy, and a large host has this many cgroups. */
#define ENOUGH_WATCHES 16384
/* This fits a result and the longest subject. */
#define HEADING_WIDTH 27

enum doctor_result {
	DOCTOR_OK,
	DOCTOR_NOTE,
	DOCTOR_MISSING, /* The daemon works without it. */
	DOCTOR_FAILED,
};

struct doctor {
	const char *socket;
	struct mounts mounts;
	bool broken;
};

/* Prints a result and takes note of it. It takes over the text. */
static void report_text(struct doctor *doctor, enum doctor_result result, const char *subject,
			char *text)
{
	static const char *const marks[] = { "ok", "note", "missing", "FAILED" };
	CLEANUP(freep) char *heading = xasprintf("%-9s%s", marks[result], subject);

	doctor->broken |= result == DOCTOR_FAILED;
	cli_print_paragraph(HEADING_WIDTH, heading, text);
}
#define report(doctor, result, subject, ...) \
	report_text(doctor, result, subject, xasprintf(__VA_ARGS__))

/*
 * Opens a cgroup just below a hierarchy's top, since the top lacks many files. Returns -1 if not.
 */
static int open_sample(const struct mounts_hierarchy *hierarchy)
{
	CLEANUP(closedirp) DIR *dir = opendir(hierarchy->mount_point);

	for (struct dirent *entry; dir && (entry = readdir(dir));)
		if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
			return openat(dirfd(dir), entry->d_name,
				      O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return -1;
}

static bool v2_file_has(const struct mounts *mounts, const char *file, const char *word)
{
	CLEANUP(file_text_done) struct file_text text = {};
	int v2 = mounts->of[CONTROLLER_V2];
	char path[PATH_MAX];

	if (v2 < 0)
		return false;
	snprintf(path, sizeof(path), "%s/%s", mounts->hierarchies[v2].mount_point, file);
	if (file_read(AT_FDCWD, path, &text) < 0)
		return false;

	for (char *rest = text.text, *found; (found = strsep(&rest, " \n"));)
		if (streq(found, word))
			return true;
	return false;
}

static bool counts_v1_io(const struct mounts *mounts)
{
	int h = mounts->of[CONTROLLER_BLKIO];
	usage_fields fields = usage_group_fields(USAGE_GROUP_IO);
	struct cgroup_ref top = { mounts->hierarchies[h].top };
	CLEANUP(usage_reader_done) struct usage_reader reader;
	struct usage usage;
	struct stat st;

	usage_reader_init(&reader, mounts);
	if (stat(mounts->hierarchies[h].mount_point, &st) == 0)
		top.ids[h] = st.st_ino;
	usage_read(&reader, &top, fields, &usage);
	return usage.errors[__builtin_ctz(fields)] == 0;
}

static void check_controllers(struct doctor *doctor)
{
	static const struct {
		const char *subject, *v2_name;
		enum mounts_controller v1;
	} needs[] = {
		{ "CPU quotas", "cpu", CONTROLLER_CPU },
		{ "memory", "memory", CONTROLLER_MEMORY },
		{ "I/O", "io", CONTROLLER_BLKIO },
		{ "tasks", "pids", CONTROLLER_PIDS },
	};
	const struct mounts *mounts = &doctor->mounts;

	if (mounts->of[CONTROLLER_V2] < 0 && mounts->of[CONTROLLER_CPUACCT] < 0)
		report(doctor, DOCTOR_MISSING, "CPU time",
		       "mount cgroup2, or the v1 controller cpuacct");

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		const char *subject = needs[i].subject, *name = needs[i].v2_name;
		int h = mounts->of[needs[i].v1];

		if (h >= 0 && needs[i].v1 == CONTROLLER_BLKIO && !counts_v1_io(mounts))
			report(doctor, DOCTOR_MISSING, subject,
			       "this kernel counts v1 I/O only where there is a throttle rule; "
			       "give the containers generous limits on I/O, or boot with cgroup v2");
		else if (h >= 0)
			report(doctor, DOCTOR_OK, subject, "%s",
			       mounts->hierarchies[h].mount_point);
		else if (v2_file_has(mounts, "cgroup.subtree_control", name))
			report(doctor, DOCTOR_OK, subject, "the v2 controller %s", name);
		else if (v2_file_has(mounts, "cgroup.controllers", name))
			report(doctor, DOCTOR_MISSING, subject,
			       "the controller is not enabled; have the runtime or systemd enable it, "
			       "or run: echo +%s > %s/cgroup.subtree_control",
			       name, mounts->hierarchies[mounts->of[CONTROLLER_V2]].mount_point);
		else
			report(doctor, DOCTOR_MISSING, subject,
			       "the controller %s is in no mounted hierarchy; mount it, and look for "
			       "cgroup_disable= in /proc/cmdline",
			       name);
	}
}

static void check_pressure(struct doctor *doctor)
{
	CLEANUP(file_text_done) struct file_text text = {};

	if (doctor->mounts.of[CONTROLLER_V2] < 0)
		report(doctor, DOCTOR_MISSING, "pressure",
		       "only cgroup v2 has it; boot with systemd.unified_cgroup_hierarchy=1");
	else if (file_read(AT_FDCWD, "/proc/pressure/cpu", &text) < 0)
		report(doctor, DOCTOR_MISSING, "pressure",
		       "the kernel does not track it; boot with psi=1, or use one built with CONFIG_PSI");
	else
		report(doctor, DOCTOR_OK, "pressure", "tracked");
}

static void check_watches(struct doctor *doctor)
{
	long limit;

	if (file_read_long(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", &limit) < 0)
		report(doctor, DOCTOR_FAILED, "inotify",
		       "not there; use a kernel built with CONFIG_INOTIFY_USER");
	else if (limit < (long)ENOUGH_WATCHES * doctor->mounts.n)
		report(doctor, DOCTOR_MISSING, "inotify",
		       "%ld watches last for at most %ld cgroups; raise fs.inotify.max_user_watches",
		       limit, limit / doctor->mounts.n);
	else
		report(doctor, DOCTOR_OK, "inotify", "%ld watches", limit);
}

static void check_cgroups(struct doctor *doctor)
{
	const struct mounts *mounts = &doctor->mounts;
	struct problem why;

	if (mounts_discover(&why, &doctor->mounts) < 0) {
		report(doctor, DOCTOR_FAILED, "cgroups", "%s", why.text);
		return;
	}
	if (mounts_partial(mounts))
		report(doctor, DOCTOR_MISSING, "cgroups", "%s" MOUNTS_PARTIAL_ADVICE,
		       mounts_partial(mounts));
	else
		report(doctor, DOCTOR_OK, "cgroups", "%s", mounts_layout(mounts));

	check_controllers(doctor);
	check_pressure(doctor);
	check_watches(doctor);
}

static void check_perf_engine(struct doctor *doctor)
{
	int h = doctor->mounts.n > 0 ? mounts_perf_hierarchy(&doctor->mounts) : -1;
	CLEANUP(closep) int fd = -1;
	int r;

	if (h < 0) {
		report(doctor, DOCTOR_FAILED, "counting",
		       "mount cgroup2, or the v1 controller perf_event");
		return;
	}
	fd = open_sample(&doctor->mounts.hierarchies[h]);
	r = counter_probe(fd);
	if (r < 0)
		report(doctor, DOCTOR_MISSING, "perf engine", "%s", explain_untracked(r));
	else
		report(doctor, DOCTOR_OK, "perf engine", "%s",
		       fd < 0 ? "opens counters; there is no cgroup yet to try them on" :
				"opens counters for a cgroup");
}

/* Counts until every open event has had its turn, or long enough to know that it will not. */
static void let_run(struct engine *engine, const struct event_list *events)
{
	uint64_t deadline_ns = monotonic_ns() + TRIAL_NS;

	for (bool waiting = true; waiting && monotonic_ns() < deadline_ns;) {
		usleep(TRIAL_STEP_US);
		engine_sync(engine);
		waiting = false;
		for (size_t i = 0; i < events->n; i++)
			waiting |= !engine_info(engine)->events[i].error &&
				   engine_host(engine)->counts[i].total.running_ns == 0;
	}
}

static void ignore_wait(void *context, const struct engine_wait *wait)
{
}

static void ignore_data(void *data)
{
}

static const struct engine_wait_listener deaf_listener = { ignore_wait, ignore_wait, ignore_data,
							   ignore_data };

/* Lists the events of the daemon with this status or, if that is NULL, the default ones. */
static int list_events(const Cgperf__V1__Status *status, struct problem *why,
		       struct event_list *ret)
{
	CLEANUP(strv_done) struct strv lists = {};

	if (!status)
		strv_add(&lists, DEFAULT_EVENTS);
	for (size_t i = 0; status && i < status->n_event_lists; i++)
		strv_add(&lists, status->event_lists[i]);
	return event_list_init(&lists, why, ret);
}

static void check_counters(struct doctor *doctor)
{
	CLEANUP(event_list_done) struct event_list events = {};
	CLEANUP(engine_freep) struct engine *engine = NULL;
	struct engine_options options = {
		.events = &events,
		.waits = &deaf_listener,
		.cgroup_v1 = doctor->mounts.n > 0 && doctor->mounts.of[CONTROLLER_PERF_EVENT] >= 0,
	};
	const struct engine_info *info;
	const char *previous = NULL;
	struct problem why;

	if (list_events(NULL, &why, &events) < 0 || engine_new(&options, &why, &engine) < 0) {
		report(doctor, DOCTOR_FAILED, "counting", "%s", why.text);
		return;
	}
	info = engine_info(engine);
	if (info->no_bpf.text[0])
		report(doctor, DOCTOR_MISSING, "bpf engine", "%s", info->no_bpf.text);
	else
		report(doctor, DOCTOR_OK, "bpf engine", "loads and runs");
	if (info->wait_error)
		report(doctor, DOCTOR_MISSING, "waiting", "%s", info->no_waits.text);
	else
		report(doctor, DOCTOR_OK, "waiting", "can be divided among its causes");
	check_perf_engine(doctor);

	let_run(engine, &events);
	for (size_t i = 0; i < events.n; i++) {
		const char *cause = explain_event(&events.items[i], &info->events[i]);

		if (!cause)
			report(doctor, DOCTOR_OK, events.items[i].name, "counts");
		else
			report(doctor, DOCTOR_MISSING, events.items[i].name, "%s",
			       previous && streq(cause, previous) ? "as above" : cause);
		previous = cause;
	}
}

/* Names the CPUs that the kernel keeps free of the scheduler's or the timer's work. */
static void check_isolation(struct doctor *doctor)
{
	struct cpu_mask online = {}, isolcpus = {}, nohz_full = {}, isolated = {}, others = {};
	CLEANUP(freep) char *isolated_list = NULL, *other_list = NULL;

	/* A kernel that is built without one of the features has no file for it. */
	(void)!cpu_mask_read("online", &online);
	(void)!cpu_mask_read("isolated", &isolcpus);
	(void)!cpu_mask_read("nohz_full", &nohz_full);
	CPU_MASK_FOREACH (cpu, &online)
		cpu_mask_add(cpu_mask_has(&isolcpus, cpu) || cpu_mask_has(&nohz_full, cpu) ?
				     &isolated :
				     &others,
			     cpu);

	isolated_list = cpu_mask_format(&isolated);
	other_list = cpu_mask_format(&others);
	if (*isolated_list)
		report(doctor, DOCTOR_NOTE, "isolated CPUs",
		       "%s (isolcpus or nohz_full); the daemon interrupts one at each tick while "
		       "a container runs there, or with the perf engine always; to leave them "
		       "alone and uncounted, set cpus = %s",
		       isolated_list, other_list);
}

static void check_daemon(struct doctor *doctor)
{
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	const Cgperf__V1__Status *status;
	int r;

	r = cgperf_connect(doctor->socket, &client);
	if (r < 0) {
		report(doctor, DOCTOR_MISSING, "daemon", "not reached at %s: %s; %s",
		       doctor->socket, strerror(-r), cli_connect_remedy(r));
		return;
	}
	cgperf_set_timeout_ms(client, DAEMON_TIMEOUT_MS);
	if (cgperf_status(client, &reply) < 0) {
		report(doctor, DOCTOR_FAILED, "daemon",
		       "no answer at %s: %s; see journalctl -u cgperfd", doctor->socket,
		       cgperf_error(client));
		return;
	}

	status = reply->response->status;
	report(doctor, DOCTOR_OK, "daemon", "version %s at %s, with the %s engine",
	       status->version ?: "unknown", doctor->socket, status->engine ?: "unknown");
	if (status->runqueue_reason)
		report(doctor, DOCTOR_MISSING, "in the daemon",
		       "waiting for a CPU is not measured: %s", status->runqueue_reason);
	for (size_t i = 0; i < status->n_warnings; i++)
		report(doctor, DOCTOR_MISSING, "in the daemon", "%s", status->warnings[i]);
}

/* Takes the settings of the daemon, if one answers. */
static int self_test(const char *socket)
{
	CLEANUP(cgperf_closep) struct cgperf *client = NULL;
	CLEANUP(cgperf_reply_freep) struct cgperf_reply *reply = NULL;
	CLEANUP(event_list_done) struct event_list events = {};
	struct engine_options options = { .events = &events,
					  .waits = &deaf_listener,
					  .budget_ppm = ENGINE_DEFAULT_BUDGET_PPM };
	const Cgperf__V1__Status *status = NULL;
	struct problem why;

	if (cgperf_connect(socket, &client) == 0) {
		cgperf_set_timeout_ms(client, SELF_TEST_DAEMON_TIMEOUT_MS);
		if (cgperf_status(client, &reply) == 0)
			status = reply->response->status;
	}
	if (status && streq(status->engine ?: "", "perf"))
		options.kind = ENGINE_PERF;
	if (status)
		options.budget_ppm = (uint32_t)(status->budget * ENGINE_PPM + 0.5);
	if (status && status->runqueue_reason)
		options.waits = NULL;
	if (list_events(status, &why, &events) < 0)
		return cli_fail("%s", why.text);
	return self_test_run(&options, status);
}

static int run(struct cli *cli)
{
	bool wants_self_test = false;
	const struct cli_option options[] = {
		{ "self-test", NULL, "count known loops, and say which events can be trusted",
		  .flag = &wants_self_test },
		{},
	};
	int status = cli_parse(cli, options);
	struct doctor doctor = { cli->socket };

	if (status != EXIT_SUCCESS)
		return status;
	if (wants_self_test)
		return self_test(cli->socket);
	check_cgroups(&doctor);
	check_counters(&doctor);
	check_isolation(&doctor);
	check_daemon(&doctor);
	mounts_done(&doctor.mounts);

	if (geteuid() != 0)
		cli_print_wrapped(0, "",
				  "These are the findings of an ordinary user. "
				  "Run it as root to see what the daemon would.");
	return doctor.broken ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct cli_command command_doctor = {
	.name = "doctor",
	.summary = "check this machine, and say what is missing and what to do",
	.notes =
		"It needs no daemon and changes nothing. It exits with status 1 if the daemon\n"
		"could not work on this machine.\n\n"
		"The self-test takes under 10 s, in two cgroups that it makes and removes. It exits\n"
		"with status 1 if an event counts wrongly, or if it cannot run.\n\n"
		"Examples:\n"
		"  sudo cgperf doctor\n"
		"  sudo cgperf doctor --self-test\n",
	.run = run,
};
