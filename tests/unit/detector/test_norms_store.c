/* SPDX-License-Identifier: MIT */
/* Norms on a disk that fills up, fails or hangs, in a process that may die at any moment. */
#include <event2/event.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <zlib.h>

#include "daemon/detector/fleet_file.h"
#include "daemon/detector/norms_store.h"
#include "lib/util/log.h"
#include "tests/unit/support.h"

#define NORMS "state/norms"
#define FLEET_HEAD "job,cpu_model,mean,deviation\n"
#define SHORT_WRITE_BYTES 40

enum {
	DIE = -1,
	HANG = -2
};

/* From that call on, counted from 1, what changes the disk meets this errno, DIE or HANG. */
static struct {
	atomic_int calls, from_call, fault;
	sem_t hung, released;
} disk;

static _Atomic uint64_t skipped_s;
static size_t n_warnings;

int fake_clock_gettime(clockid_t clock, struct timespec *ret) WRAPS(clock_gettime);
ssize_t real_write(int fd, const void *data, size_t size) REAL(write);
ssize_t fake_write(int fd, const void *data, size_t size) WRAPS(write);
int fake_fsync(int fd) WRAPS(fsync);
int fake_renameat(int from_fd, const char *from, int to_fd, const char *to) WRAPS(renameat);
void count_warning(int level, const char *topic, const char *cgroup, const char *format, ...)
	WRAPS(log_write);

int fake_clock_gettime(clockid_t clock, struct timespec *ret)
{
	struct timespec now;

	timespec_get(&now, TIME_UTC);
	*ret = (struct timespec){ now.tv_sec + (time_t)skipped_s, now.tv_nsec };
	return 0;
}

/* Its name on 32-bit systems that have a 64-bit time_t. */
__typeof__(fake_clock_gettime) fake_clock_gettime64 WRAPS(__clock_gettime64)
	__attribute__((alias("__wrap_clock_gettime")));

static bool disk_fails(void)
{
	if (++disk.calls < disk.from_call || !disk.fault)
		return false;
	if (disk.fault == DIE)
		kill(getpid(), SIGKILL);
	if (disk.fault == HANG) {
		sem_post(&disk.hung);
		sem_wait(&disk.released);
		return false;
	}
	errno = disk.fault;
	return true;
}

static void fail_disk(int from_call, int fault)
{
	disk.calls = 0;
	disk.from_call = from_call;
	disk.fault = fault;
}

ssize_t fake_write(int fd, const void *data, size_t size)
{
	return disk_fails() ? -1 : real_write(fd, data, min_u64(size, SHORT_WRITE_BYTES));
}

int fake_fsync(int fd)
{
	return disk_fails() ? -1 : 0;
}

int fake_renameat(int from_fd, const char *from, int to_fd, const char *to)
{
	return disk_fails() ? -1 : renameat2(from_fd, from, to_fd, to, 0);
}

void count_warning(int level, const char *topic, const char *cgroup, const char *format, ...)
{
	n_warnings += level == LOG_WARNING;
}

/* One run of the daemon. */
struct daemon_run {
	struct detector *detector;
	struct norms_store store;
	struct fleet_file fleet;
};

static void run_done(struct daemon_run *run)
{
	io_job_cancel(&run->store.slot);
	fleet_file_set_path(&run->fleet, NULL);
	detector_free(run->detector);
	health_free(run->store.health);
	event_base_free(run->store.slot.base);
}

#define RUN(name)                                 \
	CLEANUP(run_done) struct daemon_run name; \
	start(&name, NULL, NULL)

static uint64_t soon_ns(void)
{
	return monotonic_ns() + 60 * SECOND;
}

static void sync_store(struct daemon_run *run)
{
	norms_store_poll(&run->store, run->store.next_evaluations);
	assert_true(io_job_wait(&run->store.slot, soon_ns()));
}

static void start(struct daemon_run *run, const char *cost, const char *work)
{
	struct event_base *base = event_base_new();
	struct health *health = health_new();

	detector_new(&(struct detector_options){ cost, work }, &run->detector);
	run->store = (struct norms_store){ { base, &run->store }, run->detector, health, "state" };
	run->fleet = (struct fleet_file){ { base, &run->fleet }, run->detector, health };
	fail_disk(0, 0);
	n_warnings = 0;
	sync_store(run);
}

static struct text warnings(const struct daemon_run *run)
{
	CLEANUP(strv_done) struct strv list = {};
	struct text text = { "" };

	health_list(run->store.health, &list);
	for (size_t i = 0; i < list.n; i++)
		text_add(&text, list.items[i]);
	return text;
}

/* The text of the first version, which every later one must still read. */
static struct text norms_of(const char *job)
{
	struct text line = textf("job 182321 31000 64000000 10400 10000 64000000 %s", job);
	struct text all = textf("cgperfd-norms 2measure cycles/instructions%s", line.text);

	return textf("cgperfd-norms 2\nmeasure cycles/instructions\n%s\nend %lu\n", line.text,
		     crc32(0, (const Bytef *)all.text, strlen(all.text)));
}

static void learn(struct daemon_run *run, const char *job)
{
	struct text norms = norms_of(job);
	struct problem why;

	assert_ok(detector_load(run->detector, norms.text, strlen(norms.text), &why));
}

static void expect_known(const struct daemon_run *run, const char *job)
{
	CLEANUP(freep) char *text = NULL;

	detector_save(run->detector, &text);
	expect_text("the detector's norms", text, norms_of(job).text);
}

static struct text read_text(const char *path)
{
	CLEANUP(freep) char *text = NULL;
	size_t size;

	assert_ok(io_job_read_file(AT_FDCWD, path, 1000, &text, &size));
	return textf("%s", text);
}

static void test_norms_outlive_the_daemon(void **state)
{
	RUN(first);
	struct stat st;

	learn(&first, "web");
	norms_store_flush(&first.store, soon_ns());
	assert_true(first.store.saved_ns > 0);
	assert_ok(stat(NORMS, &st));
	assert_int_equal(st.st_mode & 0777, 0600);
	assert_int_equal(n_warnings, 0);

	RUN(second);
	expect_known(&second, "web");
	sync_store(&second);
	expect_int("writes of what has not changed", disk.calls, 0);
}

/* Returns whether it was killed before it had finished. */
static bool save_and_die_at(int call)
{
	int status;
	pid_t child = fork();

	if (child == 0) {
		RUN(run);

		learn(&run, "new");
		fail_disk(call, DIE);
		sync_store(&run);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(status == 0 || WTERMSIG(status) == SIGKILL);
	return status != 0;
}

static void test_a_kill_at_any_step_leaves_the_old_norms_or_the_new(void **state)
{
	struct text found = {};
	bool was_killed = true;

	for (int call = 1; was_killed; call++) {
		write_file(NORMS, norms_of("old").text);
		was_killed = save_and_die_at(call);

		const char *job =
			streq(read_text(NORMS).text, norms_of("old").text) ? "old" : "new";
		expect_text("stored", read_text(NORMS).text, norms_of(job).text);
		text_add(&found, job);
	}
	/* Three writes, the file's sync and the renaming; the folder's sync; none. */
	expect_text("found", found.text, "old old old old old new new");
	assert_int_equal(access(NORMS ".new", F_OK), -1);
}

static void test_a_disk_that_fails_at_any_step_loses_nothing(void **state)
{
	static const struct {
		int error;
		const char *warning;
	} cases[] = {
		{ ENOSPC, "No space left on device; make room" },
		{ EDQUOT, "make room" },
		{ EROFS, "Read-only file system; make it a folder that the daemon can write" },
		{ EIO, "Input/output error" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		for (int call = 1; call <= 5; call++) {
			write_file(NORMS, norms_of("old").text);
			RUN(run);

			learn(&run, "new");
			for (int attempt = 0; attempt < 2; attempt++) {
				fail_disk(call, cases[i].error);
				sync_store(&run);
			}
			expect_contains(warnings(&run).text, cases[i].warning);
			assert_int_equal(n_warnings, 1);
			assert_int_equal(run.store.saved_ns, 0);
			expect_text("stored", read_text(NORMS).text, norms_of("old").text);
			assert_int_equal(access(NORMS ".new", F_OK), -1);

			fail_disk(0, 0);
			sync_store(&run);
			expect_text("warning", warnings(&run).text, "");
			expect_text("stored", read_text(NORMS).text, norms_of("new").text);
		}
}

static void test_damaged_norms_are_set_aside(void **state)
{
	struct text cut = norms_of("web"), changed = cut;

	cut.text[60] = '\0';
	changed.text[50] ^= 1;
	const char *const cases[] = { "", "something else\n", cut.text, changed.text };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_file(NORMS, cases[i]);
		RUN(run);

		expect_contains(warnings(&run).text, "set aside as norms.damaged");
		learn(&run, "new");
		sync_store(&run);
		expect_text("set aside", read_text(NORMS ".damaged").text, cases[i]);
		expect_text("stored", read_text(NORMS).text, norms_of("new").text);
		assert_int_equal(n_warnings, 1);

		skipped_s += 601;
		expect_text("warning", warnings(&run).text, "");
	}
}

static void test_norms_of_other_events_are_kept(void **state)
{
	CLEANUP(run_done) struct daemon_run run;
	struct text old = norms_of("web"), warning;
	const char *name;

	write_file(NORMS, old.text);
	start(&run, "cpu-clock", "page-faults");
	sync_store(&run);

	expect_contains(read_text(NORMS).text, "job 0 0 0 10400");
	warning = warnings(&run);
	name = strstr(warning.text, "kept as ");
	assert_non_null(name);
	expect_text("kept", read_text(textf("state/%s", name + strlen("kept as ")).text).text,
		    old.text);
	sync_store(&run);
	assert_int_equal(n_warnings, 1);
}

static void test_norms_of_another_spelling_are_not_set_aside(void **state)
{
	CLEANUP(run_done) struct daemon_run run;

	write_file(NORMS, norms_of("web").text);
	start(&run, "CPU-CYCLES", "instructions");
	sync_store(&run);
	expect_known(&run, "web");
	assert_int_equal(n_warnings, 0);
}

static void test_norms_are_saved_after_60_evaluations_or_5_minutes(void **state)
{
	RUN(run);

	norms_store_poll(&run.store, 59);
	assert_null(run.store.slot.job);
	norms_store_poll(&run.store, 60);
	assert_non_null(run.store.slot.job);
	assert_true(io_job_wait(&run.store.slot, soon_ns()));

	skipped_s += 300;
	norms_store_poll(&run.store, 61);
	assert_non_null(run.store.slot.job);
	assert_true(io_job_wait(&run.store.slot, soon_ns()));
}

static void test_damage_that_cannot_be_set_aside_is_not_overwritten(void **state)
{
	write_file(NORMS, "damaged");
	make_folder(NORMS ".damaged");
	RUN(run);

	norms_store_flush(&run.store, soon_ns());
	expect_contains(warnings(&run).text, "cannot be set aside");
	expect_text("stored", read_text(NORMS).text, "damaged");
}

static void test_a_later_versions_norms_are_left_alone(void **state)
{
	static const char later[] = "cgperfd-norms 3\nwho knows\n";
	RUN(before);

	write_file(NORMS, later);
	RUN(after);

	for (struct daemon_run *run = &before; run; run = run == &before ? &after : NULL) {
		learn(run, "web");
		norms_store_flush(&run->store, soon_ns());
		expect_contains(warnings(run).text, "is from a later version");
		expect_text("stored", read_text(NORMS).text, later);
	}

	assert_ok(unlink(NORMS));
	norms_store_flush(&after.store, soon_ns());
	expect_text("stored", read_text(NORMS).text, norms_of("web").text);
}

static void test_norms_that_could_not_be_read_are_loaded_once_they_can(void **state)
{
	make_folder("state");
	assert_ok(mkfifo(NORMS, 0600));
	RUN(run);

	expect_contains(warnings(&run).text, "it is not a regular file");
	assert_ok(unlink(NORMS));
	write_file(NORMS, norms_of("old").text);
	norms_store_flush(&run.store, soon_ns());
	expect_known(&run, "old");
	expect_text("stored", read_text(NORMS).text, norms_of("old").text);
	expect_text("warning", warnings(&run).text, "");
}

static void test_a_folder_that_cannot_be_made_is_named_at_the_start(void **state)
{
	write_file("state", "a file");
	RUN(run);

	expect_contains(warnings(&run).text, "cannot save norms in state: Not a directory");
}

static void test_a_disk_that_hangs_holds_nobody_up(void **state)
{
	RUN(run);

	learn(&run, "web");
	fail_disk(1, HANG);
	norms_store_poll(&run.store, run.store.next_evaluations);
	assert_ok(sem_wait(&disk.hung));

	skipped_s += 10;
	norms_store_poll(&run.store, 0);
	expect_contains(warnings(&run).text, "its disk does not answer");
	norms_store_flush(&run.store, monotonic_ns() + MS);
	expect_contains(warnings(&run).text, "did not answer in time");

	fail_disk(0, 0);
	assert_ok(sem_post(&disk.released));
	assert_true(io_job_wait(&run.store.slot, soon_ns()));
	expect_text("warning", warnings(&run).text, "");
	expect_text("stored", read_text(NORMS).text, norms_of("web").text);
}

/* Returns whether it brought new norms. */
static bool poll_fleet(struct daemon_run *run)
{
	const struct fleet *before = run->fleet.fleet;

	fleet_file_poll(&run->fleet);
	assert_true(io_job_wait(&run->fleet.slot, soon_ns()));
	assert_true(run->fleet.fleet || !before);
	return run->fleet.fleet != before;
}

static void test_fleet_norms_are_read_when_they_change_and_the_last_good_stand(void **state)
{
	RUN(run);

	fleet_file_set_path(&run.fleet, "fleet.csv");
	assert_false(poll_fleet(&run) || poll_fleet(&run));
	expect_contains(warnings(&run).text, "No such file or directory; there are none");
	assert_int_equal(n_warnings, 1);

	write_file("fleet.csv", FLEET_HEAD "web,,1.2,0.1\n");
	assert_true(poll_fleet(&run));
	assert_false(poll_fleet(&run));
	expect_text("warning", warnings(&run).text, "");

	write_file("fleet.csv", FLEET_HEAD "web,,much,0.1\n");
	assert_false(poll_fleet(&run) || poll_fleet(&run));
	expect_contains(warnings(&run).text, "the last good norms stand");

	assert_ok(truncate("fleet.csv", 17 << 20));
	assert_false(poll_fleet(&run));
	expect_contains(warnings(&run).text, "more than 16 MiB");

	write_file("fleet.csv",
		   "job,cpu_model,mean,deviation,measure\nweb,Any,9,1,cpu-clock/faults\n");
	assert_false(poll_fleet(&run));
	expect_contains(warnings(&run).text, "norms of cpu-clock/faults, but cost and work give");

	write_file("fleet.csv", FLEET_HEAD "web,,1.25,0.1\n");
	assert_true(poll_fleet(&run));
	fleet_file_set_path(&run.fleet, "fleet.csv");
	assert_true(poll_fleet(&run));
	assert_int_equal(n_warnings, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		/* First, so that it forks while there is no other thread. */
		scratch_test(test_a_kill_at_any_step_leaves_the_old_norms_or_the_new),
		scratch_test(test_norms_outlive_the_daemon),
		scratch_test(test_a_disk_that_fails_at_any_step_loses_nothing),
		scratch_test(test_damaged_norms_are_set_aside),
		scratch_test(test_norms_of_other_events_are_kept),
		scratch_test(test_norms_of_another_spelling_are_not_set_aside),
		scratch_test(test_norms_are_saved_after_60_evaluations_or_5_minutes),
		scratch_test(test_damage_that_cannot_be_set_aside_is_not_overwritten),
		scratch_test(test_a_later_versions_norms_are_left_alone),
		scratch_test(test_norms_that_could_not_be_read_are_loaded_once_they_can),
		scratch_test(test_a_folder_that_cannot_be_made_is_named_at_the_start),
		scratch_test(test_a_disk_that_hangs_holds_nobody_up),
		scratch_test(test_fleet_norms_are_read_when_they_change_and_the_last_good_stand),
	};

	sem_init(&disk.hung, 0, 0);
	sem_init(&disk.released, 0, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
