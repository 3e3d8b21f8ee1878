/* SPDX-License-Identifier: MIT */
/*
 * crowd N: starts N sleeping children, and prints their pids on a line. Then, for each line
 *
 *   K FAULTS SPIN_US TIMES
 *
 * of its input, it wakes the first K and waits for them, that many times, and prints "done".
 * Each time, a child takes exactly that many page faults, and uses that much CPU time.
 */
#include <err.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "lib/util/clock.h"
#include "lib/util/util.h"

struct orders {
	unsigned long faults, spin_us;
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

static _Noreturn void obey(struct orders *orders, size_t index, volatile char *page)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		sem_post(&orders->done);
		sem_wait(&orders->wake[index]);

		for (unsigned long i = 0; i < orders->faults; i++) {
			*page = 1;
			madvise((char *)page, 1, MADV_DONTNEED);
		}
		if (orders->spin_us)
			spin(orders->spin_us * NS_PER_US);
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
		size_t k = min_u64(strtoul(rest, &rest, 10), n);

		orders->faults = strtoul(rest, &rest, 10);
		orders->spin_us = strtoul(rest, &rest, 10);
		for (unsigned long times = strtoul(rest, &rest, 10); times > 0; times--)
			wake(orders, k);
		dprintf(STDOUT_FILENO, "done\n");
	}
	return 0;
}
