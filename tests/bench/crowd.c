/* SPDX-License-Identifier: MIT */
/*
 * crowd N: starts N sleeping children, and prints their pids on a line. Then, for each line
 *
 *   K FAULTS SPIN_US TIMES PERIOD_US
 *
 * of its input, it has the first K work that many times, and prints "done". Each time, a child
 * takes exactly that many page faults, and uses that much CPU time. With a period, each child wakes
 * by itself, at a phase of its own. With 0, they are all woken together and waited for.
 */
#include <err.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "lib/util/clock.h"
#include "lib/util/util.h"

struct orders {
	unsigned long k, faults, spin_us, times;
	uint64_t began_ns, period_ns;
	sem_t done;
	sem_t wake[];
};

static void *map(size_t size, int sharing)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

static void spin(uint64_t ns)
{
	uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		continue;
}

static void work(const struct orders *orders, volatile char *page)
{
	for (unsigned long i = 0; i < orders->faults; i++) {
		*page = 1;
		madvise((char *)page, 1, MADV_DONTNEED);
	}
	if (orders->spin_us)
		spin(orders->spin_us * NS_PER_US);
}

static void pulse(const struct orders *orders, size_t index, volatile char *page)
{
	uint64_t due_ns = orders->began_ns + orders->period_ns * index / orders->k;

	for (unsigned long i = 0; i < orders->times; i++, due_ns += orders->period_ns) {
		struct timespec due = { (time_t)(due_ns / NS_PER_S), (long)(due_ns % NS_PER_S) };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		work(orders, page);
	}
}

static _Noreturn void obey(struct orders *orders, size_t index, volatile char *page)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		sem_post(&orders->done);
		sem_wait(&orders->wake[index]);
		if (orders->period_ns)
			pulse(orders, index, page);
		else
			work(orders, page);
	}
}

static void wake(struct orders *orders, size_t n)
{
	for (size_t i = 0; i < n; i++)
		sem_post(&orders->wake[i]);
	for (size_t i = 0; i < n; i++)
		sem_wait(&orders->done);
}

int main(int argc, char **argv)
{
	size_t n = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
	struct orders *orders = map(sizeof(*orders) + n * sizeof(sem_t), MAP_SHARED);
	char *page = map(1, MAP_PRIVATE), line[128];

	if (n == 0)
		errx(2, "usage: crowd N");
	signal(SIGCHLD, SIG_IGN);
	sem_init(&orders->done, true, 0);
	for (size_t i = 0; i < n; i++) {
		sem_init(&orders->wake[i], true, 0);

		pid_t pid = fork();
		if (pid < 0)
			err(1, "fork");
		if (pid == 0)
			obey(orders, i, page);
		sem_wait(&orders->done);
		dprintf(STDOUT_FILENO, "%d%c", pid, i + 1 < n ? ' ' : '\n');
	}

	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;

		orders->k = min_u64(strtoul(rest, &rest, 10), n);
		orders->faults = strtoul(rest, &rest, 10);
		orders->spin_us = strtoul(rest, &rest, 10);
		orders->times = strtoul(rest, &rest, 10);
		orders->period_ns = strtoul(rest, &rest, 10) * NS_PER_US;
		orders->began_ns = monotonic_ns();
		for (unsigned long i = orders->period_ns ? 1 : orders->times; i > 0; i--)
			wake(orders, orders->k);
		dprintf(STDOUT_FILENO, "done\n");
	}
	return 0;
}
