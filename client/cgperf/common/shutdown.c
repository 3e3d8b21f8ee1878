/* SPDX-License-Identifier: MIT */
/* Turns termination signals into a flag, with a deadline for output that is blocked. */
#include "client/cgperf/common/shutdown.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "lib/util/clock.h"

/* A reader that has not drained the pipe in this time is unlikely ever to. */
#define GRACE_S 5

static volatile sig_atomic_t requested;

static void on_stop(int signal)
{
	if (!TAKE(requested, true))
		alarm(GRACE_S);
}

static void on_stuck(int signal)
{
	static const char text[] = "cgperf: nothing reads the output; it was cut short\n";

	/* Standard error may be the same full pipe. */
	if (poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, 0) > 0)
		(void)!write(STDERR_FILENO, text, sizeof(text) - 1);
	_exit(EXIT_FAILURE);
}

/* Under nohup, SIGHUP stays ignored. */
static bool ignores_hangup(void)
{
	struct sigaction hangup;

	return sigaction(SIGHUP, NULL, &hangup) < 0 || hangup.sa_handler == SIG_IGN;
}

void shutdown_catch_signals(void)
{
	/* An interrupted write would leave half a line. */
	const struct sigaction stop = { .sa_handler = on_stop, .sa_flags = SA_RESTART };

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_stuck }, NULL);
	sigaction(SIGINT, &stop, NULL);
	sigaction(SIGTERM, &stop, NULL);
	if (!ignores_hangup())
		sigaction(SIGHUP, &stop, NULL);
}

bool shutdown_requested(void)
{
	return requested;
}

bool shutdown_wait(int fd, uint64_t timeout_ns)
{
	struct timespec timeout = { (time_t)(timeout_ns / NS_PER_S),
				    (long)(timeout_ns % NS_PER_S) };
	sigset_t all, usual;
	bool timed_out;

	/* Blocking keeps a signal from arriving between the check and the wait. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &usual);
	timed_out = !requested && ppoll(&(struct pollfd){ fd, POLLIN }, 1, &timeout, &usual) == 0;
	sigprocmask(SIG_SETMASK, &usual, NULL);
	return timed_out;
}

int shutdown_signal_fd(const int *others)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	if (!ignores_hangup())
		sigaddset(&signals, SIGHUP);
	while (*others)
		sigaddset(&signals, *others++);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

int shutdown_next_signal(int fd)
{
	struct signalfd_siginfo info;

	return read(fd, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : 0;
}

void shutdown_block_only(int signal)
{
	sigset_t signals;

	sigemptyset(&signals);
	if (signal)
		sigaddset(&signals, signal);
	sigprocmask(SIG_SETMASK, &signals, NULL);
}
