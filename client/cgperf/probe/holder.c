/* SPDX-License-Identifier: MIT */
/* Starts the holder out of the reach of whatever ends the command, and passes it requests. */
#include "client/cgperf/probe/holder.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define NAME "probe-holder"
/* The command thaws a suspect itself after this, which is within the promised 2 s. */
#define ANSWER_TIMEOUT_MS 1500
/* Moving a process between cgroups can take long on a busy host, and nobody is held meanwhile. */
#define START_TIMEOUT_MS 30000

static int await_input(int fd, int timeout_ms)
{
	return (int)TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN }, 1, timeout_ms));
}

static void send_time(int fd, uint64_t ns)
{
	send(fd, &ns, sizeof(ns), MSG_NOSIGNAL);
}

static int receive_time(const struct holder *holder, int timeout_ms, uint64_t *ret)
{
	if (await_input(holder->fd, timeout_ms) <= 0 ||
	    recv(holder->fd, ret, sizeof(*ret), 0) != sizeof(*ret))
		return -EPIPE;
	return 0;
}

/* A kill by name or by command line, as with pkill, must not match both processes. */
static void rename_process(void)
{
	CLEANUP(closep) int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
	char line[4096];
	ssize_t n = read(fd, line, sizeof(line));

	prctl(PR_SET_NAME, NAME);
	if (n > 0 && memcmp(program_invocation_name, line, strnlen(line, n)) == 0)
		strncpy(program_invocation_name, NAME, n - 1);
}

static void raise_priority(void)
{
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) < 0)
		setpriority(PRIO_PROCESS, 0, PRIO_MIN);
}

/* Each step only makes a timely thaw likelier, so none has to succeed. */
static void protect_process(const struct freezer_host *host, const char *home)
{
	CLEANUP(closep) int oom = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	CLEANUP(closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	rename_process();
	(void)!write(oom, "-1000", strlen("-1000"));
	dup2(null, STDOUT_FILENO);
	dup2(null, STDERR_FILENO);

	/* On v1 only some cgroups admit real-time processes, so this is tried in both. */
	raise_priority();
	freezer_host_join(host, home);
	raise_priority();
}

/* Returns when the spell began. Until the first write has the kernel's lock, nobody is held. */
static uint64_t freeze_all(const struct holder_spell *spell)
{
	uint64_t began_ns = 0;

	for (struct freezer *const *p = spell->freezers; *p; p++) {
		freezer_freeze(*p);
		began_ns = began_ns ?: monotonic_ns();
	}
	return began_ns ?: monotonic_ns();
}

static void thaw_all(const struct holder_spell *spell)
{
	for (struct freezer *const *p = spell->freezers; *p; p++)
		freezer_thaw(*p);
}

static void serve(int fd)
{
	struct holder_spell spell;

	send_time(fd, monotonic_ns());
	while (recv(fd, &spell, sizeof(spell), 0) == sizeof(spell)) {
		uint64_t began_ns = freeze_all(&spell), left_ns;

		send_time(fd, began_ns);

		/* The command sends nothing during a spell, so input means that it has ended. */
		left_ns = saturating_sub(began_ns + HOLDER_SPELL_NS, monotonic_ns());
		ppoll(&(struct pollfd){ fd, POLLIN }, 1, &(struct timespec){ 0, (long)left_ns },
		      NULL);
		thaw_all(&spell);
		send_time(fd, monotonic_ns());
	}
}

int holder_start(struct holder *holder, const struct freezer_host *host, const char *home)
{
	uint64_t ready_ns;
	sigset_t all;
	int fds[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
		return last_error();
	child = fork();
	if (child == 0) {
		close(fds[0]);
		sigfillset(&all);
		sigprocmask(SIG_BLOCK, &all, NULL);
		/* It leaves the command's session and process group, and its tree of processes. */
		if (setsid() > 0 && fork() == 0) {
			protect_process(host, home);
			serve(fds[1]);
		}
		_exit(EXIT_SUCCESS);
	}
	close(fds[1]);
	holder->fd = fds[0];
	if (child < 0)
		return last_error();
	waitpid(child, NULL, 0);
	return receive_time(holder, START_TIMEOUT_MS, &ready_ns);
}

int holder_begin(struct holder *holder, const struct holder_spell *spell, uint64_t *ret_ns)
{
	holder->present = *spell;
	if (send(holder->fd, spell, sizeof(*spell), MSG_NOSIGNAL) < 0)
		return -EPIPE;
	return receive_time(holder, ANSWER_TIMEOUT_MS, ret_ns);
}

int holder_await_end(struct holder *holder, uint64_t *ret_ns)
{
	int r = receive_time(holder, ANSWER_TIMEOUT_MS, ret_ns);

	if (r == 0)
		holder->present = (struct holder_spell){};
	return r;
}

void holder_stop(struct holder *holder)
{
	uint64_t ns;

	if (holder->fd < 0)
		return;
	shutdown(holder->fd, SHUT_WR);
	thaw_all(&holder->present);
	/* Until it has exited, it keeps the suspects claimed. */
	while (receive_time(holder, ANSWER_TIMEOUT_MS, &ns) == 0)
		continue;
	closep(&holder->fd);
}
