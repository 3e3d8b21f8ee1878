/* SPDX-License-Identifier: MIT */
/*
 * A workload whose counts are known. Its arguments are steps, done in order:
 *
 *   join DIR         move itself into the cgroup at DIR
 *   mkdir DIR        make a cgroup
 *   rmdir DIR        remove one
 *   pin CPU          stay on one CPU
 *   faults N         take exactly N page faults
 *   kernel-faults N  have the kernel take that many, in system calls
 *   naps N           take 10 page faults and sleep for a moment, N times
 *   instructions N   run N instructions, give or take a few
 *   spin MS          use that much CPU time, with no page fault and few system calls
 *   pulse US,US      spin and sleep for so many microseconds in turn, until it is killed
 *   threads N        do the remaining steps in N threads
 *   forks N          run N brief processes, three at a time, and print how long they all waited
 *   chase MIB        follow pointers through that much memory, until it is killed
 *   hold MIB         take that much memory, and keep it
 *   write FILE       write 64 MiB to it, past the page cache
 *   say WORD         print a line
 *   wait             sleep until a line, or the end, of standard input
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/util/clock.h"
#include "lib/util/util.h"

#define MIB (1UL << 20)
#define CACHE_LINE 64
#define FAULTS_PER_NAP 10
#define NAP_US 20

static unsigned long number(const char *text)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (end == text || *end)
		errx(2, "not a number: %s", text);
	return value;
}

static char *map(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

static void step_join(const char *dir)
{
	CLEANUP(closep) int dir_fd = open(dir, O_PATH | O_CLOEXEC);
	CLEANUP(closep) int fd = openat(dir_fd, "cgroup.procs", O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, "0", 1) != 1)
		err(1, "join %s", dir);
}

static void step_mkdir(const char *dir)
{
	if (mkdir(dir, 0755) < 0)
		err(1, "mkdir %s", dir);
}

static void step_rmdir(const char *dir)
{
	if (rmdir(dir) < 0)
		err(1, "rmdir %s", dir);
}

static void step_pin(const char *cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(number(cpu), &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(1, "pin %s", cpu);
}

static void step_faults(const char *count)
{
	size_t page = sysconf(_SC_PAGESIZE);
	volatile char *memory = map(page);

	for (unsigned long n = number(count); n > 0; n--) {
		*memory = 1;
		madvise((char *)memory, page, MADV_DONTNEED);
	}
}

static void step_kernel_faults(const char *count)
{
	size_t page = sysconf(_SC_PAGESIZE);
	char *memory = map(page);

	for (unsigned long n = number(count); n > 0; n--) {
		if (!getcwd(memory, page))
			err(1, "getcwd");
		madvise(memory, page, MADV_DONTNEED);
	}
}

static void step_naps(const char *count)
{
	size_t page = sysconf(_SC_PAGESIZE);
	volatile char *memory = map(page);

	for (unsigned long n = number(count); n > 0; n--, usleep(NAP_US))
		for (int i = 0; i < FAULTS_PER_NAP; i++) {
			*memory = 1;
			madvise((char *)memory, page, MADV_DONTNEED);
		}
}

static void step_instructions(const char *count)
{
	unsigned long rounds = number(count) / 2 ?: 1;

#if defined(__aarch64__)
	__asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
#elif defined(__x86_64__)
	__asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#else
	errx(2, "no loop of %lu rounds for this architecture", rounds);
#endif
}

static void step_spin(const char *milliseconds)
{
	uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + number(milliseconds) * NS_PER_MS;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

static void step_pulse(const char *times)
{
	char *rest;
	uint64_t spin_ns = strtoul(times, &rest, 10) * NS_PER_US;

	for (unsigned long sleep_us = number(rest + 1);; usleep(sleep_us))
		for (uint64_t end_ns = monotonic_ns() + spin_ns; monotonic_ns() < end_ns;)
			continue;
}

/* Returns how long the next child to exit has waited for a CPU, which its zombie still tells. */
static uint64_t reap(void)
{
	CLEANUP(fclosep) FILE *file = NULL;
	siginfo_t child;
	char text[96];

	if (waitid(P_ALL, 0, &child, WEXITED | WNOWAIT) < 0)
		err(1, "waitid");
	snprintf(text, sizeof(text), "/proc/%d/schedstat", child.si_pid);
	file = fopen(text, "re");
	if (!file || !fgets(text, sizeof(text), file))
		err(1, "schedstat");
	waitpid(child.si_pid, NULL, 0);
	return strtoull(strchr(text, ' '), NULL, 10);
}

static void step_forks(const char *count)
{
	uint64_t waited_ns = 0;

	for (unsigned long i = 0, n = number(count); i < n + 2; i++) {
		if (i < n && fork() == 0) {
			step_spin("1");
			_exit(0);
		}
		waited_ns += i >= 2 ? reap() : 0;
	}
	printf("%" PRIu64 "\n", waited_ns);
	fflush(stdout);
}

static void step_chase(const char *mib)
{
	size_t n = number(mib) * MIB / CACHE_LINE;
	struct {
		_Alignas(CACHE_LINE) volatile size_t next;
	} *lines = (void *)map(n * CACHE_LINE);

	/* Sattolo's shuffle makes one cycle through all lines, which defeats the prefetcher. */
	for (size_t i = 0; i < n; i++)
		lines[i].next = i;
	for (size_t i = n - 1; i > 0; i--) {
		size_t j = random() % i, next = lines[i].next;

		lines[i].next = lines[j].next;
		lines[j].next = next;
	}
	for (size_t at = 0;;)
		at = lines[at].next;
}

static void step_hold(const char *mib)
{
	memset(map(number(mib) * MIB), 1, number(mib) * MIB);
}

static void step_write(const char *path)
{
	CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_DIRECT | O_CLOEXEC, 0600);
	const char *block = memset(map(MIB), 1, MIB);

	for (int i = 0; i < 64; i++)
		if (fd < 0 || write(fd, block, MIB) != MIB)
			err(1, "write %s", path);
}

static void step_say(const char *word)
{
	dprintf(STDOUT_FILENO, "%s\n", word);
}

static void step_wait(const char *nothing)
{
	char c;

	while (read(STDIN_FILENO, &c, 1) == 1 && c != '\n')
		continue;
}

static const struct step {
	const char *name;
	void (*run)(const char *argument);
} steps[] = {
	{ "join", step_join },	   { "mkdir", step_mkdir },
	{ "rmdir", step_rmdir },   { "pin", step_pin },
	{ "faults", step_faults }, { "instructions", step_instructions },
	{ "spin", step_spin },	   { "chase", step_chase },
	{ "hold", step_hold },	   { "pulse", step_pulse },
	{ "forks", step_forks },   { "write", step_write },
	{ "say", step_say },	   { "wait", step_wait },
	{ "naps", step_naps },	   { "kernel-faults", step_kernel_faults },
};

static void *run_steps(void *arguments)
{
	for (char **word = arguments; *word; word++) {
		const struct step *step = steps;
		pthread_t thread;

		if (streq(*word, "threads") && word[1]) {
			for (unsigned long n = number(*++word); n > 1; n--)
				pthread_create(&thread, NULL, run_steps, word + 1);
			continue;
		}
		while (step < steps + ARRAY_SIZE(steps) && !streq(step->name, *word))
			step++;
		if (step == steps + ARRAY_SIZE(steps) || (step->run != step_wait && !*++word))
			errx(2, "unknown step, or one without its argument; see workload.c");
		step->run(*word);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	run_steps(argv + 1);
	return 0;
}
